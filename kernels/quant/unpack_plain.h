/* Types with evenly spaced values and one F16 scale for the block. */
#ifndef INGOT_KERNELS_UNPACK_PLAIN_H
#define INGOT_KERNELS_UNPACK_PLAIN_H

#include "piece.h"

/* 0: F16 unit   2: 16 × [w(i+16):4 w(i):4]                                   value = code - 8 */
UNPACKER piece unpack_q4_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = bytes_minus(load_fields(block, 2u + 4u * i, 4u * index, 15u), 8u);
    return p;
}

/* 0: F16 unit   2: F16 offset, which is added   4: 16 × [w(i+16):4 w(i):4] */
UNPACKER piece unpack_q4_1(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    p.min_unit = LOAD_HALF(block, 2u);
    p.min = -1;
    for (uint i = 0u; i < 4u; i++) p.values[i] = load_fields(block, 4u + 4u * i, 4u * index, 15u);
    return p;
}

/* Word i of a piece, from 32 top bits at `offset` and the 16 bytes of low nibbles after them. */
UNPACKER uint load_five_bit_codes(BLOCK block, uint offset, uint index, uint i) {
    uint top = bits_to_bytes(LOAD_U16(block, offset + 2u * index) >> (4u * i));
    return load_fields(block, offset + 4u + 4u * i, 4u * index, 15u) | (top << 4u);
}

/* 0: F16 unit   2: bit i is the top of w(i)   6: 16 × [w(i+16):4 w(i):4]     value = code - 16 */
UNPACKER piece unpack_q5_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = bytes_minus(load_five_bit_codes(block, 2u, index, i), 16u);
    return p;
}

/* 0: F16 unit   2: F16 offset   4: bit i is the top of w(i)   8: 16 × [w(i+16):4 w(i):4] */
UNPACKER piece unpack_q5_1(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    p.min_unit = LOAD_HALF(block, 2u);
    p.min = -1;
    for (uint i = 0u; i < 4u; i++) p.values[i] = load_five_bit_codes(block, 4u, index, i);
    return p;
}

/* 0: F16 unit   2: 32 signed bytes */
UNPACKER piece unpack_q8_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    for (uint i = 0u; i < 4u; i++) p.values[i] = LOAD_U32(block, 2u + 16u * index + 4u * i);
    return p;
}

/* 0: F16 unit   2: 128 bits, where bit i is w(i)                         value = 2 × code - 1 */
UNPACKER piece unpack_q1_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    uint bits = LOAD_U16(block, 2u + 2u * index);
    for (uint i = 0u; i < 4u; i++) p.values[i] = ~(bits_to_bytes(bits >> (4u * i)) * 254u);
    return p;
}

/* 0: F16 unit   2: 16 × [w(4i+3):2 w(4i+2):2 w(4i+1):2 w(4i):2]              value = code - 1 */
UNPACKER piece unpack_q2_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 0u), 1);
    uint codes = LOAD_U32(block, 2u + 4u * index);
    for (uint i = 0u; i < 4u; i++) {
        uint spread = (codes >> (8u * i)) & 255u;
        spread |= spread << 12u;
        p.values[i] = bytes_minus((spread | (spread << 6u)) & EACH_BYTE(3u), 1u);
    }
    return p;
}

/* Word i of a piece from two runs of 32 × [w(i+96):2 w(i+64):2 w(i+32):2 w(i):2]. */
UNPACKER uint load_two_bit_codes(BLOCK block, uint offset, uint index, uint i) {
    uint start = offset + 32u * (index >> 3u) + 16u * (index & 1u);
    return load_fields(block, start + 4u * i, index & 6u, 3u);
}

/* 0: two runs of 32 × [w(i+96):2 w(i+64):2 w(i+32):2 w(i):2]   64: F16 unit   value = code - 1 */
UNPACKER piece unpack_tq2_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 64u), 1);
    for (uint i = 0u; i < 4u; i++)
        p.values[i] = bytes_minus(load_two_bit_codes(block, 0u, index, i), 1u);
    return p;
}

/* Reads each byte as a fraction of 256, and gives its base-3 digit `place` after the point. */
UNPACKER uint ternary_digits(uint bytes, uint place) {
    uint power = place == 4u ? 81u : (0x1b090301u >> (8u * (place & 3u))) & 255u;
    uint even = (((bytes & 0x00ff00ffu) * power) & 0x00ff00ffu) * 3u;
    uint odd = ((((bytes >> 8u) & 0x00ff00ffu) * power) & 0x00ff00ffu) * 3u;
    return ((even >> 8u) & 0x00030003u) | (odd & 0x03000300u);
}

/*  0: 32 bytes, where digit n of byte i is w(32n + i)
 * 32: 16 bytes, where it is w(160 + 16n + i)
 * 48:  4 bytes, where it is w(240 + 4n + i)       52: F16 unit              value = digit - 1 */
UNPACKER piece unpack_tq1_0(BLOCK block, uint index) {
    piece p = piece_scaled(LOAD_HALF(block, 52u), 1);
    for (uint i = 0u; i < 4u; i++) {
        uint offset = index == 15u ? 48u : (index < 10u ? 16u * (index & 1u) : 32u) + 4u * i;
        uint place = index == 15u ? i : (index < 10u ? index >> 1u : index - 10u);
        p.values[i] = bytes_minus(ternary_digits(LOAD_U32(block, offset), place), 1u);
    }
    return p;
}

#endif
