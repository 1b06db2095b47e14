/* Flash attention in which each warp multiplies alone. A group takes a tile of one span's query
 * rows, which are its tokens' heads that share a cache head, and a run of pages.
 *
 * With FEW rows, the four warps hold the same 16 and take a quarter of each page; otherwise each
 * warp has its own 16. The runs are merged in a fixed order. */
#include "handover.h"
#include "pages.h"
#include "softmax.h"

template <uint KEY_SLABS, uint VALUE_SLABS, bool IS_FEW, bool ROTATES = false>
struct flash {
    static constexpr uint ROWS = IS_FEW ? FEW_ROWS : MANY_ROWS;
    static constexpr uint THREADS = IS_FEW ? FEW_THREADS : MANY_THREADS;
    static constexpr uint KEY_WARPS = IS_FEW ? THREADS / WARP_THREADS : 1;
    static constexpr uint KEYS = KERNEL_PAGE_TOKENS / KEY_WARPS,
                          COLUMNS = VALUE_SLABS * SLAB_COLUMNS;
    static constexpr uint STAGES = ATTENTION_STAGES(IS_HOPPER, IS_FEW, KEY_SLABS);
    static constexpr uint STAGE_BYTES = (KEY_SLABS + VALUE_SLABS) * PAGE_PANEL_BYTES;

    const flash_arguments &a;
    query_tile tile;
    uint first_key; /* this warp's, in each page */
    uint q[KEY_SLABS * SLAB_WORDS];
    running_softmax<KEYS, COLUMNS> softmax;

    METHOD flash(const flash_arguments &arguments) : a(arguments), tile(arguments, ROWS, COLUMNS) {
        first_key = IS_FEW ? warp_index() * KEYS : 0;
    }

    METHOD uint row_of(uint half) const {
        return (IS_FEW ? 0 : threadIdx.x / WARP_THREADS * 16) + lane_index() / 4 + 8 * half;
    }

    /* Rows that this step makes come later, if it makes them here. */
    METHOD uint live_rows(uint i) const {
        const uint end = ROTATES ? tile.span_position : tile.last_position + 1;
        return end - least(tile.page_position(i), end);
    }

    template <uint SLABS>
    using panels = page_panels<SLABS, THREADS, ROTATES, 1>;

    METHOD panels<KEY_SLABS> keys_of(uint i) const {
        return {shared_memory + i % STAGES * STAGE_BYTES, a.keys, 0, live_rows(i)};
    }

    METHOD panels<VALUE_SLABS> values_of(uint i) const {
        return {keys_of(i).start + KEY_SLABS * PAGE_PANEL_BYTES, a.values, tile.first_column,
                live_rows(i)};
    }

    METHOD void fetch_page(uint i) const {
        if (i < tile.pages) {
            const address heads[] = {tile.head_in(a, i)};
            keys_of(i).fetch_to_finish(heads);
            values_of(i).fetch_to_finish(heads);
        }
        end_copy_batch();
    }

    /* Pages that earlier steps filled need not wait for this step's keys. */
    METHOD void start() {
        softmax.start(a, tile, row_of(0));
#pragma unroll 1
        for (uint i = 0; i < STAGES - 1; i++) {
            if (!ROTATES && i < tile.pages && tile.has_fresh_rows(i)) AWAIT_INPUTS();
            fetch_page(i);
        }
    }

    static METHOD byte *fresh(uint row) {
        return shared_memory + STAGES * STAGE_BYTES + row * FRESH_ROW_BYTES(KEY_SLABS);
    }

    METHOD void make_queries(const rope_store_arguments &store) {
        const uint count = tile.fresh_count();
#pragma unroll 1
        for (uint first = 0; first < count; first += THREADS / FRESH_TEAM) {
            const uint index = first + threadIdx.x / FRESH_TEAM;
            fresh_row row = describe_fresh(a, store, tile, least(index, count - 1));
            row.shared = index < count ? fresh(index) : nullptr;
            make_fresh_row<KEY_SLABS>(store, row, a.has_relayed_input);
        }
        __syncthreads();
        EACH (i, KEY_SLABS * SLAB_WORDS) {
            const byte *row = fresh(least(row_of(i % 2), tile.rows - 1));
            q[i] = ((const uint *)row)[i / 2 * 4 + lane_index() % 4];
        }
    }

