/* NEON with the 8-bit matrix instruction, which does twice the work of a dot product. */
#include "cpu/dotprod/vector.h"

#define HAS_SQUARE_DOT

/* `levels` has eight bytes of each of two rows. Gives upper's two sums, and then lower's. */
INLINE words dot_square(words sums, words levels, const uint8_t *upper, const uint8_t *lower) {
    const uint8x16_t input = vcombine_u8(vld1_u8(upper), vld1_u8(lower));
    return (words)vmmlaq_s32((ints)sums, (int8x16_t)input, (int8x16_t)levels);
}

/* The first halves of a and b, or their second halves. */
INLINE words join_halves(words a, words b, int half) {
    return (words)(half ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b)
                        : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}
