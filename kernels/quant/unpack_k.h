/* The K types: 256 weights in groups, whose integer scales are multiples of one F16 unit. */
#ifndef INGOT_KERNELS_UNPACK_K_H
#define INGOT_KERNELS_UNPACK_K_H

#include "unpack_plain.h"

/* Word i of a piece from 32 bytes, where bit n of byte i belongs to w(32n + i). */
UNPACKER uint load_top_bits(BLOCK block, uint offset, uint index, uint i) {
    return load_fields(block, offset + 16u * (index & 1u) + 4u * i, index >> 1u, 1u);
}

/* 0: 16 × [min:4 scale:4]   16: codes as in TQ2_0   80: F16 unit   82: F16 min_unit */
UNPACKER piece unpack_q2_k(BLOCK block, uint index) {
    uint pair = LOAD_U8(block, index);
    piece p = piece_scaled(LOAD_HALF(block, 80u), TO_INT(pair & 15u));
    p.min_unit = LOAD_HALF(block, 82u);
    p.min = TO_INT(pair >> 4u);
    for (uint i = 0u; i < 4u; i++) p.values[i] = load_two_bit_codes(block, 16u, index, i);
    return p;
}

/*   0: top bits   32: low bits as in TQ2_0                                    value = code - 4
 *  96: 8 × [s(i+8):4 s(i):4], the low bits of 16 scales                       scale = s - 32
 * 104: 4 × [s(i+12):2 s(i+8):2 s(i+4):2 s(i):2], their top bits   108: F16 unit */
UNPACKER piece unpack_q3_k(BLOCK block, uint index) {
    uint low = (LOAD_U8(block, 96u + (index & 7u)) >> (4u * (index >> 3u))) & 15u;
    uint top = (LOAD_U8(block, 104u + (index & 3u)) >> (2u * (index >> 2u))) & 3u;
    piece p = piece_scaled(LOAD_HALF(block, 108u), TO_INT(low | (top << 4u)) - 32);
    for (uint i = 0u; i < 4u; i++) {
        uint codes = load_two_bit_codes(block, 32u, index, i);
        p.values[i] = bytes_minus(codes | (load_top_bits(block, 0u, index, i) << 2u), 4u);
    }
    return p;
}

/* The start of Q4_K and Q5_K, with a 6-bit scale s and minimum m for each 32 weights:
 *
 *  0: F16 unit   2: F16 min_unit
 *  4: 4 × [top of s(i+4):2 s(i):6]   8: 4 × [top of m(i+4):2 m(i):6]
 * 12: 4 × [low m(i+4):4 low s(i+4):4] */
UNPACKER piece unpack_k_scales(BLOCK block, uint index) {
    uint shift = 4u * (index & 6u);
    uint scale = LOAD_U32(block, 4u) >> shift;
    uint minimum = LOAD_U32(block, 8u) >> shift;
    uint low = LOAD_U32(block, 12u) >> shift;
    scale = index < 8u ? scale & 63u : (low & 15u) | ((scale >> 2u) & 48u);
    minimum = index < 8u ? minimum & 63u : ((low >> 4u) & 15u) | ((minimum >> 2u) & 48u);
    piece p = piece_scaled(LOAD_HALF(block, 0u), TO_INT(scale));
    p.min_unit = LOAD_HALF(block, 2u);
    p.min = TO_INT(minimum);
    return p;
}

/* Word i of a piece from four runs of 32 × [w(i+32):4 w(i):4]. */
UNPACKER uint load_k_nibbles(BLOCK block, uint offset, uint index, uint i) {
    uint start = offset + 32u * (index >> 2u) + 16u * (index & 1u);
    return load_fields(block, start + 4u * i, 2u * (index & 2u), 15u);
}

/* 0: scales   16: four runs of 32 × [w(i+32):4 w(i):4] */
UNPACKER piece unpack_q4_k(BLOCK block, uint index) {
    piece p = unpack_k_scales(block, index);
    for (uint i = 0u; i < 4u; i++) p.values[i] = load_k_nibbles(block, 16u, index, i);
    return p;
}

/* 0: scales   16: top bits   48: low bits as in Q4_K */
UNPACKER piece unpack_q5_k(BLOCK block, uint index) {
    piece p = unpack_k_scales(block, index);
    for (uint i = 0u; i < 4u; i++) {
        uint top = load_top_bits(block, 16u, index, i);
        p.values[i] = load_k_nibbles(block, 48u, index, i) | (top << 4u);
    }
    return p;
}

/*   0: two runs of 64 × [w(i+64):4 w(i):4], the low bits   128: top bits as in TQ2_0
 * 192: 16 signed scales   208: F16 unit                                      value = code - 32 */
UNPACKER piece unpack_q6_k(BLOCK block, uint index) {
    int scale = TO_INT(LOAD_U8(block, 192u + index) ^ 128u) - 128;
    piece p = piece_scaled(LOAD_HALF(block, 208u), scale);
    uint start = 64u * (index >> 3u) + 16u * (index & 3u);
    for (uint i = 0u; i < 4u; i++) {
        uint low = load_fields(block, start + 4u * i, index & 4u, 15u);
        p.values[i] = bytes_minus(low | (load_two_bit_codes(block, 128u, index, i) << 4u), 32u);
    }
    return p;
}

#endif