    /* Copies them into the page's stage, where they came as zeros. */
    METHOD void insert_fresh_rows(uint i) const {
        constexpr uint UNITS = 8 * KEY_SLABS;
        byte *stage = shared_memory + i % STAGES * STAGE_BYTES;
        const uint first = tile.span_position - tile.page_position(i);
#pragma unroll 1
        for (uint at = threadIdx.x; tile.rows + at / UNITS < tile.fresh_count(); at += THREADS) {
            const uint cell = first + at / (2 * UNITS), is_value = at / UNITS % 2;
            const uint slab = at % UNITS / 8 - is_value * tile.first_column / SLAB_COLUMNS;
            if (cell >= KERNEL_PAGE_TOKENS || (is_value && slab >= VALUE_SLABS)) continue;
            *(uint4 *)(stage + (is_value * KEY_SLABS + slab) * PAGE_PANEL_BYTES +
                       panel_offset(cell, at % 8)) =
                ((const uint4 *)fresh(tile.rows + at / UNITS))[at % UNITS];
        }
        __syncthreads();
    }

    METHOD void read_queries() {
        const float2 *rows[2] = {tile.query_of(a, row_of(0)), tile.query_of(a, row_of(1))};
        AWAIT_INPUTS();
        EACH (i, KEY_SLABS * SLAB_WORDS)
            q[i] = query_pair(a, rows[i % 2], i / 2 * 4 + lane_index() % 4);
    }

    METHOD void take_page(uint i) {
        await_copies<STAGES - 2>();
        __syncthreads();
        if (ROTATES && tile.has_fresh_rows(i)) insert_fresh_rows(i);
        fetch_page(i + STAGES - 1);
        if (keys_of(i).finish() | values_of(i).finish()) __syncthreads();
        const uint keys = shared_address(keys_of(i).start) + first_key * SLAB_ROW_BYTES;
        float scores[KEYS / 2] = {};
        EACH (step, KEY_SLABS * SLAB_STEPS) {
            warp_product::by_rows<KEYS>(scores, q + 4 * step,
                                        keys + step / SLAB_STEPS * PAGE_PANEL_BYTES,
                                        step % SLAB_STEPS);
        }
        uint weights[KEYS / 4];
        softmax.adjust(a, tile, scores, i, first_key);
        softmax.weigh(scores, weights);
        add_values<warp_product, VALUE_SLABS>(
            softmax.sums, weights, keys + KEY_SLABS * PAGE_PANEL_BYTES, PAGE_PANEL_BYTES);
    }

    /* A row in shared memory, or of a split, is its sums and then its top and total. */
    static constexpr uint PITCH = COLUMNS + ATTENTION_SUM_PADDING;
    static constexpr uint PARTIAL_PITCH = COLUMNS + ATTENTION_PARTIAL_PADDING;

    METHOD void share_sums() {
        softmax.gather_totals();
        __syncthreads();
        EACH (half, 2) {
            const uint row = threadIdx.x / WARP_THREADS * 16 + lane_index() / 4 + 8 * half;
            float2 *pairs = (float2 *)shared_memory + row * PITCH / 2 + lane_index() % 4;
            const float *sums = softmax.sums + 2 * half;
            EACH (i, COLUMNS / 8) pairs[4 * i] = {sums[4 * i], sums[4 * i + 1]};
            pairs[COLUMNS / 2] = {softmax.tops[half], softmax.totals[half]};
        }
        __syncthreads();
    }

    /* Of all the warps that hold this row. */
    METHOD weighted_sums shared_sums(uint row, uint column) const {
        weighted_sums found;
        EACH (warp, KEY_WARPS) {
            const float *own = (const float *)shared_memory + (warp * 16 + row) * PITCH;
            found.add(*(const float4 *)(own + column), own[COLUMNS], own[COLUMNS + 1]);
        }
        return found;
    }

    template <class Use>
    METHOD void for_each_four(Use use) const {
        const uint column = threadIdx.x % (COLUMNS / 4) * 4;
        if (tile.first_column + column >= a.values.width) return;
        for (uint row = threadIdx.x / (COLUMNS / 4); row < tile.rows;
             row += THREADS / (COLUMNS / 4)) {
            use(row, column);
        }
    }

