/* Rounding with no search. */
#ifndef INGOT_QUANT_SIMPLE_H
#define INGOT_QUANT_SIMPLE_H

#include "ingot/quant.h"

/* For F32, F16, BF16, Q8_0 and Q4_0. This is what a KV cache holds on every backend. A block with
 * a NaN or an infinity decodes to NaN. */
void quant_round_simply(ingot_type type, const float *values, void *blocks, size_t count);

#endif
