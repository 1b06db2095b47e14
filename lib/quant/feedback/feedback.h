/* Encoding a matrix so that its outputs change least, where ingot_quantize keeps each weight close:
 * the error of every rounding is made up by the columns still to come. */
#ifndef INGOT_QUANT_FEEDBACK_H
#define INGOT_QUANT_FEEDBACK_H

#include "base/threads.h"
#include "quant/feedback/metric.h"

/* What the drift in a metric is a drift of. The matrix is first moved so as to cancel it. */
typedef enum { DRIFT_NONE, DRIFT_OF_INPUTS, DRIFT_OF_OUTPUTS } quant_drift;

typedef struct {
    const uint8_t *source; /* finite weights */
    ingot_type source_type;
    size_t source_stride; /* bytes from one row to the next */
    int rows, width;
    const quant_metric *metric; /* made for the type's runs; NULL rounds each row on its own */
    quant_drift drift;
    ingot_type type; /* one with blocks */
    uint8_t *blocks; /* receives the rows, with no gaps */
} quant_matrix;

/* Adds the squared error of the outputs to `*loss`. Without a metric, that of the weights. */
bool quant_encode_with_feedback(const quant_matrix *matrix, thread_pool *pool, double *loss,
                                ingot_error *error);

#endif
