/* Three codes to a byte, for the IQ1 and IQ2 types, which have six levels. See panel.h.
 *
 * Each of the top three bits holds a code's quotient by 3. The remainders are the digits of a
 * number in base 3, which the low nibble holds if it is at most 13. Otherwise bit 4 is set, and the
 * nibble holds 26 less the number, which mirrors each digit. So a level takes one look-up of six
 * bits, or two of four. */
#ifndef INGOT_KERNELS_CPU_TRIPLES_H
#define INGOT_KERNELS_CPU_TRIPLES_H

#include "cpu/common/vector.h"

enum { OWN_WORDS = 6 };

/* Planes come in pairs, which are dealt out to streams as blocks of 2-bit codes are. */
typedef struct {
    int pair, plane, digit;
} triple_place;

/* Each block has a pair of its own, and the last two words of three blocks share one. That follows
 * the first of the three, so planes are first read in order, as the processor's prefetching needs.
 */
INLINE triple_place place_in_triples(unsigned block, int j) {
    if (j < OWN_WORDS) return (triple_place){(int)(block + (block + 2) / 3), j / 3, j % 3};
    return (triple_place){(int)(block / 3 * 4 + 1), j - OWN_WORDS, (int)(block % 3)};
}

INLINE words triple_levels(const panel_format *format, words bytes, int digit) {
    const triple_tables *tables = &format->triples[digit];
#ifdef HAS_LOOK_UP_64
    return look_up_64(tables->by_six_bits, bytes ^ ((bytes ^ bytes >> digit) & 0x20202020));
#else
    const words remainders = look_up(tables->remainders, bytes & 0x0f0f0f0f);
    return look_up(tables->by_four_bits, remainders | (bytes >> 4 & tables->high_bits));
#endif
}

/* The codes of a whole chunk, from its unpacked values. */
static void store_triples(const panel_format *format, const words *values, uint8_t *out) {
    static const uint8_t parts[3][16] = {
        {0, 1, 2, 32, 33, 34}, {0, 3, 6, 64, 67, 70}, {0, 9, 18, 128, 137, 146}};
    words planes[TRIPLE_PLANES] = {0};
    for (int word = 0; word < CHUNK_COLUMNS / 4; word++) {
        const triple_place place = place_in_triples(word / BLOCK_WORDS, word % BLOCK_WORDS);
        const words codes =
            (words)((octets)values[word] + (uint8_t)format->code_bias) >> format->code_shift;
        planes[2 * place.pair + place.plane] += look_up(parts[place.digit], codes & 0x07070707);
    }
    for (int i = 0; i < TRIPLE_PLANES; i++) {
        const octets bytes = (octets)planes[i], number = bytes & 31;
        const octets mirroring = (octets)(number > 13) & (16 + 26 - number - number);
        store(out + i * PLANE_BYTES, (floats)(bytes + mirroring));
    }
}

#endif
