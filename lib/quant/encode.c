#include "base/memory.h"
#include "quant/grid.h"
#include "quant/scalar.h"
#include "quant/simple.h"
#include "quant/vector.h"

static void encode_scalar(ingot_type type, const float *weights, const float *importance,
                          uint8_t *block, size_t count) {
    const quant_format *format = quant_format_of(type);
    size_t size = (size_t)format->block_weights, bytes = ingot_type_bytes(type, size);
    for (size_t start = 0; start < count; start += LANES * size) {
        size_t blocks = MIN_OF((size_t)LANES, (count - start) / size);
        quant_scales scales[LANES];
        quant_choose_scales(format, weights + start, importance ? importance + start : NULL, blocks,
                            scales);
        for (size_t i = 0; i < blocks; i++, block += bytes) {
            uint8_t codes[QUANT_MAX_BLOCK];
            quant_round_block(format, &scales[i], weights + start + i * size, codes);
            format->pack(&scales[i], codes, block);
        }
    }
}

void ingot_quantize(ingot_type type, const float *weights, const float *importance, void *blocks,
                    size_t count) {
    /* Q8_0 without importance is the rounding that every converter uses, so that files compare. */
    if (ingot_type_describe(type)->block_weights == 1 || (type == INGOT_Q8_0 && !importance)) {
        quant_round_simply(type, weights, blocks, count);
    } else if (quant_format_of(type)) {
        encode_scalar(type, weights, importance, blocks, count);
    } else {
        quant_encode_grid(type, weights, importance, blocks, count);
    }
}
