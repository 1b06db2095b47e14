/* The sums that calibration takes over one matrix's inputs.
 *
 * An input may come with a drift: how far the original model is from the quantized one at that
 * token. Its sums are kept for two halves of the text, so that each can confirm the other. */
#ifndef INGOT_QUANT_FEEDBACK_COVARIANCE_H
#define INGOT_QUANT_FEEDBACK_COVARIANCE_H

#include "ingot/base.h"

typedef struct {
    int width, drift_width;
    size_t count;    /* of inputs */
    float *squares;  /* [width][width], upper triangle: the sum of input × input */
    float *cross[2]; /* [drift_width][width]: the sum of drift × input */

    float *inputs, *drifts; /* waiting to be summed */
    int waiting, half;
} quant_covariance;

/* `drift_width` may be 0. On failure, free it all the same. */
bool quant_covariance_create(quant_covariance *sums, int width, int drift_width,
                             ingot_error *error);
void quant_covariance_free(quant_covariance *sums);

/* The drift is original - quantized, or none if `original` is NULL. The input and the drift are
 * both multiplied by `factor`. */
void quant_covariance_add(quant_covariance *sums, const float *input, const float *original,
                          const float *quantized, float factor);

/* Call after each half's inputs. */
void quant_covariance_end_half(quant_covariance *sums);

#endif
