/* Winograd's inner product, for processors whose adders idle while their multipliers work:
 *
 *   (v + y)(w + x) = v x + w y + v w + x y
 *
 * One multiplication and two additions give the products of levels v and w with inputs x and y.
 * The surplus is taken off where the sum starts: v w is found once for all rows of input, and x y
 * once for all panels. The sums are exact, so they equal those of dot.h.
 *
 * A block's words 0, 1 and 4 pair with the word two further on. Words 5 and 7 are multiplied
 * plainly, which balances adders and multipliers. Input keeps within the format's input_limit, and
 * paired levels are shifted, so that v + y fits an unsigned byte and w + x a signed one. */
#ifndef INGOT_KERNELS_CPU_PAIRED_H
#define INGOT_KERNELS_CPU_PAIRED_H

#include "cpu/common/dot.h"

INLINE bool is_paired(coding_traits coding) {
    return PAIRS_PRODUCTS && can_pair(coding.group, coding.level_bits);
}

INLINE bool starts_pair(int word) { return word < 2 || word == 4; }

#if PAIRS_PRODUCTS
_Static_assert(LANES == 16, "input_surplus takes a block as two vectors");

INLINE uint32_t first_shift(const panel_format *format) { return (uint32_t)format->input_limit; }
INLINE uint32_t second_shift(const panel_format *format) { return first_shift(format) - 128; }
INLINE words add_bytes(words a, words b) { return (words)((octets)a + (octets)b); }

/* Shifts a block's levels, and returns their surplus. */
INLINE words pair_levels(const panel_format *format, words *levels) {
    words surplus = {0};
    UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
        if (!starts_pair(j)) continue;
        levels[j] = (words)((octets)levels[j] + (uint8_t)first_shift(format));
        levels[j + 2] = (words)((octets)levels[j + 2] + (uint8_t)second_shift(format));
        surplus = dot_bytes(surplus, levels[j], levels[j + 2]);
    }
    return surplus;
}

/* The surplus of a block of input, with what the shifts add. The lanes are yet to be summed. */
INLINE words input_surplus(const panel_format *format, const words codes[2]) {
    const words x = zip_low(codes[0], codes[1]), y = zip_high(codes[0], codes[1]);
    const words in_pairs = {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, 0, ~0u, 0, ~0u, 0, ~0u, 0};
    const uint32_t first = first_shift(format), second = second_shift(format);
    return ((x + second) * (y + first) - first * second) & in_pairs;
}

/* As dot_group, on expanded levels. */
INLINE void dot_pairs(coding_traits coding, int rows, const open_chunk *chunk, int block,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    const size_t row_bytes = input_chunk_bytes(coding.group);
    UNROLLED for (int j = 5; j >= 0; j--) {
        if (j % 4 >= 2) continue;
        words levels[2][PANEL_VECTORS];
        EACH_CELL(2) levels[row][v] = load_levels(coding, chunk, block, v, j + 2 * row);
        EACH_CELL(rows) {
            const words x = splat_word(input + row * row_bytes + 4 * j);
            const words y = splat_word(input + row * row_bytes + 4 * j + 8);
            sums[row][v] = !starts_pair(j) ? dot_bytes(dot_bytes(sums[row][v], levels[0][v], x),
                                                       levels[1][v], y)
                                           : dot_bytes(sums[row][v], add_bytes(levels[0][v], y),
                                                       add_bytes(levels[1][v], x));
            PIN(sums[row][v]);
        }
    }
}
#endif

#endif
