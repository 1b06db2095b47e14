/* Flash attention. A group takes a tile of one span's query rows, which are its tokens' heads that
 * share a cache head, and a run of pages. Scores are kept in powers of two.
 *
 * With FEW rows, the four warps hold the same 16 and take a quarter of each page; otherwise each
 * warp has its own 16. The runs are merged in a fixed order. */
#include <cuda/std/type_traits>

#include "handover.h"
#include "pages.h"
#include "query_tile.h"
#include "staged.h"

/* Finite, so that a row that has seen nothing yet gives no NaN. */
#define NO_SCORE -1e30f

/* Four columns of a row: sums weighted by 2^(score - top), and the sum of those weights. */
struct weighted_sums {
    float4 sums = {};
    float top = NO_SCORE, total = 0;

    METHOD void add(float4 more, float more_top, float more_total) {
        const float new_top = fmaxf(top, more_top);
        const float own = power_of_two(top - new_top), other = power_of_two(more_top - new_top);
        sums = {sums.x * own + more.x * other, sums.y * own + more.y * other,
                sums.z * own + more.z * other, sums.w * own + more.w * other};
        total = total * own + more_total * other;
        top = new_top;
    }
};

FUNCTION void write_result(const flash_arguments &a, const query_tile &tile, uint row, uint column,
                           weighted_sums found) {
    const uint token = tile.token_of(a, row), head = tile.head_of(a, row);
    if (a.sinks) found.add({}, LOG2_E * LOAD_FLOAT(a.sinks, head), 1);
    float y[4];
    EACH (i, 4) y[i] = __fdividef(float_of_four(found.sums, i), found.total);
    if (a.gate) {
        const address gate =
            floats_on(row_at(a.gate, token, a.gate_stride), head * a.gate_head_stride);
        EACH (i, 4) y[i] *= sigmoid(LOAD_FLOAT(gate, column + i));
    }
    column += head * a.values.width;
    if (a.staged_result) return store_staged(a.staged_result, a.staged_rows, token, column, y);
    STORE_FLOAT4(row_at(a.result, token, a.result_stride), column / 4,
                 (float4{y[0], y[1], y[2], y[3]}));
}

template <uint KEY_SLABS, uint VALUE_SLABS, bool IS_FEW, bool ROTATES = false>
struct flash {
    static constexpr uint ROWS = IS_FEW ? FEW_ROWS : MANY_ROWS;
    static constexpr uint THREADS = IS_FEW ? FEW_THREADS : MANY_THREADS;
    static constexpr uint KEY_WARPS = IS_FEW ? THREADS / WARP_THREADS : 1;
    static constexpr uint KEYS = KERNEL_PAGE_TOKENS / KEY_WARPS,
                          COLUMNS = VALUE_SLABS * SLAB_COLUMNS;
    static constexpr uint STAGES = ATTENTION_STAGES(IS_HOPPER, IS_FEW, KEY_SLABS);
    static constexpr uint STAGE_BYTES = (KEY_SLABS + VALUE_SLABS) * PAGE_PANEL_BYTES;
    /* This frees the registers for a second group, whose products overlap this one's softmax.
     * ptxas 13.0 also overwrites registers that only a later round's wgmma reads. */
    static constexpr bool SHARES_QUERIES = QUERIES_ARE_SHARED(IS_HOPPER, IS_FEW, KEY_SLABS);
    static constexpr uint QUERIES_AT = STAGES * STAGE_BYTES,
                          QUERY_PANEL_BYTES = ROWS * SLAB_ROW_BYTES;
    typedef cuda::std::conditional_t<SHARES_QUERIES, group_product, warp_product> product;

    const flash_arguments &a;
    query_tile tile;
    uint first_key; /* this warp's, in each page */
    uint queries;   /* where its four warps' rows are shared */
    uint q[KEY_SLABS * SLAB_WORDS];
    /* For this lane's two rows: */
    uint positions[2];
    float slopes[2], tops[2] = {NO_SCORE, NO_SCORE}, totals[2] = {};
    float sums[COLUMNS / 2] = {};

    METHOD flash(const flash_arguments &arguments) : a(arguments), tile(arguments, ROWS) {
        tile.first_column = blockIdx.x % a.slices * COLUMNS;
        first_key = IS_FEW ? warp_index() * KEYS : 0;
        queries =
            shared_address(shared_memory) + QUERIES_AT + warp_index() / 4 * 64 * SLAB_ROW_BYTES;
    }

    METHOD uint row_of(uint half) const {
        return (IS_FEW ? 0 : threadIdx.x / WARP_THREADS * 16) + lane_index() / 4 + 8 * half;
    }

    METHOD address head_in(uint page) const {
        return bytes_on(a.cache, tile.page_table[page], a.page_bytes) + tile.kv_head * a.head_bytes;
    }

