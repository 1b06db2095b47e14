/* Rounding weights and input to the chunks of CODE_SHORT. See panel.h. */
#include "cpu/common/rows.h"
#include "cpu/common/short_tile.h"
#include "cpu/common/shorts.h"

static void pack_shorts(const panel_format *format, const uint8_t *rows, size_t row_bytes,
                        int columns, uint8_t *chunk) {
    const int padded = ROUND_UP(columns, BLOCK_COLUMNS);
    _Alignas(LINE_BYTES) int16_t rounded[PANEL_ROWS][CHUNK_COLUMNS];
    float scales[PANEL_ROWS];
    for (int row = 0; row < PANEL_ROWS; row++, rows += row_bytes) {
        _Alignas(LINE_BYTES) float weights[CHUNK_COLUMNS];
        for (int at = 0; at < padded; at += LANES) {
            fetch(rows, 2 * (CHUNK_COLUMNS + at));
            store(weights + at, load_kind(format->floats, rows + 2 * at));
        }
        scales[row] = round_shorts(weights, padded, (float)format->input_limit, rounded[row]);
    }
    EACH_CELL(1) store_shorts(chunk + 2 * v * LANES, (words)load(scales + v * LANES) >> 16);
    transpose(rounded, sizeof rounded[0], PANEL_ROWS, padded / 2, chunk + 2 * PANEL_ROWS,
              PLANE_BYTES);
}

/* Less the products of the words that pair. */
INLINE int32_t paired_start_of(const short_input *input, int columns) {
    words is_first, surplus = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) is_first[lane] =
        -starts_pair(lane % BLOCK_WORDS);
    for (int at = 0; at < columns; at += 2 * LANES) {
        const uint8_t *first = (const uint8_t *)input + 2 * at;
        surplus = dot_shorts(surplus, (words)load(first), (words)load(first + 8) & is_first);
    }
    return (int32_t)float_to_bits(fold(FOLD_WORD_SUM, (floats)-surplus));
}

static void round_to_shorts(const panel_format *format, const float *values, int columns,
                            uint8_t *input, size_t input_stride) {
    for (int first = 0; first < columns; first += CHUNK_COLUMNS) {
        short_input *chunk = (short_input *)(input + first / CHUNK_COLUMNS * input_stride);
        const int padded = ROUND_UP(MIN_OF(CHUNK_COLUMNS, columns - first), BLOCK_COLUMNS);
        chunk->scale =
            round_shorts(values + first, padded, (float)format->input_limit, chunk->values);
        if (PAIRS_PRODUCTS) chunk->paired_start = paired_start_of(chunk, padded);
    }
}
