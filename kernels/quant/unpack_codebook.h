/* Types whose 4-bit codes choose among 16 unevenly spaced values, and 8-bit floats. */
#ifndef INGOT_KERNELS_UNPACK_CODEBOOK_H
#define INGOT_KERNELS_UNPACK_CODEBOOK_H

#include "piece.h"

/* Replaces each byte of `codes`, all below 16, by that byte of the four words a, b, c, d. A dialect
 * with a byte shuffle may define its own. */
#ifndef MAP_NIBBLES
#define MAP_NIBBLES(codes, a, b, c, d) map_nibbles(codes, a, b, c, d)
UNPACKER uint map_nibbles(uint codes, uint a, uint b, uint c, uint d) {
    uint result = 0u;
    for (uint shift = 0u; shift < 32u; shift += 8u) {
        uint code = codes >> shift;
        uint odd = 0u - ((code >> 2u) & 1u), upper = 0u - ((code >> 3u) & 1u);
        uint word = ((a ^ ((a ^ b) & odd)) & ~upper) | ((c ^ ((c ^ d) & odd)) & upper);
        result |= ((word >> (8u * (code & 3u))) & 255u) << shift;
    }
    return result;
}
#endif

/* -127 -104 -83 -65 -49 -35 -22 -10 1 13 25 38 53 69 89 113 */
UNPACKER uint iq4_values(uint codes) {
    return MAP_NIBBLES(codes, 0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u);
}

/* Twice the E2M1 floats: 0 1 2 3 4 6 8 12, then their negatives. */
UNPACKER uint fp4_values(uint codes) {
    return MAP_NIBBLES(codes, 0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu);
}

/* [sign:1 exponent:4 fraction:3], with no infinity, and NaN where the low 7 bits are all set. */
UNPACKER float unpack_f8_e4m3(uint bits) {
    uint rest = bits & 127u;
    if (rest == 127u) return FLOAT_FROM_BITS(0x7fc00000u);
    float size = rest < 8u ? TO_FLOAT(rest) * 0.001953125f : FLOAT_FROM_BITS((rest + 960u) << 20u);
    return (bits & 128u) != 0u ? -size : size;
}

/* 0: F16 unit   2: 16 × [w(i+16):4 w(i):4] */
UNPACKER piece unpack_iq4_nl(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = iq4_values(load_fields(block, 2u + 4u * i, 4u * index, 15u));
    return p;
}

/* 0: F16 unit   2: the top 2 bits of 8 scales   4: their low 4 bits           scale = s - 32
 * 8: eight runs of 16 × [w(i+16):4 w(i):4] */
UNPACKER piece unpack_iq4_xs(BLOCK block, uint index) {
    uint group = index >> 1u;
    uint top = (LOAD_U16(block, 2u) >> (2u * group)) & 3u;
    uint low = (LOAD_U32(block, 4u) >> (4u * group)) & 15u;
    piece p = piece_scaled(LOAD_HALF(block, 0u), TO_INT(low | (top << 4u)) - 32);
    uint start = 8u + 16u * group;
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = iq4_values(load_fields(block, start + 4u * i, 4u * (index & 1u), 15u));
    return p;
}

/* 0: exponent e   1: 16 × [w(i+16):4 w(i):4]                               unit = 2^(e - 128) */
UNPACKER piece unpack_mxfp4(BLOCK block, uint index) {
    uint exponent = LOAD_U8(block, 0u);
    uint unit = exponent < 2u ? 0x00200000u << exponent : (exponent - 1u) << 23u;
    piece p = piece_scaled(FLOAT_FROM_BITS(unit), 1);
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = fp4_values(load_fields(block, 1u + 4u * i, 4u * index, 15u));
    return p;
}

/* 0: four unsigned E4M3 scales   4: four runs of 8 × [w(i+8):4 w(i):4]        unit = scale / 2
 * As in llama.cpp, a scale of 0x7f is zero, and 0xff is 480. */
UNPACKER piece unpack_nvfp4(BLOCK block, uint index) {
    uint bits = LOAD_U8(block, index);
    float scale = bits == 127u ? 0.0f : (bits == 255u ? 480.0f : unpack_f8_e4m3(bits & 127u));
    piece p = piece_scaled(0.5f * scale, 1);
    uint start = 4u + 8u * index;
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = fp4_values(load_fields(block, start + 4u * (i & 1u), 2u * (i & 2u), 15u));
    return p;
}

#endif
