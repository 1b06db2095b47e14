/* Pages of the cache, brought into panels of F16. */
#ifndef INGOT_KERNELS_CUDA_PAGES_H
#define INGOT_KERNELS_CUDA_PAGES_H

#include "tensor.h"

enum { PAGE_PANEL_BYTES = KERNEL_PAGE_TOKENS * SLAB_ROW_BYTES, FETCHERS_BARRIER = 1 };

FUNCTION bool has_blocks(const flash_arguments &a) {
    return a.keys.type != KERNEL_F16 || a.values.type != KERNEL_F16;
}

/* One slab of a row: two blocks of Q8_0 or Q4_0, as unpack_plain.h describes them. */
template <bool IS_Q8_0>
struct block_pair {
    static constexpr uint BLOCK_BYTES = IS_Q8_0 ? 34 : 18, WORDS = BLOCK_BYTES / 2;
    uint words[WORDS], count;

    /* Blocks from `blocks` on become zeros. They are read only where that IS_HARMLESS. */
    template <bool IS_HARMLESS>
    METHOD void load(const byte *from, uint blocks, bool is_aligned) {
        count = blocks;
        if (is_aligned) {
            EACH (i, WORDS) words[i] = IS_HARMLESS || count ? ((const uint *)from)[i] : 0;
            return;
        }
        const auto two_bytes = [&](uint i) -> uint {
            return IS_HARMLESS || i / WORDS < count ? ((const unsigned short *)from)[i] : 0;
        };
        EACH (i, WORDS) words[i] = two_bytes(2 * i) | two_bytes(2 * i + 1) << 16;
    }

    /* Codes 2i and 2i + 1 of a block. A nibble among the bits of 1024 or 64 adds itself to that. */
    METHOD half2 codes(uint block, uint i) const {
        const uint at = block * WORDS + 1 + (IS_Q8_0 ? i : i % 8);
        if (IS_Q8_0) return signed_pair(words[at / 2] ^ 0x80808080, at % 2);
        const uint bytes = __byte_perm(words[at / 2], 0, at % 2 ? 0x4342 : 0x4140);
        return __hsub2(as_halves(mask_or(bytes, i / 8 ? 0x00f000f0 : 0x000f000f,
                                         i / 8 ? 0x54005400 : 0x64006400)),
                       __float2half2_rn((i / 8 ? 64 : 1024) + 8));
    }

    METHOD void store(byte *panel, uint row) const {
        EACH (unit, 8) {
            const uint block = unit / 4;
            const half2 word = as_halves(block < count ? words[block * WORDS / 2] : 0);
            const half2 scale = block ? __high2half2(word) : __low2half2(word);
            uint pairs[4];
            EACH (i, 4) pairs[i] = as_bits(__hmul2(codes(block, unit % 4 * 4 + i), scale));
            *(uint4 *)(panel + panel_offset(row, unit)) = {pairs[0], pairs[1], pairs[2], pairs[3]};
        }
    }
};

/* SLABS slabs of ROWS of a head's keys or values, from `first_column`, which a warp or the group's
 * first THREADS fetch. The rows are whole pages, or part of one from `first_row`. Columns past
 * their width become zero, as do rows from `live` on, which may hold NaN. From `start`, there are
 * ROW_ROOM bytes for each row. */
template <uint SLABS, uint THREADS, uint ROWS, uint ROW_ROOM = SLABS *SLAB_ROW_BYTES>
struct page_panels {
    static constexpr uint PAGES = (ROWS + KERNEL_PAGE_TOKENS - 1) / KERNEL_PAGE_TOKENS;
    static constexpr uint PAGE_ROWS = ROWS / PAGES, PANEL_BYTES = ROWS * SLAB_ROW_BYTES;
    static constexpr uint PASSES = (SLABS * ROWS + THREADS - 1) / THREADS;
    static constexpr bool HOLDS_ALL_PASSES = PASSES <= 2;
    byte *start;
    const cached_rows &rows;
    uint first_column, live, first_row = 0;

    /* Read afresh, or else every address that follows from it is kept in a register. */
    static METHOD uint member() {
        uint thread;
        asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
        return thread % THREADS;
    }

    static METHOD void meet_fetchers() {
        THREADS == WARP_THREADS ? __syncwarp() : meet(FETCHERS_BARRIER, THREADS);
    }

    METHOD bool is_f16() const { return rows.type == KERNEL_F16; }

    METHOD const byte *row_in(address head, uint row) const {
        return (const byte *)head + (rows.at + (first_row + row) * rows.row_bytes);
    }