    METHOD void fetch_page(uint i) const {
        if (IS_FEW && !ROTATES && i + 1 < tile.pages &&
            (a.keys.type != KERNEL_F16 || a.values.type != KERNEL_F16)) {
            prefetch_head<THREADS>(head_in(tile.first_page + i + 1), a.head_bytes);
        }
        if (i < tile.pages) {
            const uint page = tile.first_page + i;
            const uint end = ROTATES ? tile.span_position : tile.last_position + 1;
            const uint live = end - least(page * KERNEL_PAGE_TOKENS, end);
            const address head = head_in(page);
            byte *stage = shared_memory + i % STAGES * STAGE_BYTES;
            fetch_rows<KEY_SLABS, THREADS, ROTATES>(stage, head, a.keys, 0, live);
            fetch_rows<VALUE_SLABS, THREADS, ROTATES>(stage + KEY_SLABS * PAGE_PANEL_BYTES, head,
                                                      a.values, tile.first_column, live);
        }
        end_copy_batch();
    }

    METHOD bool has_fresh_rows(uint i) const {
        return (tile.first_page + i + 1) * KERNEL_PAGE_TOKENS > tile.span_position;
    }

    /* Pages that earlier steps filled need not wait for this step's keys. */
    METHOD void start() {
        EACH (half, 2) {
            positions[half] = tile.position_of(a, row_of(half));
            slopes[half] =
                a.slopes ? LOG2_E * LOAD_FLOAT(a.slopes, tile.head_of(a, row_of(half))) : 0;
        }
#pragma unroll 1
        for (uint i = 0; i < STAGES - 1; i++) {
            if (!ROTATES && i < tile.pages && has_fresh_rows(i)) AWAIT_INPUTS();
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
            make_fresh_row<KEY_SLABS>(store, row);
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
        const uint first = tile.span_position - (tile.first_page + i) * KERNEL_PAGE_TOKENS;
#pragma unroll 1
        for (uint at = threadIdx.x; tile.rows + at / UNITS < tile.fresh_count(); at += THREADS) {
            const uint cell = first + at / (2 * UNITS), slab = at % (2 * UNITS) / 8;
            if (cell >= KERNEL_PAGE_TOKENS) continue;
            *(uint4 *)(stage + slab * PAGE_PANEL_BYTES + panel_offset(cell, at % 8)) =
                ((const uint4 *)fresh(tile.rows + at / UNITS))[at % UNITS];
        }
        __syncthreads();
    }

    METHOD void read_queries() {
        const float2 *rows[2];
        EACH (half, 2) {
            rows[half] =
                GLOBAL(float2, floats_on(row_at(a.q, tile.token_of(a, row_of(half)), a.q_stride),
                                         tile.head_of(a, row_of(half)) * a.q_head_stride));
        }
        AWAIT_INPUTS();
        EACH (i, KEY_SLABS * SLAB_WORDS) {
            const uint pair = i / 2 * 4 + lane_index() % 4;
            const float2 x = 2 * pair < a.keys.width ? rows[i % 2][pair] : float2{};
            q[i] = round_pair(x.x * a.scale, x.y * a.scale);
        }
        if (SHARES_QUERIES)
            EACH (i, KEY_SLABS * SLAB_WORDS) {
                byte *panel = shared_memory + QUERIES_AT + i / SLAB_WORDS * QUERY_PANEL_BYTES;
                ((uint *)(panel + panel_offset(row_of(i % 2), i / 2 % 8)))[lane_index() % 4] = q[i];
            }
    }

    METHOD void adjust_scores(float (&scores)[KEYS / 2], uint page_position) const {
        if (a.softcap != 0) {
            const float rate = __fdividef(2 * LOG2_E, a.softcap);
            EACH (i, KEYS / 2)
                scores[i] =
                    a.softcap - __fdividef(2 * a.softcap, power_of_two(rate * scores[i]) + 1);
        }
        const bool sees_all = page_position + KERNEL_PAGE_TOKENS - 1 <= tile.first_position &&
                              tile.last_position - page_position < a.window;
        if (sees_all && !a.slopes) return;
        EACH (i, KEYS / 2) {
            const uint key = page_position + first_key + i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
            /* For a later key this wraps to more than any window. */
            const uint distance = positions[i / 2 % 2] - key;
            scores[i] = distance < a.window ? scores[i] - slopes[i / 2 % 2] * distance : -INFINITY;
        }
    }

    METHOD void weigh(float (&scores)[KEYS / 2], uint (&weights)[KEYS / 4]) {
        float shrink[2];
        EACH (half, 2) {
            float top = tops[half];
            EACH (i, KEYS / 4) top = fmaxf(top, scores[i / 2 * 4 + 2 * half + i % 2]);
            EACH (i, 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, 1 << i));
            shrink[half] = power_of_two(tops[half] - top);
            totals[half] *= shrink[half];
            tops[half] = top;
        }
        EACH (i, KEYS / 4) {
            const float x = power_of_two(scores[2 * i] - tops[i % 2]);
            const float y = power_of_two(scores[2 * i + 1] - tops[i % 2]);
            totals[i % 2] += x + y;
            weights[i] = round_pair(x, y);
        }
        if (__all_sync(~0u, shrink[0] == 1 && shrink[1] == 1)) return;
        EACH (i, COLUMNS / 2) sums[i] *= shrink[i / 2 % 2];
    }

