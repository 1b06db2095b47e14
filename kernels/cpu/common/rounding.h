/* Rounding a row of activations to the input of block products. See panel.h. */
#include "cpu/common/paired.h"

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

/* For each block of a batch, the least power of two that brings it within the limit. */
INLINE floats block_powers(const panel_format *format, const float *values, float inverse) {
    floats peaks[LANES];
    UNROLLED for (int block = 0; block < LANES; block++) {
        peaks[block] = splat(0);
        UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) {
            floats x = load(values + block * BLOCK_COLUMNS + i * LANES);
            peaks[block] = larger(peaks[block], magnitude(x));
        }
    }
    floats needed =
        fold_each(FOLD_LARGEST, peaks) * (inverse / ((float)format->input_limit + 0.49f));
    return (floats)(((words)larger(needed, splat(0x1p-40f)) + 0x007fffff) & 0x7f800000);
}

/* Integers for each half of each block of a batch, in lanes that are yet to be added up. */
typedef struct {
    floats sums[2][LANES], surpluses[LANES];
} block_totals;

/* Moves each column's number to the half of its lane in which pair_products has its product. */
INLINE words in_pairs(words columns) {
    words is_high;
    UNROLLED for (int lane = 0; lane < LANES; lane++) is_high[lane] = lane & 2 ? ~0u : 0;
    return (columns << 16 & is_high) | (columns & ~is_high);
}

INLINE void total_block(const panel_format *format, const words *codes, int block,
                        block_totals *totals) {
    words halves[2] = {0};
    UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) halves[i * LANES / 16] += codes[i];
    if (HAS_NARROW_SUMS) halves[0] = in_pairs(halves[0]), halves[1] = in_pairs(halves[1]);
    const bool is_whole = format->group == BLOCK_COLUMNS;
    totals->sums[0][block] = (floats)(is_whole ? halves[0] + halves[1] : halves[0]);
    totals->sums[1][block] = (floats)halves[1];
#if PAIRS_PRODUCTS
    totals->surpluses[block] = (floats)input_surplus(format, codes);
#endif
}

/* The terms of one group of each block, in order. */
INLINE void make_terms(const panel_format *format, block_totals *totals, int half, floats powers,
                       input_term terms[LANES]) {
    words sums = (words)fold_each(FOLD_WORD_SUM, totals->sums[half]), early = {0};
#if HAS_NARROW_SUMS
    /* A negative low half has borrowed from the high one. */
    const shorts pairs = (shorts)(sums + (sums << 1 & 0x10000));
    sums = widen_pairs(pairs, 1);
    early = (words)(pairs * (uint16_t)-format->offset);
#endif
    const words origins = (words)(powers * ROUNDER),
                starts = origins - sums * (uint32_t)format->offset;
    if (PAIRS_PRODUCTS && format->group == BLOCK_COLUMNS)
        early = starts - (words)fold_each(FOLD_WORD_SUM, totals->surpluses);
    const words negated = (words)(to_floats((ints)-sums) * powers);
    const words a[2] = {zip_low(starts, negated), zip_high(starts, negated)};
    const words b[2] = {zip_low(origins, early), zip_high(origins, early)};
    UNROLLED for (int i = 0; i < 2; i++) {
        store(terms + i * LANES / 2, (floats)zip_low(a[i], b[i]));
        store(terms + i * LANES / 2 + LANES / 4, (floats)zip_high(a[i], b[i]));
    }
}

static float round_to_bytes(const panel_format *shared, const float *values, int columns,
                            float *lost, uint8_t *input, size_t input_stride) {
    const panel_format format = *shared;
    const float peak = row_peak(values, columns);
    const float scale = peak < 1e-30f ? 0 : peak / (float)format.input_limit;
    const float inverse = scale > 0 ? 1 / scale : 0;
    const int groups = BLOCK_COLUMNS / format.group;
    for (int first = 0; first < columns; first += BATCH_COLUMNS) {
        const int blocks = MIN_OF(BATCH_COLUMNS, columns - first) / BLOCK_COLUMNS;
        const floats powers = block_powers(&format, values + first, inverse);
        /* A block of zeros in a tiny row would be multiplied by infinity. */
        const floats factors = smaller(splat(0x1p127f), inverse / powers);
        block_totals totals;
        if (blocks < LANES) memset(&totals, 0, sizeof totals);
        for (int block = 0; block < blocks; block++) {
            const unsigned at = first + block * BLOCK_COLUMNS;
            uint8_t *bytes = input + at / CHUNK_COLUMNS * input_stride + at % CHUNK_COLUMNS;
            words codes[BLOCK_VECTORS];
            UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) {
                floats x = load(values + at + i * LANES);
                floats rounded = multiply_add(x, splat(factors[block]), splat(ROUNDER));
                codes[i] = (words)rounded - (words)splat(ROUNDER);
                store_bytes(bytes + i * LANES, (ints)codes[i]);
                if (lost)
                    store(lost + at + i * LANES, x - (rounded - ROUNDER) * (powers[block] * scale));
            }
            total_block(&format, codes, block, &totals);
        }
        for (int half = 0; half < groups; half++) {
            input_term terms[LANES];
            make_terms(&format, &totals, half, powers, terms);
            for (int block = 0; block < blocks; block++) {
                const unsigned at = first + block * BLOCK_COLUMNS;
                const size_t index = at % CHUNK_COLUMNS / BLOCK_COLUMNS * groups + half;
                memcpy(input + at / CHUNK_COLUMNS * input_stride + CHUNK_COLUMNS +
                           index * sizeof *terms,
                       &terms[block], sizeof *terms);
            }
        }
    }
    return scale;
}