    METHOD byte *copied_row(uint row) const { return start + row * rows.row_bytes; }

    METHOD void copy_halves(address head, uint first) const {
        const uint unit = member() % 8, own_row = member() / 8;
        const byte *from = row_in(head, own_row) + 2 * first_column + 16 * unit;
        constexpr int AT_ONCE = SLABS <= 2 ? 4 : 1;
#pragma unroll AT_ONCE
        for (uint down = 0; down < PAGE_ROWS; down += THREADS / 8) {
            byte *to = start + panel_offset(own_row + down % 8, unit) +
                       (first + down / 8 * 8) * SLAB_ROW_BYTES;
            EACH (slab, SLABS) {
                const uint column = first_column + slab * SLAB_COLUMNS + 8 * unit;
                copy_soon(to + slab * PANEL_BYTES,
                          from + down * rows.row_bytes + slab * SLAB_ROW_BYTES,
                          first + own_row + down < live && column < rows.width);
            }
        }
    }

    METHOD void copy_blocks(address head, uint first) const {
        constexpr uint STEP = 16 * THREADS;
        const int bytes =
            least(live - least(first, live), PAGE_ROWS) * rows.row_bytes - 16 * member();
        const byte *from = row_in(head, 0) + 16 * member();
        byte *to = copied_row(first) + 16 * member();
        EACH (i, (PAGE_ROWS * ROW_ROOM + STEP - 1) / STEP) {
            if ((int)(i * STEP) < bytes) copy_soon(to + i * STEP, from + i * STEP, true);
        }
    }

    /* `blocks` are the `count` of this thread's row. Inline, this would take registers from the
     * loop over F16 pages. */
    template <bool IS_Q8_0, bool IS_IN_PLACE>
    static __device__ __noinline__ void decode(byte *start, const byte *blocks, uint count,
                                               bool is_aligned) {
        __builtin_assume(__isShared(start));
        if (IS_IN_PLACE) __builtin_assume(__isShared(blocks));
        constexpr uint HELD = HOLDS_ALL_PASSES ? PASSES : 1, STEP = THREADS / ROWS;
#pragma unroll 1
        for (uint pass = 0; pass < PASSES; pass += HELD) {
            const uint first_slab = pass * STEP + member() / ROWS;
            block_pair<IS_Q8_0> pairs[HELD];
            EACH (i, HELD) {
                const uint block = 2 * least(first_slab + i * STEP, SLABS - 1);
                pairs[i].template load<IS_IN_PLACE>(blocks + block * pairs->BLOCK_BYTES,
                                                    count - least(block, count), is_aligned);
            }
            if (IS_IN_PLACE) meet_fetchers();
            EACH (i, HELD) {
                const uint slab = first_slab + i * STEP;
                if (slab < SLABS) pairs[i].store(start + slab * PANEL_BYTES, member() % ROWS);
            }
        }
    }

    template <bool IS_IN_PLACE>
    METHOD void decode(const byte *row) const {
        const uint first = first_column / 32,
                   count = member() % ROWS < live ? rows.width / 32 - first : 0;
        const bool is_aligned = rows.row_bytes % 4 == 0;
        rows.type == KERNEL_Q8_0
            ? decode<true, IS_IN_PLACE>(start, row + first * block_pair<true>::BLOCK_BYTES, count,
                                        is_aligned)
            : decode<false, IS_IN_PLACE>(start, row + first * block_pair<false>::BLOCK_BYTES, count,
                                         is_aligned);
    }

    /* F16 comes as by copy_soon, and blocks at once. */
    METHOD void fetch(const address (&heads)[PAGES]) const {
        if (is_f16()) {
            EACH (i, PAGES) copy_halves(heads[i], i * PAGE_ROWS);
            return;
        }
        const address head = member() % ROWS < PAGE_ROWS ? heads[0] : heads[PAGES - 1];
        decode<false>(row_in(head, member() % PAGE_ROWS));
    }

    METHOD bool decodes_in_place() const {
        return !is_f16() && HOLDS_ALL_PASSES && rows.row_bytes <= ROW_ROOM;
    }

    /* Where blocks fit in their own panels, this copies them there, for `finish` to decode. */
    METHOD void fetch_to_finish(const address (&heads)[PAGES]) const {
        if (!decodes_in_place()) return fetch(heads);
        EACH (i, PAGES) copy_blocks(heads[i], i * PAGE_ROWS);
    }

    /* All THREADS call this once all their copies have come. */
    METHOD void finish() const {
        if (decodes_in_place()) decode<true>(copied_row(member() % ROWS));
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
