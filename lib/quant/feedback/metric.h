/* A covariance in the form that error feedback uses.
 *
 * Columns are rounded in an order, and numbered by their position in it. When position k is rounded
 * with the error e, each later position j moves by -e × spread[k][j] to make up for it. What cannot
 * be made up, cost[k] × e², adds to the squared error of the row's output. */
#ifndef INGOT_QUANT_FEEDBACK_METRIC_H
#define INGOT_QUANT_FEEDBACK_METRIC_H

#include "ingot/quant.h"
#include "quant/feedback/covariance.h"

typedef struct {
    int width;
    int *columns;  /* by position */
    float *spread; /* [width][width], upper triangle, with ones on the diagonal */
    float *cost;
    float unit; /* of `cost`, in the covariance's terms */
    /* [drift_width][width], by position: the matrix that predicts the drift from the input. */
    float *drift;
} quant_metric;

/* The lengths of the runs of columns that a type needs rounded together. They are powers of two, so
 * the bitwise or of several types' suits them all. */
unsigned quant_runs_of(ingot_type type);

/* Spoils the covariance's cross sums. Fails if a sum is not finite; free it all the same. */
bool quant_metric_create(quant_metric *metric, quant_covariance *sums, unsigned runs,
                         ingot_error *error);
void quant_metric_free(quant_metric *metric);

#endif
