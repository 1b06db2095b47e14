/* Levels and rounded input as BF16, which holds both exactly. Of each four columns, the first and
 * third make one pair, and the second and fourth the next. */
#include "cpu/common/chunk.h"

_Static_assert(SPLITS_PANELS, "only then has an open chunk the room for BF16");

/* The upper halves of 32 floats, in that order. */
INLINE __m512i to_pairs(floats first, floats second) {
    const words at = {0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29};
    return _mm512_permutex2var_epi16((__m512i)first, (__m512i)(at * 0x00020002 + 0x00050001),
                                     (__m512i)second);
}

static void widen_input(const panel_format *format, const uint8_t *input, wide_input *out) {
    const input_term *terms = (const input_term *)(input + CHUNK_COLUMNS);
    const int groups = BLOCK_COLUMNS / format->group;
    for (int b = 0; b < CHUNK_COLUMNS / BLOCK_COLUMNS; b++, input += BLOCK_COLUMNS) {
        const float power = terms[b * groups].origin / ROUNDER;
        store(out->values + b * BLOCK_COLUMNS,
              (floats)to_pairs(to_floats(load_bytes(input)) * power,
                               to_floats(load_bytes(input + LANES)) * power));
        for (int g = b * groups; g < (b + 1) * groups; g++)
            out->negated_sums[g] = terms[g].negated_sum;
    }
}

/* What 32 codes from `first` stand for. Narrow codes repeat, so bits above them do no harm. */
INLINE __m512i wide_table(coding_traits coding, const panel_format *format, uint32_t first) {
    floats values[2];
    UNROLLED for (uint32_t i = 0; i < 2; i++) {
        const words at = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
        const words codes = (at + (first + i * LANES)) & ((1u << coding.bits) - 1);
        const words levels = coding.has_table ? look_up(format->table, codes) & 255 : codes;
        values[i] = to_floats((ints)levels - format->offset);
    }
    return to_pairs(values[0], values[1]);
}

/* The even or the odd levels of eight bits, whose offset is 128. */
INLINE words widen_bytes(words levels, int odd) {
    const words bytes = levels ^ 0x80808080;
    return (words)to_floats((ints)(bytes << (24 - 8 * odd)) >> 24) >> 16 |
           (words)to_floats((ints)(bytes << (8 - 8 * odd)) >> 24);
}

/* Expands a whole chunk to its levels less their offset. */
INLINE void widen_levels(coding_traits coding, const panel_format *format, open_chunk *chunk) {
    const __m512i low = wide_table(coding, format, 0), high = wide_table(coding, format, 32);
    const uint32_t to_bytes = (128u - format->offset) * 0x01010101u;
    for (int b = 0; b < CHUNK_COLUMNS / BLOCK_COLUMNS; b++) {
        const plane_set planes[] = {planes_of(coding, chunk, b, 0), planes_of(coding, chunk, b, 1)};
        EACH_CELL(BLOCK_WORDS) {
            const bit_run run = word_run(coding.bits, row, 0);
            const words codes =
                has_triples(coding)        ? load_levels(coding, chunk, b, v, row) + to_bytes
                : run.count == coding.bits ? (words)load(plane_at(planes[v], run.plane)) >> run.from
                                           : load_word(planes[v], coding.bits, row);
            UNROLLED for (int odd = 0; odd < 2; odd++) {
                const __m512i index = (__m512i)(codes >> 8 * odd);
                chunk->expanded[2 * (b * BLOCK_WORDS + row) + odd][v] =
                    coding.bits == 8 || has_triples(coding) ? widen_bytes(codes, odd)
                    : coding.bits == 6 ? (words)_mm512_permutex2var_epi16(low, index, high)
                                       : (words)_mm512_permutexvar_epi16(index, low);
            }
        }
    }
}
