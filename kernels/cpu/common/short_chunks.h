/* Rounding weights and input to the chunks of CODE_SHORT. See panel.h. */
#include "cpu/common/rows.h"
#include "cpu/common/short_tile.h"
#include "cpu/common/shorts.h"

INLINE floats swap_neighbours(floats x) {
    typedef uint64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    return (floats)((pairs)x << 32 | (pairs)x >> 32);
}

/* As round_shorts, in place, for one group of LANES / 2 rows. Each row has two lanes. */
INLINE void round_weights(float_kind kind, float limit, uint8_t *planes, uint8_t *row_scales) {
    floats weights[SHORT_GROUP / 2], peaks = {0}, squares = splat(LEAST_SQUARE);
    for (int i = 0; i < SHORT_GROUP / 2; i++) {
        weights[i] = load_kind(kind, planes + i * PLANE_BYTES);
        peaks = larger(peaks, magnitude(weights[i]));
        squares += weights[i] * weights[i];
    }
    squares += swap_neighbours(squares);
    const floats least =
        larger(square_root(squares) / SHORT_NORM, larger(peaks, swap_neighbours(peaks)) / limit);
    const floats scales = (floats)(((words)least + 0xffff) & 0xffff0000) + squares * 0;
    const floats inverses = 1 / scales;
    for (int i = 0; i < SHORT_GROUP / 2; i++)
        store_shorts(planes + i * PLANE_BYTES,
                     (words)multiply_add(weights[i], inverses, splat(ROUNDER)));
    UNROLLED for (int lane = 0; lane < LANES; lane += 2) {
        const uint16_t top = (uint16_t)(float_to_bits(scales[lane]) >> 16);
        memcpy(row_scales + lane, &top, sizeof top);
    }
}

static void pack_shorts(const panel_format *format, const uint8_t *rows, size_t row_bytes,
                        int columns, uint8_t *chunk) {
    const int groups = DIVIDE_UP(columns, SHORT_GROUP), scale_bytes = 2 * PANEL_ROWS;
    uint8_t *planes = chunk + SHORT_GROUPS * scale_bytes;
    transpose(rows, row_bytes, PANEL_ROWS, groups * SHORT_GROUP / 2, planes, PLANE_BYTES);
    for (int g = 0; g < groups; g++, planes += SHORT_GROUP / 2 * PLANE_BYTES) {
        for (int row = 0; row < PANEL_ROWS; row += LANES / 2) {
            for (int r = row; r < row + LANES / 2; r++)
                for (int at = 0; at < 2 * SHORT_GROUP; at += LINE_BYTES)
                    fetch(rows + r * row_bytes, 2 * (CHUNK_COLUMNS + g * SHORT_GROUP) + at);
            round_weights(format->floats, (float)format->input_limit, planes + 4 * row,
                          chunk + g * scale_bytes + 2 * row);
        }
    }
}

/* Less the products of the words that pair. */
INLINE int32_t paired_start_of(const int16_t *group) {
    words is_first, surplus = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) is_first[lane] =
        -starts_pair(lane % BLOCK_WORDS);
    for (int at = 0; at < SHORT_GROUP; at += 2 * LANES)
        surplus =
            dot_shorts(surplus, (words)load(group + at), (words)load(group + at + 4) & is_first);
    return (int32_t)float_to_bits(fold(FOLD_WORD_SUM, (floats)-surplus));
}

static void round_to_shorts(const panel_format *format, const float *values, int columns,
                            uint8_t *input, size_t input_stride) {
    for (int first = 0; first < columns; first += SHORT_GROUP) {
        short_input *chunk = (short_input *)(input + first / CHUNK_COLUMNS * input_stride);
        const int g = first % CHUNK_COLUMNS / SHORT_GROUP;
        int16_t *group = chunk->values + g * SHORT_GROUP;
        chunk->scales[g] =
            round_shorts(values + first, SHORT_GROUP, (float)format->input_limit, group);
        if (PAIRS_PRODUCTS) chunk->paired_starts[g] = paired_start_of(group);
    }
}
