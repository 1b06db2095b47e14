/* Types that store 4 or 8 weights as one point of a fixed grid. All have blocks of 256, and a
 * stored scale s that stands for 2s + 1. */
#ifndef INGOT_KERNELS_UNPACK_GRID_H
#define INGOT_KERNELS_UNPACK_GRID_H

#include "grids_iq1.h"
#include "grids_iq2.h"
#include "grids_iq3.h"
#include "piece.h"

UNPACKER int odd_scale(uint stored) { return TO_INT(2u * stored + 1u); }

/* Negates byte i where bit i of `signs` is set. No byte is zero, so no carry leaves it. */
UNPACKER uint with_signs(uint sizes, uint signs) {
    uint ones = bits_to_bytes(signs);
    return (sizes ^ (ones * 255u)) + ones;
}

/* Seven signs, and an eighth that makes the count of negatives even. */
UNPACKER uint even_signs(uint bits) {
    uint seven = bits & 127u;
    return seven | (((0x6996u >> ((seven ^ (seven >> 4u)) & 15u)) & 1u) << 7u);
}

/* The first (`part` 0) or last four weights of an IQ2 point. Levels 0, 1, 2 are 8, 25, 43. */
UNPACKER uint iq2_values(uint point, uint signs, uint part) {
    uint levels = (point >> (4u * part)) & EACH_BYTE(3u);
    uint sizes = levels * 17u + ((levels >> 1u) & EACH_BYTE(1u)) + EACH_BYTE(8u);
    return with_signs(sizes, signs >> (4u * part));
}

/* The same for IQ1. Levels are -8, 0, 8, and all move by +1, or by -1 if `down` is 1. */
UNPACKER uint iq1_values(uint point, uint down, uint part) {
    return bytes_minus(((point >> (4u * part)) & EACH_BYTE(3u)) << 3u, 7u + 2u * down);
}

/* 0: F16 8 × unit   2: for each 32 weights, 4 points of a byte, then [s:4 4 × signs:7] */
UNPACKER piece unpack_iq2_xxs(BLOCK block, uint index) {
    uint start = 2u + 8u * (index >> 1u);
    uint points = LOAD_U16(block, start + 2u * (index & 1u));
    uint rest = LOAD_U32(block, start + 4u);
    piece p = piece_scaled(0.125f * LOAD_HALF(block, 0u), odd_scale(rest >> 28u));
    for (uint i = 0u; i < 4u; i++) {
        uint point = LOOKUP(grid_iq2_xxs, (points >> (4u * (i & 2u))) & 255u);
        uint signs = even_signs(rest >> (14u * (index & 1u) + 7u * (i >> 1u)));
        p.values[i] = iq2_values(point, signs, i & 1u);
    }
    return p;
}

/* Scale n of those at `offset`, stored as [s(2i+1):4 s(2i):4]. */
UNPACKER int load_odd_scale(BLOCK block, uint offset, uint n) {
    return odd_scale((LOAD_U8(block, offset + (n >> 1u)) >> (4u * (n & 1u))) & 15u);
}

/* 0: F16 8 × unit   2: 32 × [signs:7 point:9]   66: 16 scales of 4 bits */
UNPACKER piece unpack_iq2_xs(BLOCK block, uint index) {
    piece p = piece_scaled(0.125f * LOAD_HALF(block, 0u), load_odd_scale(block, 66u, index));
    uint pair = LOAD_U32(block, 2u + 4u * index);
    for (uint i = 0u; i < 4u; i++) {
        uint code = pair >> (8u * (i & 2u));
        p.values[i] = iq2_values(LOOKUP(grid_iq2_xs, code & 511u), even_signs(code >> 9u), i & 1u);
    }
    return p;
}

/*  0: F16 8 × unit   2: low bytes of 32 points   34: 256 signs
 * 66: the points' top 2 bits   74: 16 scales of 4 bits */
