/* Pages of the cache, brought into panels of F16. */
#ifndef INGOT_KERNELS_CUDA_PAGES_H
#define INGOT_KERNELS_CUDA_PAGES_H

#include "tensor.h"

#include "../gpu/weights.h"

enum { PAGE_PANEL_BYTES = KERNEL_PAGE_TOKENS * SLAB_ROW_BYTES };

/* Every thread reads some live piece, so that no branch keeps its loads apart. Inline, this would
 * take registers from the loop over F16 pages. */
template <uint SLABS, uint THREADS, bool IS_Q8_0>
static __device__ __noinline__ void decode_rows(byte *panels, address start, cached_rows rows,
                                                uint first_column, uint live) {
    __builtin_assume(__isShared(panels));
    constexpr int AT_ONCE = THREADS == FEW_THREADS && SLABS <= 4 ? 4 : 1;
#pragma unroll AT_ONCE
    for (uint pass = 0; pass < 4 * SLABS * KERNEL_PAGE_TOKENS / THREADS; pass++) {
        const uint i = pass * THREADS + threadIdx.x, row = i / (4 * SLABS), local = i % (4 * SLABS);
        const uint index = first_column / PIECE_WEIGHTS + local;
        const bool is_live = row < live && index * PIECE_WEIGHTS < rows.width;
        const uint offset = is_live ? row * rows.row_bytes + index / 2 * (IS_Q8_0 ? 34 : 18) : 0;
        /* The mask tells the compiler that blocks are even. */
        BLOCK block = BLOCK_AT((start + offset) & ~1ull);
        const piece p = IS_Q8_0 ? unpack_q8_0(block, index % 2) : unpack_q4_0(block, index % 2);
        const half2 unit = __float2half2_rn(is_live ? p.unit : 0);
        uint pairs[8];
        EACH (j, 8)
            pairs[j] = as_bits(__hmul2(signed_pair(p.values[j / 2] ^ EACH_BYTE(128), j % 2), unit));
        byte *panel = panels + local / 4 * PAGE_PANEL_BYTES;
        EACH (j, 2) {
            *(uint4 *)(panel + panel_offset(row, local % 4 * 2 + j)) = {
                pairs[4 * j], pairs[4 * j + 1], pairs[4 * j + 2], pairs[4 * j + 3]};
        }
    }
}

/* SLABS slabs of a head's keys or values, from `first_column`. Columns past their width become
 * zero, as do rows from `live` on, which may hold NaN. */
template <uint SLABS, uint THREADS, bool IS_F16>
FUNCTION void fetch_rows(byte *panels, address head, const cached_rows &rows, uint first_column,
                         uint live) {
    if (IS_F16 || rows.type == KERNEL_F16) {
        const uint unit = threadIdx.x % 8, first_row = threadIdx.x / 8;
        const byte *from = (const byte *)head + rows.at + first_row * rows.row_bytes +
                           2 * first_column + 16 * unit;
        byte *to = panels + panel_offset(first_row, unit);
        EACH (pass, 8 * KERNEL_PAGE_TOKENS / THREADS) {
            const uint down = pass * THREADS / 8;
            EACH (slab, SLABS) {
                const uint column = first_column + slab * SLAB_COLUMNS + 8 * unit;
                copy_soon(to + slab * PAGE_PANEL_BYTES + down * SLAB_ROW_BYTES,
                          from + down * rows.row_bytes + slab * SLAB_ROW_BYTES,
                          first_row + down < live && column < rows.width);
            }
        }
        return;
    }
    rows.type == KERNEL_Q8_0
        ? decode_rows<SLABS, THREADS, true>(panels, head + rows.at, rows, first_column, live)
        : decode_rows<SLABS, THREADS, false>(panels, head + rows.at, rows, first_column, live);
}

/* Blocks are decoded as they are read, which is quicker from the L2 cache. */
template <uint THREADS>
FUNCTION void prefetch_head(address head, uint bytes) {
#pragma unroll 1
    for (uint at = 128 * threadIdx.x; at < bytes; at += 128 * THREADS) prefetch_line(head + at);
}

#endif
