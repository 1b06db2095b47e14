/* The second half of packing: from a chunk's unpacked rows to the planes of panel.h. */
#include "cpu/common/rows.h"

typedef uint8_t octets __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t half_shorts __attribute__((vector_size(2 * LANES)));

INLINE void store_shorts(void *to, words values) {
    const half_shorts narrow = __builtin_convertvector(values, half_shorts);
    memcpy(to, &narrow, sizeof narrow);
}

/* For values that the kind holds exactly. */
INLINE void store_kind(float_kind kind, void *to, floats values) {
    if (kind == FLOAT_32)
        store(to, values);
    else if (kind == FLOAT_16)
        store_halves(to, values);
    else
        store_shorts(to, (words)values >> 16);
}

INLINE uint8_t *store_plane(uint8_t *planes, words plane) {
    store(planes, (floats)plane);
    return planes + PLANE_BYTES;
}

/* The reverse of load_word, for up to eight words. Returns the end of the planes. */
INLINE uint8_t *store_words(const words *codes, int count, int bits, uint8_t *planes) {
    const int low = bits == 8 ? 8 : bits & 6, per_plane = 8 / low;
    words top = {0}, plane = {0};
    UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
        if (j >= count || (bits == 6 && j % 4 == 3)) continue;
        plane |= (codes[j] & ((1u << low) - 1) * 0x01010101u) << j % per_plane * low;
        if (bits == 6) plane |= codes[j | 3] << (6 - j % 4 * 2) & 0xc0c0c0c0;
        if (bits & 1) top |= (codes[j] >> low & 0x01010101) << j;
        if (j % per_plane < per_plane - 1) continue;
        planes = store_plane(planes, plane);
        plane = (words){0};
    }
    return bits & 1 ? store_plane(planes, top) : planes;
}

INLINE void store_codes(const panel_format *format, int bits, const words *values, int columns,
                        uint8_t *planes) {
    const uint8_t bias = (uint8_t)format->code_bias;
    const int shift = format->code_shift;
    for (int left = columns; left > 0; left -= BLOCK_COLUMNS, values += BLOCK_WORDS) {
        words codes[BLOCK_WORDS];
        UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
#ifdef HAS_SQUARE_DOT
            const words value =
                j % 2 ? zip_high(values[j - 1], values[j]) : zip_low(values[j], values[j + 1]);
#else
            const words value = values[j];
#endif
            codes[j] = (words)((octets)value + bias) >> shift;
        }
        planes = store_words(codes, BLOCK_WORDS, bits, planes);
    }
}

static void pack_blocks(const panel_format *format, const unpacked_row *rows, int columns,
                        uint8_t *chunk) {
    const size_t unit_bytes = float_kind_bytes(format->floats) * LANES;
    const int units = columns / format->unit_span << format->has_mins;
    const int field_words = CHUNK_COLUMNS / format->group / 4 << format->has_mins;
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
            planes =
                store_words(head + UNPACKED_FIELDS_AT / 4, field_words, format->field_bits, planes);
        switch (format->bits) {
        case 2: store_codes(format, 2, values, columns, planes); break;
        case 3: store_codes(format, 3, values, columns, planes); break;
        case 4: store_codes(format, 4, values, columns, planes); break;
        case 5: store_codes(format, 5, values, columns, planes); break;
        case 6: store_codes(format, 6, values, columns, planes); break;
        default: store_codes(format, 8, values, columns, planes); break;
        }
    }
}

static void pack_halves(const uint8_t *rows, size_t row_bytes, int columns, uint8_t *chunk) {
    for (int v = 0; v < PANEL_VECTORS; v++, rows += LANES * row_bytes, chunk += 2 * LANES) {
        words pairs[CHUNK_COLUMNS / 2];
        transpose(rows, row_bytes, LANES, DIVIDE_UP(columns, 2), pairs, VECTOR_BYTES);
        for (int column = 0; column < columns; column++)
            store_shorts(chunk + column * 2 * PANEL_ROWS, pairs[column / 2] >> column % 2 * 16);
    }
}
