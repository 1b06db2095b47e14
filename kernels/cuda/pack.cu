/* Turning a matrix in the file's layout into tiles. */
#include "tiles.h"

/* Out of line: each holds every type, and packing is quick beside the copy from the host. */
static __device__ __noinline__ piece any_piece(uint type, address row, uint index) {
    return load_piece(type, row, index);
}

static __device__ __noinline__ float_piece any_elements(uint type, address row, uint index,
                                                        uint columns) {
    return load_elements(type, row, index, columns);
}

/* Leaves the bits of the greatest finite bound in the first word of the tiles, which starts at
 * zero. */
KERNEL(256, 4) bound_weights(ARGUMENTS(pack_arguments) a) {
    AWAIT_INPUTS();
    float bound = 0;
    const auto include = [&](float x) { bound = isfinite(x) ? fmaxf(bound, fabsf(x)) : bound; };
    const uint warps = blockDim.x / WARP_THREADS;
    for (uint row = blockIdx.x * warps + warp_index(); row < a.rows * a.count;
         row += gridDim.x * warps) {
        const address start = bytes_on(a.source, row, a.row_bytes);
        for (uint i = lane_index(); i * PIECE_WEIGHTS < a.columns; i += WARP_THREADS) {
            if (element_bytes(a.type)) {
                const float_piece weights = any_elements(a.type, start, i, a.columns);
                EACH (j, PIECE_WEIGHTS) include(weights.at[j]);
            } else {
                include(piece_bound(a.type, any_piece(a.type, start, i)));
            }
        }
    }
    for (uint mask = 1; mask < WARP_THREADS; mask *= 2) include(__shfl_xor_sync(~0u, bound, mask));
    if (!lane_index()) atomicMax(GLOBAL(uint, a.tiles), __float_as_uint(bound));
}

/* A lane's pieces of one tile, which are zero outside the matrix. */
struct tile_source {
    const pack_arguments &a;
    address matrix;
    uint first_row, first_slab;

    METHOD uint row_of(uint half) const { return first_row + lane_index() / 4 + 8 * half; }
    METHOD uint index_of(uint slab) const { return 4 * (first_slab + slab) + lane_index() % 4; }

    METHOD piece codes(uint slab, uint half) const {
        if (row_of(half) >= a.rows || index_of(slab) * PIECE_WEIGHTS >= a.columns) return {};
        return any_piece(a.type, bytes_on(matrix, row_of(half), a.row_bytes), index_of(slab));
    }

    METHOD float_piece floats(uint slab, uint half) const {
        if (row_of(half) >= a.rows) return {};
        return any_elements(a.type, bytes_on(matrix, row_of(half), a.row_bytes), index_of(slab),
                            a.columns);
    }
};

#define PACK_FORMAT(name, id, slabs, bytes)                                          \
    case id:                                                                         \
        for (uint i = 0; i < BLOCK_SLABS / slabs; i++, source.first_slab += slabs) { \
            name##_tile::pack(to + i * bytes, source, a.factor);                     \
        }                                                                            \
        break;

/* A warp for each block. */
KERNEL(128, 4) pack_weights(ARGUMENTS(pack_arguments) a) {
    AWAIT_INPUTS();
    const uint block = blockIdx.x * (blockDim.x / WARP_THREADS) + warp_index();
    const uint across = divide_up(a.columns, BLOCK_COLUMNS), down = divide_up(a.rows, WARP_ROWS);
    const uint matrix = block / across / down;
    if (matrix >= a.count) return;
    tile_source source = {a, bytes_on(a.source, matrix * a.rows, a.row_bytes),
                          block / across % down * WARP_ROWS, block % across * BLOCK_SLABS};
    byte *to = GLOBAL(byte, bytes_on(a.tiles, block, a.block_bytes));
    switch (a.format) { TILE_FORMATS(PACK_FORMAT) }
}
