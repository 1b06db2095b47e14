/* Flash attention for many rows, before Hopper. A group takes a tile of one span's query rows,
 * which are its tokens' heads that share a cache head, and a run of pages. Each warp has its
 * own 16. */
#include "merge.h"
#include "pages.h"

#if !IS_HOPPER
template <uint KEY_SLABS, uint VALUE_SLABS>
struct many_flash {
    static constexpr uint KEYS = KERNEL_PAGE_TOKENS, COLUMNS = VALUE_SLABS * SLAB_COLUMNS;
    static constexpr uint STAGE_BYTES = (KEY_SLABS + VALUE_SLABS) * PAGE_PANEL_BYTES;
    /* A row in shared memory is its sums and then its top and total. */
    static constexpr uint PITCH = COLUMNS + ATTENTION_SUM_PADDING;

    const flash_arguments &a;
    const paged_tile tile;
    uint q[KEY_SLABS * SLAB_WORDS];
    running_softmax<KEYS, COLUMNS> softmax;

    METHOD many_flash(const flash_arguments &arguments)
        : a(arguments), tile(arguments, MANY_ROWS, COLUMNS) {}

    static METHOD uint row_of(uint half) {
        return threadIdx.x / WARP_THREADS * 16 + lane_index() / 4 + 8 * half;
    }

    METHOD page_panels<KEY_SLABS, MANY_THREADS, KEYS> keys_of(uint i) const {
        return {shared_memory + i % MANY_STAGES * STAGE_BYTES, a.keys, 0, tile.live_rows(i)};
    }

    METHOD page_panels<VALUE_SLABS, MANY_THREADS, KEYS> values_of(uint i) const {
        return {keys_of(i).start + KEY_SLABS * PAGE_PANEL_BYTES, a.values, tile.first_column,
                tile.live_rows(i)};
    }

    METHOD void fetch_page(uint i) const {
        if (i < tile.pages()) {
            const address heads[] = {tile.head_in(a, i)};
            keys_of(i).fetch_to_finish(heads);
            values_of(i).fetch_to_finish(heads);
        }
        end_copy_batch();
    }

    METHOD void take_page(uint i) {
        await_copies<0>();
        __syncthreads();
        fetch_page(i + 1);
        keys_of(i).finish();
        values_of(i).finish();
        if (has_blocks(a)) __syncthreads();
        const uint keys = shared_address(keys_of(i).start);
        float scores[KEYS / 2] = {};
        EACH (step, KEY_SLABS * SLAB_STEPS) {
            warp_product::by_rows<KEYS>(scores, q + 4 * step,
                                        keys + step / SLAB_STEPS * PAGE_PANEL_BYTES,
                                        step % SLAB_STEPS);
        }
        uint weights[KEYS / 4];
        softmax.adjust(a, tile, scores, i);
        softmax.weigh(scores, weights);
        add_values<warp_product, VALUE_SLABS>(
            softmax.sums, weights, keys + KEY_SLABS * PAGE_PANEL_BYTES, PAGE_PANEL_BYTES);
    }

    METHOD void share_sums() {
        softmax.gather_totals();
        __syncthreads();
        EACH (half, 2) {
            float2 *pairs = (float2 *)shared_memory + row_of(half) * PITCH / 2 + lane_index() % 4;
            const float *sums = softmax.sums + 2 * half;
            EACH (i, COLUMNS / 8) pairs[4 * i] = {sums[4 * i], sums[4 * i + 1]};
            pairs[COLUMNS / 2] = {softmax.tops[half], softmax.totals[half]};
        }
        __syncthreads();
    }

    METHOD void finish() const {
        const split_sums<MANY_ROWS, COLUMNS, MANY_THREADS> splits = {a, tile};
        const uint column = threadIdx.x % splits.FOURS * 4;
        for (uint row = threadIdx.x / splits.FOURS; splits.is_live(row, column);
             row += MANY_THREADS / splits.FOURS) {
            const float *own = (const float *)shared_memory + row * PITCH;
            const weighted_sums found = {*(const float4 *)(own + column), own[COLUMNS],
                                         own[COLUMNS + 1]};
            tile.splits > 1 ? splits.send(row, column, found)
                            : result_place(a, tile, row, column).write(found);
        }
        if (tile.splits > 1) splits.merge();
    }

    METHOD void run() {
        if (tile.is_idle()) return;
        fetch_page(0);
        softmax.start(a, tile, row_of(0));
        const float2 *rows[2] = {tile.query_of(a, row_of(0)), tile.query_of(a, row_of(1))};
        EACH (i, KEY_SLABS * SLAB_WORDS)
            q[i] = query_pair(a, rows[i % 2], i / 2 * 4 + lane_index() % 4);
#pragma unroll 1
        for (uint i = 0; i < tile.pages(); i++) take_page(i);
        share_sums();
        finish();
    }
};

#define MANY_KERNEL(key_slabs, value_slabs)                                         \
    KERNEL(MANY_THREADS, 1) attend_many_##key_slabs(ARGUMENTS(flash_arguments) a) { \
        many_flash<key_slabs, value_slabs>(a).run();                                \
    }
ATTENTION_SHAPES(MANY_KERNEL)
#endif
