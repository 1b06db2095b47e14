#include "quant/simple.h"

#include <math.h>

#include "base/memory.h"
#include "quant/bits.h"
#include "quant/dialect_c.h"
#include "quant/vector.h"

#include "quant/cache_rounding.h"

/* Magnitudes order as their bits do, with NaN on top, and integer maximums vectorise. */
INLINED float largest_magnitude(const float *values) {
    int32_t largest = 0;
    for (int i = 0; i < 32; i++)
        largest = MAX_OF(largest, (int32_t)(float_to_bits(values[i]) & 0x7fffffffu));
    return float_from_bits((uint32_t)largest);
}

INLINED void round_q8_0(const float *restrict values, float largest, uint8_t *restrict block) {
    float unit = q8_0_unit(largest), inverse = rounding_inverse(unit);
    store_half(block, unit);
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)q8_0_code(values[i], inverse);
}

INLINED void round_q4_0(const float *restrict values, float largest, uint8_t *restrict block) {
    int reached = 0;
    for (int i = 0; i < 32; i++) reached |= values[i] == largest;
    float unit = q4_0_unit(-largest, reached ? largest : 0), inverse = rounding_inverse(unit);
    store_half(block, unit);
    for (int i = 0; i < 16; i++)
        block[2 + i] = q4_0_code(values[i], inverse) | q4_0_code(values[i + 16], inverse) << 4;
}

INLINED void round_blocks(ingot_type type, const float *values, uint8_t *block, size_t count) {
    size_t size = ingot_type_bytes(type, 32);
    for (size_t i = 0; i < count; i += 32, block += size) {
        float largest = largest_magnitude(values + i);
        if (!isfinite(largest)) {
            memset(block, 0, size);
            store_half(block, NAN);
        } else if (type == INGOT_Q8_0) {
            round_q8_0(values + i, largest, block);
        } else {
            round_q4_0(values + i, largest, block);
        }
    }
}

VECTORISED static void round_simply(ingot_type type, const float *restrict values,
                                    uint8_t *restrict bytes, size_t count) {
    if (type == INGOT_F32) {
        memcpy(bytes, values, count * sizeof *values);
    } else if (type == INGOT_F16) {
        for (size_t i = 0; i < count; i++) store_half(bytes + 2 * i, values[i]);
    } else if (type == INGOT_BF16) {
        for (size_t i = 0; i < count; i++) store_u16(bytes + 2 * i, bf16_from_float(values[i]));
    } else {
        round_blocks(type, values, bytes, count);
    }
}

void quant_round_simply(ingot_type type, const float *values, void *blocks, size_t count) {
    round_simply(type, values, blocks, count);
}