    METHOD void take_page(uint i) {
        await_copies<STAGES - 2>();
#if IS_HOPPER
        if (SHARES_QUERIES) order_before_engines();
#endif
        __syncthreads();
        if (ROTATES && has_fresh_rows(i)) insert_fresh_rows(i);
        fetch_page(i + STAGES - 1);
        const uint keys =
            shared_address(shared_memory) + i % STAGES * STAGE_BYTES + first_key * SLAB_ROW_BYTES;
        float scores[KEYS / 2] = {};
        pin(scores);
        product::begin();
        EACH (step, KEY_SLABS * SLAB_STEPS) {
            const uint slab = step / SLAB_STEPS, panel = keys + slab * PAGE_PANEL_BYTES;
            if constexpr (SHARES_QUERIES) {
                product::panel_by_rows(scores, queries + slab * QUERY_PANEL_BYTES, panel,
                                       step % SLAB_STEPS);
            } else {
                product::template by_rows<KEYS>(scores, q + 4 * step, panel, step % SLAB_STEPS);
            }
        }
        product::end();
        product::template wait<0>();
        pin(scores);

        uint weights[KEYS / 4];
        adjust_scores(scores, (tile.first_page + i) * KERNEL_PAGE_TOKENS);
        weigh(scores, weights);
        pin(weights);
        pin(sums);
        product::begin();
        EACH (step, KEYS / STEP_COLUMNS) {
            EACH (slab, VALUE_SLABS) {
                product::by_columns(sums + slab * SLAB_COLUMNS / 2, weights + 4 * step,
                                    keys + (KEY_SLABS + slab) * PAGE_PANEL_BYTES +
                                        step * STEP_COLUMNS * SLAB_ROW_BYTES);
            }
        }
        product::end();
        product::template wait<0>();
        pin(sums);
    }

    /* A row in shared memory, or of a split, is its sums and then its top and total. */
    static constexpr uint PITCH = COLUMNS + ATTENTION_SUM_PADDING;
    static constexpr uint PARTIAL_PITCH = COLUMNS + ATTENTION_PARTIAL_PADDING;

    METHOD void share_sums() {
        __syncthreads();
        EACH (half, 2) {
            const uint row = threadIdx.x / WARP_THREADS * 16 + lane_index() / 4 + 8 * half;
            float2 *pairs = (float2 *)shared_memory + row * PITCH / 2 + lane_index() % 4;
            EACH (i, 2) totals[half] += __shfl_xor_sync(~0u, totals[half], 1 << i);
            EACH (i, COLUMNS / 8)
                pairs[4 * i] = {sums[4 * i + 2 * half], sums[4 * i + 2 * half + 1]};
            pairs[COLUMNS / 2] = {tops[half], totals[half]};
        }
        __syncthreads();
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
            weighted_sums found;
            EACH (warp, KEY_WARPS) {
                const float *from = (const float *)shared_memory + (warp * 16 + row) * PITCH;
                found.add(*(const float4 *)(from + column), from[COLUMNS], from[COLUMNS + 1]);
            }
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
            if (!column) hand_over(partial(blockIdx.z, row, COLUMNS), {found.top, found.total});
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
        if (!tile.rows) {
            /* One that waits is enough to keep the next kernel from starting too soon. */
            if (!(blockIdx.x | blockIdx.y | blockIdx.z)) AWAIT_INPUTS();
            return;
        }
        start();
        if constexpr (ROTATES) make_queries(*store);
        if constexpr (!ROTATES) read_queries();
#pragma unroll 1
        for (uint i = 0; i < tile.pages; i++) take_page(i);
        share_sums();
        finish();
    }
};

#define ATTENTION_KERNELS(key_slabs, value_slabs)                                 \
    KERNEL(FEW_THREADS, 1) attend_few_##key_slabs(ARGUMENTS(flash_arguments) a) { \
        flash<key_slabs, value_slabs, true>(a).run();                             \
    }                                                                             \
    KERNEL(MANY_THREADS, IS_HOPPER &&key_slabs <= 2 ? 2 : 1)                      \
    attend_many_##key_slabs(ARGUMENTS(flash_arguments) a) {                       \
        flash<key_slabs, value_slabs, false>(a).run();                            \
    }
ATTENTION_SHAPES(ATTENTION_KERNELS)

#define ROTATING_KERNEL(slabs)                                                        \
    KERNEL(FEW_THREADS, 1) attend_rotating_##slabs(ARGUMENTS(rotating_arguments) a) { \
        flash<slabs, slabs, true, true>(a.flash).run(&a.store);                       \
    }
ROTATING_KERNEL(1)
ROTATING_KERNEL(2)
