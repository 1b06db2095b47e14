/* Tiles of the types with no format of their own: 16 rows of the file's blocks, decoded through the
 * shared unpackers to the same words as in tiles.h. */
#ifndef INGOT_KERNELS_CUDA_FILE_TILE_H
#define INGOT_KERNELS_CUDA_FILE_TILE_H

#include <cuda_fp8.h>

#include "tiles.h"

struct slab_words {
    uint at[SLAB_WORDS];
};

/* Only types without minimums have negative values. */
FUNCTION void scale_piece(const piece &p, bool has_minimums, float factor, uint *every_other) {
    const half2 scale = __float2half2_rn(p.unit * p.scale * factor);
    const half2 offset = has_minimums ? __float2half2_rn(p.min_unit * factor * p.min * -SUBNORMAL)
                                      : __hmul2(scale, __float2half2_rn(-128 * SUBNORMAL));
    EACH (pair, 8) {
        const uint bytes = p.values[pair / 2] ^ (has_minimums ? 0 : EACH_BYTE(128));
        const uint codes = __byte_perm(bytes, 0, pair % 2 ? 0x4342 : 0x4140);
        every_other[2 * pair] = as_bits(__hfma2(as_halves(codes), scale, offset));
    }
}

#define HAS_FORMAT(name, id, slabs, bytes) type == id ||
__device__ constexpr bool has_format(uint type) { return TILE_FORMATS(HAS_FORMAT) false; }

#define DECODE_TYPE(upper, lower, id, weights, bytes, has_minimums, is_paired)                     \
    case id:                                                                                       \
        if constexpr (!has_format(id))                                                             \
            EACH (row, 2) {                                                                        \
                const uint pieces = weights / PIECE_WEIGHTS;                                       \
                const uint block = (first + 8 * row) * (BLOCK_COLUMNS / weights) + index / pieces; \
                scale_piece(unpack_##lower(tile + block * bytes, index % pieces), has_minimums,    \
                            factor, words.at + row);                                               \
            }                                                                                      \
        break;

/* Out of line, or every product would hold a copy of every unpacker. */
static __device__ __noinline__ slab_words decode_file_slab(const byte *tile, uint type, uint slab,
                                                           float factor) {
#if IS_HOPPER
    __builtin_assume(__isShared(tile));
#endif
    /* From this the compiler knows which blocks it can read in whole words. */
    tile = (const byte *)__builtin_assume_aligned(tile, 16);
    const uint first = lane_index() / 4, index = 4 * slab + lane_index() % 4;
    slab_words words = {};
    switch (type) {
        BLOCK_TYPES(DECODE_TYPE)
    case KERNEL_F8_E4M3:
        EACH (i, SLAB_WORDS) {
            const uint pair = (first + i % 2 * 8) * BLOCK_COLUMNS / 2 + 8 * index + i / 2;
            words.at[i] =
                as_bits(__nv_cvt_fp8x2_to_halfraw2(element<unsigned short>(tile, pair), __NV_E4M3));
        }
    }
    return words;
}

struct file_tile {
    static constexpr uint SLABS = BLOCK_SLABS;
    static constexpr bool IS_INLINE = false;
    const byte *tile;
    const tiled_matrix &matrix;

    METHOD file_tile(const byte *from, const tiled_matrix &whole) : tile(from), matrix(whole) {}

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        const slab_words words = decode_file_slab(tile, matrix.format, slab, matrix.factor);
        /* Given a call's results as they are, ptxas makes all of a kernel's products wait in turn.
         * It cannot tell that this is zero. */
        const uint zero = matrix.format >> 16;
        EACH (i, SLAB_WORDS) weights[i] = words.at[i] ^ zero;
    }
};

#endif
