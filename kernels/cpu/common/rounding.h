/* Rounding a row of activations to the input of block products. See panel.h. */
#include "cpu/common/vector.h"

enum {
    BLOCK_VECTORS = BLOCK_COLUMNS / LANES,
    BATCH_COLUMNS = LANES * BLOCK_COLUMNS /* rounded together, with a block to each lane */
};

/* The largest magnitude, or NaN if any value is not finite. */
static float row_peak(const float *values, int columns) {
    floats peaks[2] = {0}, zeros[2] = {0};
    for (int at = 0; at < columns; at += 2 * LANES) {
        UNROLLED for (int i = 0; i < 2; i++) {
            floats x = load(values + at + i * LANES);
            peaks[i] = larger(peaks[i], magnitude(x));
            zeros[i] = (floats)((words)zeros[i] | (words)(x * 0));
        }
    }
    return fold(FOLD_LARGEST, larger(peaks[0], peaks[1])) + fold(FOLD_SUM, zeros[0] + zeros[1]);
}

/* For each block of a batch, the least power of two that brings it within ±127. */
INLINE floats block_powers(const float *values, float inverse) {
    floats peaks[LANES];
    UNROLLED for (int block = 0; block < LANES; block++) {
        peaks[block] = splat(0);
        UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) {
            floats x = load(values + block * BLOCK_COLUMNS + i * LANES);
            peaks[block] = larger(peaks[block], magnitude(x));
        }
    }
    floats needed = fold_each(FOLD_LARGEST, peaks) * (inverse / 127.49f);
    return (floats)(((words)larger(needed, splat(0x1p-40f)) + 0x007fffff) & 0x7f800000);
}

static void write_term(uint8_t *chunk, int index, int sum, float power, int offset) {
    input_term term = {.origin = ROUNDER * power, .negated_sum = (float)-sum * power};
    term.start = (int32_t)(float_to_bits(term.origin) - (uint32_t)(offset * sum));
    memcpy(chunk + CHUNK_COLUMNS + index * sizeof term, &term, sizeof term);
}

static float round_input(const panel_format *format, const float *values, int columns, float *lost,
                         uint8_t *input, size_t input_stride) {
    const float peak = row_peak(values, columns);
    const float scale = peak < 1e-30f ? 0 : peak / 127, inverse = scale > 0 ? 1 / scale : 0;
    for (int first = 0; first < columns; first += BATCH_COLUMNS) {
        const int blocks = MIN_OF(BATCH_COLUMNS, columns - first) / BLOCK_COLUMNS;
        const floats powers = block_powers(values + first, inverse), factors = inverse / powers;
        floats sums[2][LANES] = {0}; /* of each half of each block, as integers */
        for (int block = 0; block < blocks; block++) {
            const unsigned at = first + block * BLOCK_COLUMNS;
            uint8_t *bytes = input + at / CHUNK_COLUMNS * input_stride + at % CHUNK_COLUMNS;
            UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) {
                floats x = load(values + at + i * LANES);
                floats rounded = multiply_add(x, splat(factors[block]), splat(ROUNDER));
                words codes = (words)rounded - (words)splat(ROUNDER);
                store_bytes(bytes + i * LANES, (ints)codes);
                floats *sum = &sums[i * LANES / 16][block];
                *sum = (floats)((words)*sum + codes);
                if (lost)
                    store(lost + at + i * LANES, x - (rounded - ROUNDER) * (powers[block] * scale));
            }
        }
        const ints low = (ints)fold_each(FOLD_WORD_SUM, sums[0]) & -(scale > 0);
        const ints high = (ints)fold_each(FOLD_WORD_SUM, sums[1]) & -(scale > 0);
        for (int block = 0; block < blocks; block++) {
            const unsigned at = first + block * BLOCK_COLUMNS;
            uint8_t *chunk = input + at / CHUNK_COLUMNS * input_stride;
            const int index = at % CHUNK_COLUMNS / BLOCK_COLUMNS;
            const float power = scale > 0 ? powers[block] : 1;
            if (format->group == BLOCK_COLUMNS) {
                write_term(chunk, index, low[block] + high[block], power, format->offset);
            } else {
                write_term(chunk, 2 * index, low[block], power, format->offset);
                write_term(chunk, 2 * index + 1, high[block], power, format->offset);
            }
        }
    }
    return scale;
}
