/* The shared unpackers, with this device's quicker forms of their parts. */
#ifndef INGOT_KERNELS_CUDA_PIECES_H
#define INGOT_KERNELS_CUDA_PIECES_H

#include "tensor.h"

/* A byte shuffle chooses among eight, by the low three bits of each nibble. */
FUNCTION uint shuffle_table(uint codes, uint a, uint b, uint c, uint d) {
    const uint nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(a, b, nibbles), __byte_perm(c, d, nibbles),
                       mask_or(nibbles >> 1, 0x4444, 0x3210));
}
#define MAP_NIBBLES shuffle_table

/* From the one or two aligned words that hold it. Where that is known to be one, so is the load. */
FUNCTION uint load_any_word(const byte *bytes) {
    const uint past = (address)bytes % 4;
    const uint *words = (const uint *)(bytes - past);
    return __funnelshift_r(words[0], words[past != 0], 8 * past);
}
#undef LOAD_U32
#define LOAD_U32(block, offset) load_any_word((block) + (offset))

#include "../gpu/weights.h"

#define SUBNORMAL 0x1p-24f
#define BOTH_HALVES(bits) ((bits)*0x00010001u)

template <class T>
FUNCTION T &element(const byte *array, uint index) {
    return ((T *)array)[index];
}

#endif
