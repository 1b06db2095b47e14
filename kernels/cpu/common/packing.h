/* The second half of packing: from a chunk's unpacked rows to the planes of panel.h, and back. */
#include "cpu/common/chunk.h"
#include "cpu/common/rows.h"

/* Runs a statement with `bits`, the format's, as a constant. */
#define WITH_BITS(format, statement)                                                        \
    UNROLLED for (int bits = 2; bits <= 8; bits++) if (bits != 7 && bits == (format)->bits) \
        statement

/* For values that the kind, F16 or BF16, holds exactly. */
INLINE void store_kind(float_kind kind, void *to, floats values) {
    if (kind == FLOAT_16)
        store_halves(to, values);
    else
        store_shorts(to, (words)values >> 16);
}

/* The reverse of load_word, for up to eight words. Returns the end of the planes. */
INLINE uint8_t *store_words(const words *codes, int count, int bits, uint8_t *out) {
    words planes[BLOCK_WORDS] = {0};
    UNROLLED for (int j = 0; j < count; j++) {
        int from = 0;
        UNROLLED for (int i = 0; i < WORD_RUNS; i++) {
            const bit_run run = word_run(bits, j, i);
            if (run.count) planes[run.plane] |= move_bits(codes[j], from, run.count, run.from);
            from += run.count;
        }
    }
    UNROLLED for (int i = 0; i < count * bits / 8; i++)
        store(out + i * PLANE_BYTES, (floats)planes[i]);
    return out + count * bits / 8 * PLANE_BYTES;
}

static uint8_t *store_fields(const panel_format *format, const words *fields, uint8_t *out) {
    const int count = CHUNK_COLUMNS / format->group / 4 << format->has_mins;
    if (format->field_bits == 4 && count == 2) return store_words(fields, 2, 4, out);
    if (format->field_bits == 4)
        return count == 4 ? store_words(fields, 4, 4, out) : store_words(fields, 8, 4, out);
    if (format->field_bits == 6) return store_words(fields, 4, 6, out);
    return count == 2 ? store_words(fields, 2, 8, out) : store_words(fields, 4, 8, out);
}

INLINE void store_codes(const panel_format *format, int bits, const words *values, int columns,
                        uint8_t *planes) {
    const uint8_t bias = (uint8_t)format->code_bias;
    const int shift = format->code_shift;
    for (int left = columns; left > 0; left -= BLOCK_COLUMNS, values += BLOCK_WORDS) {
        words codes[BLOCK_WORDS];
        UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
            codes[j] = (words)((octets)values[j] + bias) >> shift;
        }
        planes = store_words(codes, BLOCK_WORDS, bits, planes);
    }
}

static void pack_blocks(const panel_format *format, const unpacked_row *rows, int columns,
                        uint8_t *chunk) {
    const size_t unit_bytes = float_kind_bytes(format->floats) * LANES;
    const int units = columns / format->unit_span << format->has_mins;
    for (int v = 0; v < PANEL_VECTORS; v++, rows += LANES) {
        words head[UNPACKED_HEAD_WORDS], values[CHUNK_COLUMNS / 4];
        transpose(rows->units, sizeof *rows, LANES, UNPACKED_HEAD_WORDS, head, VECTOR_BYTES);
        transpose(rows->values, sizeof *rows, LANES, ROUND_UP(columns / 4, LANES), values,
                  VECTOR_BYTES);
        for (int i = 0; i < units; i++)
            store_kind(format->floats, chunk + (i * PANEL_VECTORS + v) * unit_bytes,
                       (floats)head[i]);
        uint8_t *planes = chunk + units * PANEL_VECTORS * unit_bytes + v * VECTOR_BYTES;
        if (format->field_bits)
            planes = store_fields(format, head + UNPACKED_FIELDS_AT / 4, planes);
#ifdef HAS_SQUARE_DOT
        for (words *pair = values; pair < values + columns / 4; pair += 2) {
            const words low = zip_low(pair[0], pair[1]);
            pair[1] = zip_high(pair[0], pair[1]), pair[0] = low;
        }
#endif
        if (format->coding == CODE_TRIPLES) {
            store_triples(format, values, planes);
            continue;
        }
        WITH_BITS(format, store_codes(format, bits, values, columns, planes));
    }
}

static void pack_exact_halves(const uint8_t *rows, size_t row_bytes, int columns, uint8_t *chunk) {
    for (int v = 0; v < PANEL_VECTORS; v++, rows += LANES * row_bytes, chunk += 2 * LANES) {
        words pairs[CHUNK_COLUMNS / 2];
        transpose(rows, row_bytes, LANES, DIVIDE_UP(columns, 2), pairs, VECTOR_BYTES);
        for (int column = 0; column < columns; column++)
            store_shorts(chunk + column * 2 * PANEL_ROWS, pairs[column / 2] >> column % 2 * 16);
    }
}

INLINE void read_chunk_row(const panel_format *format, int bits, open_chunk *chunk, int row,
                           float *out) {
    const coding_traits coding = {.bits = bits, .has_table = format->has_table};
    const int v = row / LANES, lane = row % LANES, offset = format->offset;
    for (int block = 0; block < chunk->blocks; block++) {
        uint32_t levels[BLOCK_WORDS];
        UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
#ifdef HAS_SQUARE_DOT
            levels[j] =
                load_levels(coding, chunk, block, v, (j & ~1) + lane / 2)[lane % 2 * 2 + j % 2];
#else
            levels[j] = load_levels(coding, chunk, block, v, j)[lane];
#endif
        }
        for (int at = 0; at < BLOCK_COLUMNS; at += LANES, out += LANES) {
            const int group = (block * BLOCK_COLUMNS + at) / format->group;
            const words shifted = (words)(load_bytes((uint8_t *)levels + at) - offset) << 24;
            const floats weights = to_floats((ints)shifted >> 24) * chunk->scales[group][v][lane];
            store(out, weights - (chunk->has_mins ? chunk->mins[group][v][lane] : 0));
        }
    }
}

static void read_row(const panel_format *format, const uint8_t *bytes, int columns, int row,
                     float *out) {
    if (format->coding == CODE_FLOAT) {
        const size_t size = float_kind_bytes(format->floats);
        for (int at = 0; at < columns; at++)
            out[at] = load_kind(format->floats, bytes + (at * PANEL_ROWS + row / LANES * LANES) *
                                                            size)[row % LANES];
        return;
    }
    open_chunk chunk;
    chunk_open(format, bytes, columns, &chunk);
    WITH_BITS(format, read_chunk_row(format, bits, &chunk, row, out));
}
