/* Three codes to a byte, for the IQ1 and IQ2 types, which have six levels. See panel.h.
 *
 * The low five bits hold the codes' remainders by 3, as digits in base 3, and each of the top three
 * bits holds a quotient. So six bits of the byte give a level, by one look-up. */
#ifndef INGOT_KERNELS_CPU_TRIPLES_H
#define INGOT_KERNELS_CPU_TRIPLES_H

#include "cpu/common/vector.h"

_Static_assert(!SPLITS_PANELS, "the planes do not divide among streams");

enum { OWN_WORDS = 6 };

typedef struct {
    unsigned plane, digit;
} triple_place;

/* Three blocks take eight planes. Each has two of its own, and their last two words share the third
 * and the sixth. So planes are first read in order, as the processor's prefetching needs. */
INLINE triple_place place_in_triples(unsigned block, unsigned j) {
    if (j < OWN_WORDS) return (triple_place){3 * block - block / 3 + j / 3, j % 3};
    const unsigned index = 2 * block + j - OWN_WORDS, shared = index / 3;
    return (triple_place){4 * shared + 2 - shared % 2, index % 3};
}

INLINE words load_triple(const panel_format *format, const uint8_t *planes, int block, int j) {
    const triple_place place = place_in_triples(block, j);
    const words bytes = (words)load(planes + place.plane * PLANE_BYTES);
    return look_up_64(format->triple_tables[place.digit],
                      bytes ^ ((bytes ^ bytes >> place.digit) & 0x20202020));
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
        planes[place.plane] += look_up(parts[place.digit], codes & 0x07070707);
    }
    for (int i = 0; i < TRIPLE_PLANES; i++) store(out + i * PLANE_BYTES, (floats)planes[i]);
}

#endif
