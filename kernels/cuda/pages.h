/* Pages of the cache, brought into panels of F16. */
#ifndef INGOT_KERNELS_CUDA_PAGES_H
#define INGOT_KERNELS_CUDA_PAGES_H

#include "tensor.h"

enum { PAGE_PANEL_BYTES = KERNEL_PAGE_TOKENS * SLAB_ROW_BYTES, FETCHERS_BARRIER = 1 };

/* One slab of a row: two blocks of Q8_0 or Q4_0, as unpack_plain.h describes them. */
template <bool IS_Q8_0>
struct block_pair {
    static constexpr uint BLOCK_BYTES = IS_Q8_0 ? 34 : 18, WORDS = BLOCK_BYTES / 2;
    uint words[WORDS];

    /* Blocks from `count` on become zeros. */
    METHOD void load(const byte *from, uint count, bool is_aligned) {
        if (is_aligned) {
            EACH (i, WORDS) words[i] = count ? ((const uint *)from)[i] : 0;
            return;
        }
        const auto two_bytes = [&](uint i) -> uint {
            return i / WORDS < count ? ((const unsigned short *)from)[i] : 0;
        };
        EACH (i, WORDS) words[i] = two_bytes(2 * i) | two_bytes(2 * i + 1) << 16;
    }

    /* Four values of a block, each plus 128. */
    METHOD uint codes(uint block, uint four) const {
        const uint at = block * BLOCK_BYTES + 2 + 4 * (IS_Q8_0 ? four : four % 4);
        const uint word =
            at % 4 ? __byte_perm(words[at / 4], words[at / 4 + 1], 0x5432) : words[at / 4];
        return IS_Q8_0 ? word ^ 0x80808080 : (word >> four / 4 * 4 & 0x0f0f0f0f) + 0x78787878;
    }

    METHOD void store(byte *panel, uint row) const {
        EACH (unit, 8) {
            const uint block = unit / 4;
            const half2 scale = block ? __high2half2(as_halves(words[WORDS / 2]))
                                      : __low2half2(as_halves(words[0]));
            uint pairs[4];
            EACH (i, 4)
                pairs[i] =
                    as_bits(__hmul2(signed_pair(codes(block, unit % 4 * 2 + i / 2), i % 2), scale));
            *(uint4 *)(panel + panel_offset(row, unit)) = {pairs[0], pairs[1], pairs[2], pairs[3]};
        }
    }
};

/* SLABS slabs of a head's keys or values in PAGES pages, from `first_column`, which the group's
 * first THREADS fetch. Columns past their width become zero, as do rows from `live` on, which may
 * hold NaN. */
template <uint SLABS, uint THREADS, bool IS_F16, uint PAGES>
struct page_panels {
    static constexpr uint ROWS = PAGES * KERNEL_PAGE_TOKENS, PANEL_BYTES = PAGES * PAGE_PANEL_BYTES;
    static constexpr uint PASSES = (SLABS * ROWS + THREADS - 1) / THREADS;
    static constexpr bool HOLDS_ALL_PASSES = PASSES <= 2;
    byte *start;
    const cached_rows &rows;
    uint first_column, live;

    METHOD bool is_f16() const { return IS_F16 || rows.type == KERNEL_F16; }

    METHOD void copy_halves(address head, uint first_row) const {
        const uint unit = threadIdx.x % 8, own_row = threadIdx.x / 8;
        const byte *from =
            (const byte *)head + rows.at + own_row * rows.row_bytes + 2 * first_column + 16 * unit;
        byte *to = start + panel_offset(first_row + own_row, unit);
        constexpr int AT_ONCE = SLABS <= 2 ? 4 : 1;
#pragma unroll AT_ONCE
        for (uint down = 0; down < KERNEL_PAGE_TOKENS; down += THREADS / 8) {
            EACH (slab, SLABS) {
                const uint column = first_column + slab * SLAB_COLUMNS + 8 * unit;
                copy_soon(to + slab * PANEL_BYTES + down * SLAB_ROW_BYTES,
                          from + down * rows.row_bytes + slab * SLAB_ROW_BYTES,
                          first_row + own_row + down < live && column < rows.width);
            }
        }
    }

