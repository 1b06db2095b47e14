/* Rounding weights against stored scales. */
#include "quant/scalar.h"
#include "quant/vector.h"

INLINED void round_in_group(const quant_format *format, const quant_scales *scales, int group,
                            const float *restrict weights, int *restrict codes, int count) {
    float inverse = ratio_or_zero(1, scales->unit * (float)scales->scale[group]);
    float minimum = scales->min_unit * (float)scales->min[group];
    if (!format->levels) {
        float low = (float)format->low, high = (float)format->high;
        for (int i = 0; i < count; i++)
            codes[i] = (int)(nearest_within((weights[i] + minimum) * inverse, low, high) - low);
        return;
    }
    for (int i = 0; i < count; i++) codes[i] = 0;
    for (int k = 1; k < format->level_count; k++) {
        float border = 0.5f * (format->levels[k - 1] + format->levels[k]);
        for (int i = 0; i < count; i++) codes[i] += weights[i] * inverse > border;
    }
}

uint8_t quant_round(const quant_format *format, const quant_scales *scales, int position,
                    float weight) {
    int code;
    round_in_group(format, scales, position / format->group_weights, &weight, &code, 1);
    return (uint8_t)code;
}

VECTORISED static void round_block(const quant_format *format, const quant_scales *scales,
                                   const float *weights, uint8_t *restrict codes) {
    int wide[QUANT_MAX_BLOCK], count = format->block_weights, size = format->group_weights;
    for (int start = 0, group = 0; start < count; start += size, group++)
        round_in_group(format, scales, group, weights + start, wide + start, size);
    /* NOLINTNEXTLINE(clang-analyzer-core.*): groups are never empty, so all are filled. */
    for (int i = 0; i < count; i++) codes[i] = (uint8_t)wide[i];
}

void quant_round_block(const quant_format *format, const quant_scales *scales, const float *weights,
                       uint8_t *codes) {
    round_block(format, scales, weights, codes);
}
