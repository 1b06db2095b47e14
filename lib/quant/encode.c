#include "quant/simple.h"

void ingot_quantize(ingot_type type, const float *weights, const float *importance, void *blocks,
                    size_t count) {
    (void)importance;
    quant_round_simply(type, weights, blocks, count);
}