    METHOD void copy_blocks(address head, uint first_row) const {
        const uint bytes =
            least(live - least(first_row, live), KERNEL_PAGE_TOKENS) * rows.row_bytes;
#pragma unroll 1
        for (uint at = 16 * threadIdx.x; at < bytes; at += 16 * THREADS)
            copy_soon(start + first_row * rows.row_bytes + at, (const byte *)head + rows.at + at,
                      true);
    }

    /* `blocks` are those of this thread's row. Inline, this would take registers from the loop over
     * F16 pages. */
    template <bool IS_Q8_0>
    static __device__ __noinline__ void decode(byte *start, const byte *blocks, cached_rows rows,
                                               uint first_column, uint live) {
        __builtin_assume(__isShared(start));
        constexpr uint HELD = HOLDS_ALL_PASSES ? PASSES : 1, STEP = THREADS / ROWS;
        const uint row = threadIdx.x % ROWS, count = row < live ? divide_up(rows.width, 32) : 0;
#pragma unroll 1
        for (uint pass = 0; pass < PASSES; pass += HELD) {
            const uint first_slab = pass * STEP + threadIdx.x / ROWS;
            block_pair<IS_Q8_0> pairs[HELD];
            EACH (i, HELD) {
                const uint block = first_column / 32 + 2 * (first_slab + i * STEP);
                pairs[i].load(blocks + block * pairs->BLOCK_BYTES, count - least(block, count),
                              rows.row_bytes % 4 == 0);
            }
            if (HOLDS_ALL_PASSES && __isShared(blocks)) meet(FETCHERS_BARRIER, THREADS);
            EACH (i, HELD) {
                const uint slab = first_slab + i * STEP;
                if (slab < SLABS) pairs[i].store(start + slab * PANEL_BYTES, row);
            }
        }
    }

    METHOD void decode(const byte *blocks) const {
        rows.type == KERNEL_Q8_0 ? decode<true>(start, blocks, rows, first_column, live)
                                 : decode<false>(start, blocks, rows, first_column, live);
    }

    /* F16 comes as by copy_soon, and blocks at once. */
    METHOD void fetch(const address (&heads)[PAGES]) const {
        if (is_f16()) {
            EACH (i, PAGES) copy_halves(heads[i], i * KERNEL_PAGE_TOKENS);
            return;
        }
        const address head = threadIdx.x % ROWS < KERNEL_PAGE_TOKENS ? heads[0] : heads[PAGES - 1];
        decode((const byte *)head + rows.at + threadIdx.x % KERNEL_PAGE_TOKENS * rows.row_bytes);
    }

    METHOD bool decodes_in_place() const {
        return !is_f16() && HOLDS_ALL_PASSES && rows.row_bytes <= SLABS * SLAB_ROW_BYTES;
    }

    /* Where blocks fit in their own panels, this copies them there, for `finish` to decode. */
    METHOD void fetch_to_finish(const address (&heads)[PAGES]) const {
        if (!decodes_in_place()) return fetch(heads);
        EACH (i, PAGES) copy_blocks(heads[i], i * KERNEL_PAGE_TOKENS);
    }

    /* All THREADS call this once all their copies have come. Returns whether it wrote. */
    METHOD bool finish() const {
        if (decodes_in_place()) decode(start + threadIdx.x % ROWS * rows.row_bytes);
        return decodes_in_place();
    }
};

/* sums += weights · the first rows of the panels from `values` */
template <class Product, uint SLABS, int WORDS>
FUNCTION void add_values(float *sums, const uint (&weights)[WORDS], uint values, uint panel_bytes) {
    EACH (step, WORDS / 4) {
        EACH (slab, SLABS) {
            Product::by_columns(sums + slab * SLAB_COLUMNS / 2, weights + 4 * step,
                                values + slab * panel_bytes + step * STEP_COLUMNS * SLAB_ROW_BYTES);
        }
    }
}

#endif