UNPACKER piece unpack_iq2_s(BLOCK block, uint index) {
    piece p = piece_scaled(0.125f * LOAD_HALF(block, 0u), load_odd_scale(block, 74u, index));
    uint low = LOAD_U16(block, 2u + 2u * index);
    uint signs = LOAD_U16(block, 34u + 2u * index);
    uint top = LOAD_U8(block, 66u + (index >> 1u)) >> (4u * (index & 1u));
    for (uint i = 0u; i < 4u; i++) {
        uint shift = 4u * (i & 2u);
        uint code = ((low >> shift) & 255u) | (((top >> (i & 2u)) & 3u) << 8u);
        p.values[i] = iq2_values(LOOKUP(grid_iq2_s, code), signs >> shift, i & 1u);
    }
    return p;
}

/* 0: F16 4 × unit   2: 64 points of a byte   66: for each 32 weights, [s:4 4 × signs:7] */
UNPACKER piece unpack_iq3_xxs(BLOCK block, uint index) {
    uint points = LOAD_U32(block, 2u + 4u * index);
    uint rest = LOAD_U32(block, 66u + 4u * (index >> 1u));
    piece p = piece_scaled(0.25f * LOAD_HALF(block, 0u), odd_scale(rest >> 28u));
    for (uint i = 0u; i < 4u; i++) {
        uint signs = even_signs(rest >> (14u * (index & 1u) + 7u * (i >> 1u)));
        uint sizes = LOOKUP(grid_iq3_xxs, (points >> (8u * i)) & 255u);
        p.values[i] = with_signs(sizes, signs >> (4u * (i & 1u)));
    }
    return p;
}

/* 0: F16 unit   2: low bytes of 64 points   66: their top bits   74: 256 signs
 * 106: 8 scales of 4 bits */
UNPACKER piece unpack_iq3_s(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), load_odd_scale(block, 106u, index >> 1u));
    uint low = LOAD_U32(block, 2u + 4u * index);
    uint top = LOAD_U8(block, 66u + (index >> 1u)) >> (4u * (index & 1u));
    uint signs = LOAD_U16(block, 74u + 2u * index);
    for (uint i = 0u; i < 4u; i++) {
        uint code = ((low >> (8u * i)) & 255u) | (((top >> i) & 1u) << 8u);
        p.values[i] = with_signs(LOOKUP(grid_iq3_s, code), signs >> (4u * i));
    }
    return p;
}

/*  0: F16 8 × unit   2: low bytes of 32 points
 * 34: for each 32 weights, [down:1 s:3 4 × top of point:3] */
UNPACKER piece unpack_iq1_s(BLOCK block, uint index) {
    uint low = LOAD_U16(block, 2u + 2u * index);
    uint rest = LOAD_U16(block, 34u + (index & 14u));
    piece p = piece_scaled(0.125f * LOAD_HALF(block, 0u), odd_scale((rest >> 12u) & 7u));
    for (uint i = 0u; i < 4u; i++) {
        uint top = (rest >> (6u * (index & 1u) + 3u * (i >> 1u))) & 7u;
        uint code = ((low >> (4u * (i & 2u))) & 255u) | (top << 8u);
        p.values[i] = iq1_values(LOOKUP(grid_iq1, code), rest >> 15u, i & 1u);
    }
    return p;
}

/*  0: low bytes of 32 points   32: 32 × [down:1 top of point:3]
 * 48: 4 × [a nibble of the F16 8 × unit, lowest first:4  4 × s:3] */
UNPACKER piece unpack_iq1_m(BLOCK block, uint index) {
    uint first = LOAD_U32(block, 48u), second = LOAD_U32(block, 52u);
    uint unit = ((first >> 12u) & 0x000fu) | ((first >> 24u) & 0x00f0u) |
                ((second >> 4u) & 0x0f00u) | ((second >> 16u) & 0xf000u);
    uint scale = (index < 8u ? first : second) >> (4u * (index & 4u) + 3u * (index & 3u));
    piece p = piece_scaled(0.125f * HALF_FROM_BITS(unit), odd_scale(scale & 7u));
    uint low = LOAD_U16(block, 2u * index);
    uint tops = LOAD_U8(block, 32u + index);
    for (uint i = 0u; i < 4u; i++) {
        uint top = tops >> (2u * (i & 2u));
        uint code = ((low >> (4u * (i & 2u))) & 255u) | ((top & 7u) << 8u);
        p.values[i] = iq1_values(LOOKUP(grid_iq1, code), (top >> 3u) & 1u, i & 1u);
    }
    return p;
}

#endif
