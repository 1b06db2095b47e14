/* Reading a row of any type as floats, a piece at a time. */
#ifndef INGOT_KERNELS_GPU_WEIGHTS_H
#define INGOT_KERNELS_GPU_WEIGHTS_H

#include "../quant/unpack.h"
#include "common.h"

STRUCT(float_piece) { float at[PIECE_WEIGHTS]; };

/* Bytes in an element of a type that has no blocks; else 0. */
FUNCTION uint element_bytes(uint type) {
    if (type == KERNEL_F16 || type == KERNEL_BF16) return 2u;
    return type == KERNEL_F32 ? 4u : (type == KERNEL_F8_E4M3 ? 1u : 0u);
}

/* From the low bits of a word. */
FUNCTION float element_value(uint type, uint bits) {
    if (type == KERNEL_F16) return HALF_FROM_BITS(bits);
    if (type == KERNEL_F8_E4M3) return unpack_f8_e4m3(bits & 255u);
    return FLOAT_FROM_BITS(type == KERNEL_BF16 ? bits << 16u : bits);
}

/* Columns past the row's end are zero. */
FUNCTION float_piece load_elements(uint type, address row, uint index, uint columns) {
    uint size = element_bytes(type), first = index * PIECE_WEIGHTS;
    float_piece result;
    if (first + PIECE_WEIGHTS <= columns && TO_UINT(row) % 16u == 0u) {
        uint4 words[4];
        EACH (i, 4u) {
            if (i < size) words[i] = LOAD_UINT4(row, index * size + i);
        }
        EACH (i, PIECE_WEIGHTS) {
            uint word = word_of_four(words[i * size / 16u], i * size / 4u % 4u);
            result.at[i] = element_value(type, word >> (i * size % 4u * 8u));
        }
        return result;
    }
    EACH (i, PIECE_WEIGHTS) {
        uint column = first + i, bits = 0u;
        if (column < columns && size == 4u) bits = LOAD_UINT(row, column);
        if (column < columns && size == 2u) bits = LOAD_U16(BLOCK_AT(row), 2u * column);
        if (column < columns && size == 1u) bits = LOAD_U8(BLOCK_AT(row), column);
        result.at[i] = element_value(type, bits);
    }
    return result;
}

#define UNPACK_IF_TYPE(upper, lower, id, weights, bytes, has_minimums, is_paired) \
    if (type == TO_UINT(id)) {                                                    \
        uint pieces = TO_UINT(weights) / PIECE_WEIGHTS;                           \
        address block = row + TO_ADDRESS(index / pieces * TO_UINT(bytes));        \
        return unpack_##lower(BLOCK_AT(block), index % pieces);                   \
    }

FUNCTION piece load_piece(uint type, address row, uint index) {
    BLOCK_TYPES(UNPACK_IF_TYPE)
    return piece_scaled(0.0f, 0);
}

FUNCTION float_piece load_weights(uint type, address row, uint index, uint columns) {
    if (element_bytes(type) != 0u) return load_elements(type, row, index, columns);
    piece p = load_piece(type, row, index);
    float scale = p.unit * TO_FLOAT(p.scale), offset = -p.min_unit * TO_FLOAT(p.min);
    float_piece result;
    EACH (i, PIECE_WEIGHTS)
        result.at[i] = FMA(scale, signed_byte(p.values[i / 4u], i % 4u), offset);
    return result;
}

#endif
