/* Flash attention. A group takes a tile of one span's query rows, which are its tokens' heads that
 * share a cache head, and a run of pages. Scores are kept in powers of two.
 *
 * With FEW rows, the four warps hold the same 16 and take a quarter of each page; otherwise each
 * warp has its own 16. The last group to finish a tile merges the runs in a fixed order. */
#include <cuda/std/type_traits>

#include "input.h"
#include "pages.h"
#include "staged.h"

/* Finite, so that a row that has seen nothing yet gives no NaN. */
#define NO_SCORE -1e30f

struct query_tile {
    uint kv_head, first_column;
    uint span_first, span_position; /* the span's first token, in the step and in its sequence */
    uint first_row, rows;           /* rows is 0 where there is nothing to do */
    uint first_position, last_position;
    uint first_page, pages, splits;
    const uint *page_table;

    /* Without span_tiles, span s has the tiles from s + its first row / capacity, which leaves room
     * for all of them. */
    METHOD query_tile(const flash_arguments &a, uint capacity) {
        const uint *step = GLOBAL(uint, a.step), *spans = step + a.spans_at;
        const auto first_tile = [&](uint span) {
            if (a.span_tiles) return span * a.span_tiles;
            return span + spans[span * SPAN_WORDS + SPAN_FIRST] * a.sharers / capacity;
        };
        /* The last tiles have the most to do, and so start first. */
        const uint tile = gridDim.y - 1 - blockIdx.y;
        uint index = 0;
        for (uint end = step[STEP_SPAN_COUNT]; index + 1 < end;) {
            const uint middle = (index + end) / 2;
            first_tile(middle) <= tile ? index = middle : end = middle;
        }
        const uint *span = spans + index * SPAN_WORDS, count = span[SPAN_COUNT];
        kv_head = blockIdx.x / a.slices;
        span_first = span[SPAN_FIRST];
        first_row = (tile - first_tile(index)) * capacity;
        rows = 0;
        if (count < a.fewest_tokens || count > a.most_tokens || first_row >= count * a.sharers)
            return;
        rows = least(count * a.sharers - first_row, capacity);
        span_position = step[a.tokens_at + span_first * TOKEN_WORDS + TOKEN_POSITION];
        first_position = position_of(a, 0);
        last_position = position_of(a, capacity);
        page_table = step + span[SPAN_PAGES + a.pool];

        const uint oldest = first_position >= a.window ? first_position - a.window + 1 : 0;
        const uint all = last_position / KERNEL_PAGE_TOKENS - oldest / KERNEL_PAGE_TOKENS + 1;
        const uint share = greatest(divide_up(all, gridDim.z), a.least_pages);
        splits = divide_up(all, share);
        first_page = oldest / KERNEL_PAGE_TOKENS + blockIdx.z * share;
        pages = least(share, all - blockIdx.z * share);
        if (blockIdx.z >= splits) rows = 0;
    }

    /* Rows past the last repeat it. */
    METHOD uint in_span(uint row) const { return first_row + least(row, rows - 1); }
    METHOD uint position_of(const flash_arguments &a, uint row) const {
        return span_position + in_span(row) / a.sharers;
    }
    METHOD uint token_of(const flash_arguments &a, uint row) const {
        return span_first + in_span(row) / a.sharers;
    }
    METHOD uint head_of(const flash_arguments &a, uint row) const {
        return kv_head * a.sharers + in_span(row) % a.sharers;
    }
};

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

template <uint KEY_SLABS, uint VALUE_SLABS, bool IS_FEW>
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
        if (IS_FEW && i + 1 < tile.pages &&
            (a.keys.type != KERNEL_F16 || a.values.type != KERNEL_F16)) {
            prefetch_head<THREADS>(head_in(tile.first_page + i + 1), a.head_bytes);
        }
        if (i < tile.pages) {
            const uint page = tile.first_page + i;
            const uint live = tile.last_position + 1 - page * KERNEL_PAGE_TOKENS;
            const address head = head_in(page);
            byte *stage = shared_memory + i % STAGES * STAGE_BYTES;
            fetch_rows<KEY_SLABS, THREADS>(stage, head, a.keys, 0, live);
            fetch_rows<VALUE_SLABS, THREADS>(stage + KEY_SLABS * PAGE_PANEL_BYTES, head, a.values,
                                             tile.first_column, live);
        }
        end_copy_batch();
    }

    /* Pages that earlier steps filled need not wait for this step's keys. */
    METHOD void start() {
        const float2 *rows[2];
        EACH (half, 2) {
            const uint head = tile.head_of(a, row_of(half));
            positions[half] = tile.position_of(a, row_of(half));
            slopes[half] = a.slopes ? LOG2_E * LOAD_FLOAT(a.slopes, head) : 0;
            rows[half] =
                GLOBAL(float2, floats_on(row_at(a.q, tile.token_of(a, row_of(half)), a.q_stride),
                                         head * a.q_head_stride));
        }
#pragma unroll 1
        for (uint i = 0; i < STAGES - 1; i++) {
            if (i < tile.pages &&
                (tile.first_page + i + 1) * KERNEL_PAGE_TOKENS > tile.span_position) {
                AWAIT_INPUTS();
            }
            fetch_page(i);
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

    METHOD void finish() const {
        const uint place = blockIdx.y * gridDim.x + blockIdx.x;
        const auto partial = [&](uint split, uint row) {
            return row_at(a.partials, (place * gridDim.z + split) * ROWS + row, PARTIAL_PITCH);
        };
        for_each_four([&](uint row, uint column) {
            weighted_sums found;
            EACH (warp, KEY_WARPS) {
                const float *from = (const float *)shared_memory + (warp * 16 + row) * PITCH;
                found.add(*(const float4 *)(from + column), from[COLUMNS], from[COLUMNS + 1]);
            }
            if (tile.splits == 1)
                return write_result(a, tile, row, tile.first_column + column, found);
            STORE_FLOAT4(partial(blockIdx.z, row), column / 4, found.sums);
            if (!column)
                STORE_FLOAT4(partial(blockIdx.z, row), COLUMNS / 4,
                             (float4{found.top, found.total}));
        });
        if (tile.splits == 1 || !is_last_group(GLOBAL(uint, a.counters) + place, tile.splits))
            return;
        for_each_four([&](uint row, uint column) {
            constexpr uint AT_ONCE = 8;
            weighted_sums found;
            for (uint first = 0; first < tile.splits; first += AT_ONCE) {
                float4 parts[AT_ONCE], weights[AT_ONCE];
                EACH (i, AT_ONCE) {
                    parts[i] = load_if(first + i < tile.splits,
                                       floats_on(partial(first + i, row), column));
                    weights[i] = load_if(first + i < tile.splits,
                                         floats_on(partial(first + i, row), COLUMNS));
                }
                EACH (i, AT_ONCE) {
                    if (first + i < tile.splits) found.add(parts[i], weights[i].x, weights[i].y);
                }
            }
            write_result(a, tile, row, tile.first_column + column, found);
        });
    }

    METHOD void run() {
        RELEASE_DEPENDENTS();
        if (!tile.rows) {
            /* One that waits is enough to keep the next kernel from starting too soon. */
            if (!(blockIdx.x | blockIdx.y | blockIdx.z)) AWAIT_INPUTS();
            return;
        }
        start();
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