    /* The last split of each MERGED_SPLITS gathers the others of those in round 0, and the last of
     * all gathers those gatherers in round 1. */
    METHOD uint merge_rounds() const {
        if (blockIdx.z + 1 < tile.splits) return blockIdx.z % MERGED_SPLITS == MERGED_SPLITS - 1;
        return (tile.splits > 1) + (tile.splits > MERGED_SPLITS);
    }

    METHOD address partial(uint split, uint row, uint column) const {
        const uint first = (blockIdx.y * gridDim.x + blockIdx.x) * (gridDim.z - 1);
        return floats_on(row_at(a.partials, (first + split) * ROWS + row, PARTIAL_PITCH), column);
    }

    METHOD address gathered(uint round, uint i, uint row, uint column) const {
        const uint split =
            round ? (i + 1) * MERGED_SPLITS - 1 : blockIdx.z / MERGED_SPLITS * MERGED_SPLITS + i;
        return split < blockIdx.z ? partial(split, row, column) : ABSENT;
    }

    METHOD void finish() const {
        constexpr uint SENDERS = MERGED_SPLITS - 1;
        const uint rounds = merge_rounds();
        for_each_four([&](uint row, uint column) {
            weighted_sums found = shared_sums(row, column);
#pragma unroll 1
            for (uint round = 0; round < rounds; round++) {
                float4 parts[2 * SENDERS];
                receive(parts, [&](uint i) {
                    return gathered(round, i / 2, row, i % 2 ? COLUMNS : column);
                });
                EACH (i, SENDERS) {
                    const address place = gathered(round, i, row, column);
                    clear_received(place);
                    if (place != ABSENT)
                        found.add(parts[2 * i], parts[2 * i + 1].x, parts[2 * i + 1].y);
                }
            }
            if (blockIdx.z + 1 == tile.splits)
                return write_result(a, tile, row, tile.first_column + column, found);
            hand_over(partial(blockIdx.z, row, column), found.sums);
            if (!column)
                hand_over(partial(blockIdx.z, row, COLUMNS), float4{found.top, found.total});
        });
        if (!rounds) return;
        /* Many threads read a row's top and total. */
        __syncthreads();
        for (uint i = threadIdx.x; i < rounds * SENDERS * tile.rows; i += THREADS)
            clear_received(
                gathered(i / SENDERS % rounds, i % SENDERS, i / SENDERS / rounds, COLUMNS));
    }

    METHOD void run(const rope_store_arguments *store = nullptr) {
        RELEASE_DEPENDENTS();
        if (tile.is_idle()) return;
        start();
        if constexpr (ROTATES) make_queries(*store);
        if constexpr (!ROTATES) read_queries();
#pragma unroll 1
        for (uint i = 0; i < tile.pages; i++) take_page(i);
        share_sums();
        if (ROTATES) AWAIT_INPUTS(); /* as relay.h requires */
        finish();
    }
};

#define FEW_KERNEL(key_slabs, value_slabs)                                        \
    KERNEL(FEW_THREADS, 1) attend_few_##key_slabs(ARGUMENTS(flash_arguments) a) { \
        flash<key_slabs, value_slabs, true>(a).run();                             \
    }
USUAL_ATTENTION_SHAPES(FEW_KERNEL)

#if !IS_HOPPER
WIDEST_ATTENTION_SHAPE(FEW_KERNEL)

#define MANY_KERNEL(key_slabs, value_slabs)                                         \
    KERNEL(MANY_THREADS, 1) attend_many_##key_slabs(ARGUMENTS(flash_arguments) a) { \
        flash<key_slabs, value_slabs, false>(a).run();                              \
    }
ATTENTION_SHAPES(MANY_KERNEL)
#endif

#define ROTATING_KERNEL(slabs)                                                        \
    KERNEL(FEW_THREADS, 1) attend_rotating_##slabs(ARGUMENTS(rotating_arguments) a) { \
        flash<slabs, (slabs < 2 ? slabs : 2), true, true>(a.flash).run(&a.store);     \
    }
ROTATING_KERNEL(1)
ROTATING_KERNEL(2)
ROTATING_KERNEL(4)
