/* Flash attention for a few query rows, where the time goes in waiting: for the kernel before, and
 * then for each instruction. A group takes FEW_ROWS of a span's heads that share a cache head.
 *
 * Its warps take pieces of WARP_KEYS in turn, from the newest back, and each fetches its own. Keys
 * and columns are the tensor cores' rows, so lane 4g + t holds query rows 2t and 2t + 1. */
#include "fresh_rows.h"
#include "merge.h"

enum { SETTLED_BARRIER = FETCHERS_BARRIER + 1 };

template <uint KEY_SLABS, uint VALUE_SLABS, bool ROTATES>
struct few_flash {
    static constexpr uint WARPS = FEW_ROWS_THREADS / WARP_THREADS,
                          COLUMNS = VALUE_SLABS * SLAB_COLUMNS;
    static constexpr uint PANEL_BYTES = WARP_KEYS * SLAB_ROW_BYTES;
    static constexpr uint KEY_ROOM = KEY_SLABS * SLAB_ROW_BYTES,
                          VALUE_ROOM = FEW_VALUE_ROOM(IS_HOPPER, KEY_SLABS, VALUE_SLABS);
    /* In the end, a warp's memory holds a row of sums, a top and a total for each query. */
    static constexpr uint PITCH = COLUMNS + sizeof(float4) / sizeof(float);
    static_assert(FEW_ROWS * PITCH * sizeof(float) <= WARP_KEYS * (KEY_ROOM + VALUE_ROOM));

    const flash_arguments &a;
    const query_tile tile;
    const uint warp = warp_index();
    uint q[KEY_SLABS * SLAB_WORDS / 2]; /* unless it ROTATES, which leaves them in a panel */
    uint positions[2];
    float slopes[2], tops[2] = {NO_SCORE, NO_SCORE};
    float sums[COLUMNS / STEP_COLUMNS][4] = {}, totals[4] = {};

    METHOD few_flash(const flash_arguments &arguments)
        : a(arguments), tile(arguments, FEW_ROWS, COLUMNS, WARP_KEYS) {}

    static METHOD byte *memory_of(uint warp) {
        return shared_memory + warp * WARP_KEYS * (KEY_ROOM + VALUE_ROOM);
    }

    METHOD uint position_of(uint piece) const {
        return (tile.last_position / WARP_KEYS - tile.earlier_pieces - piece) * WARP_KEYS;
    }

    /* Past the split's last piece, ABSENT. */
    METHOD address head_of(uint piece) const {
        return piece < tile.pieces ? tile.head_at(a, position_of(piece)) : ABSENT;
    }

    /* Rows that this step makes come later, if it makes them here. */
    template <uint SLABS, uint ROOM>
    METHOD page_panels<SLABS, WARP_THREADS, WARP_KEYS, ROOM> panels_of(uint piece,
                                                                       bool are_values) const {
        const uint first = position_of(piece),
                   end = ROTATES ? tile.span_position : tile.last_position + 1;
        return {memory_of(warp) + are_values * WARP_KEYS * KEY_ROOM, are_values ? a.values : a.keys,
                are_values ? tile.first_column : 0, end - least(first, end),
                first % KERNEL_PAGE_TOKENS};
    }

    METHOD auto keys_of(uint piece) const { return panels_of<KEY_SLABS, KEY_ROOM>(piece, false); }
    METHOD auto values_of(uint piece) const {
        return panels_of<VALUE_SLABS, VALUE_ROOM>(piece, true);
    }

    template <class Panels>
    static METHOD void fetch(const Panels &panels, address head) {
        __syncwarp();
        if (head != ABSENT) panels.fetch_to_finish({head});
        end_copy_batch();
    }

    template <int PENDING, class Panels>
    static METHOD void settle(const Panels &panels) {
        await_copies<PENDING>();
        __syncwarp();
        panels.finish();
        __syncwarp();
    }

    /* Pieces that earlier steps filled need not wait for this step's keys. */
    METHOD void start() {
        const address head = head_of(warp);
        if (!ROTATES && head != ABSENT && position_of(warp) + WARP_KEYS > tile.span_position)
            AWAIT_INPUTS();
        fetch(keys_of(warp), head);
        fetch(values_of(warp), head);
        EACH (i, 2) {
            const uint row = lane_index() % 4 * 2 + i;
            positions[i] = tile.position_of(a, row), slopes[i] = tile.slope_of(a, row);
        }
        pin(positions), pin(slopes);
    }

    METHOD void settle_first_piece() const {
        if (warp >= tile.pieces) return;
        settle<1>(keys_of(warp));
        settle<0>(values_of(warp));
    }

    METHOD void read_queries() {
        const float2 *query = tile.query_of(a, lane_index() / 4);
        AWAIT_INPUTS();
        EACH (i, KEY_SLABS * SLAB_WORDS / 2) q[i] = query_pair(a, query, 4 * i + lane_index() % 4);
        settle_first_piece();
    }

    static METHOD byte *query_panel(uint slab) {
        return memory_of(WARPS) + slab * FEW_ROWS * SLAB_ROW_BYTES;
    }

    /* Where a unit of a fresh row goes in shared memory, if anywhere. The span has at most
     * WARP_KEYS tokens, so they are in the first split's first two pieces, whose rows for them came
     * as zeros. */
    METHOD byte *place_of(const fresh_row &row, uint unit) const {
        if (row.is_query) return query_panel(unit / 8) + panel_offset(row.index, unit % 8);
        const uint slab = unit / 8 - row.is_value * tile.first_column / SLAB_COLUMNS;
        const uint piece = tile.last_position / WARP_KEYS - row.position / WARP_KEYS;
        if ((row.is_value && slab >= VALUE_SLABS) || piece >= tile.pieces) return nullptr;
        return memory_of(piece) + (row.is_value * KEY_SLABS + slab) * PANEL_BYTES +
               panel_offset(row.position % WARP_KEYS, unit % 8);
    }

    METHOD void make_queries(const rope_store_arguments &store) {
        typedef fresh_part<KEY_SLABS> part;
        const uint count =
            tile.rows + (blockIdx.z ? 0 : 2 * (tile.last_position + 1 - tile.span_position));
        const uint own_first = warp * WARP_THREADS / part::TEAM;
        if (own_first >= count) settle_first_piece(), meet(SETTLED_BARRIER, FEW_ROWS_THREADS);
#pragma unroll 1
        for (uint first = own_first; first < count; first += FEW_ROWS_THREADS / part::TEAM) {
            const uint index = first + lane_index() / part::TEAM;
            const fresh_row row(a, store, tile, least(index, count - 1));
            part own;
            own.prepare(store, row, index < count, [&](uint unit) { return place_of(row, unit); });
            if (first == own_first) settle_first_piece(), meet(SETTLED_BARRIER, FEW_ROWS_THREADS);
            own.finish(a, row);
        }
        __syncthreads();
    }

    METHOD void score(float (&scores)[4], uint piece) const {
        const uint panels = shared_address(keys_of(piece).start), lane = lane_index();
        float parts[2][4] = {};
        EACH (pair, 2 * KEY_SLABS) {
            const uint slab = pair / 2, unit = pair % 2 * 4;
            uint queries[4], keys[4];
            if (ROTATES) {
                load_matrices(queries, shared_address(query_panel(slab)) +
                                           panel_offset(lane % 8, unit + lane / 8));
            } else {
                EACH (i, 4) queries[i] = q[4 * pair + i];
            }
            EACH (i, 2) {
                load_matrices(keys, panels + slab * PANEL_BYTES +
                                        panel_offset(lane % 16, unit + 2 * i + lane / 16));
                multiply_eight(parts[i], keys, queries[2 * i], queries[2 * i + 1]);
            }
        }
        EACH (i, 4) scores[i] = parts[0][i] + parts[1][i];
        apply_softcap(a, scores);
        EACH (i, 4) {
            const uint key = position_of(piece) + lane / 4 + i / 2 * 8;
            scores[i] = score_at(a, scores[i], positions[i % 2] - key, slopes[i % 2]);
        }
    }

    METHOD uint2 weigh(const float (&scores)[4], bool has_sums) {
        float shrink[2], weights[4];
        EACH (row, 2) {
            float top = fmaxf(tops[row], fmaxf(scores[row], scores[2 + row]));
            EACH (i, 3) top = fmaxf(top, __shfl_xor_sync(~0u, top, 4 << i));
            shrink[row] = power_of_two(tops[row] - top);
            tops[row] = top;
        }
        EACH (i, 4) weights[i] = power_of_two(scores[i] - tops[i % 2]);
        if (has_sums) {
            EACH (i, COLUMNS / 4) sums[i / 4][i % 4] *= shrink[i % 2];
            EACH (i, 2) totals[i] *= shrink[i];
        }
        return {transposed(round_pair(weights[0], weights[1])),
                transposed(round_pair(weights[2], weights[3]))};
    }

    METHOD void add_values(uint2 weights, uint piece) {
        const uint panels = shared_address(values_of(piece).start), lane = lane_index();
        const uint ones[] = {round_pair(1, 1), 0, round_pair(1, 1), 0};
        multiply_eight(totals, ones, weights.x, weights.y);
        EACH (step, VALUE_SLABS * SLAB_STEPS) {
            uint values[4];
            load_matrices<true>(values, panels + step / SLAB_STEPS * PANEL_BYTES +
                                            panel_offset(lane % 8 + lane / 16 * 8,
                                                         step % SLAB_STEPS * 2 + lane / 8 % 2));
            multiply_eight(sums[step], values, weights.x, weights.y);
        }
    }

    /* Without the loop, nothing is set up for it between the queries and the first product. */
    METHOD void take_only_piece() {
        if (warp >= tile.pieces) return;
        float scores[4];
        score(scores, warp);
        add_values(weigh(scores, false), warp);
        __syncwarp();
    }

    /* The next keys come while values are added, and the next values while those keys score. */
    METHOD void take_pieces() {
#pragma unroll 1
        for (uint piece = warp; piece < tile.pieces; piece += WARPS) {
            const address next = head_of(piece + WARPS);
            if (piece >= WARPS) settle<1>(keys_of(piece));
            float scores[4];
            score(scores, piece);
            fetch(keys_of(piece + WARPS), next);
            const uint2 weights = weigh(scores, piece >= WARPS);
            if (piece >= WARPS) settle<1>(values_of(piece));
            add_values(weights, piece);
            fetch(values_of(piece + WARPS), next);
        }
    }

    METHOD void share_sums() const {
        EACH (row, 2) {
            float *own = (float *)memory_of(warp) + (lane_index() % 4 * 2 + row) * PITCH;
            EACH (i, COLUMNS / 8) own[8 * i + lane_index() / 4] = sums[i / 2][i % 2 * 2 + row];
            if (lane_index() < 4) *(float2 *)(own + COLUMNS) = {tops[row], totals[row]};
        }
        __syncthreads();
    }

    static METHOD weighted_sums shared_sums(uint row, uint column) {
        float4 parts[WARPS];
        float2 ends[WARPS];
        EACH (i, WARPS) {
            const float *own = (const float *)memory_of(i) + row * PITCH;
            parts[i] = *(const float4 *)(own + column), ends[i] = *(const float2 *)(own + COLUMNS);
        }
        return weighted_sums::of(parts, ends);
    }

    METHOD void finish() const {
        const split_sums<FEW_ROWS, COLUMNS, FEW_ROWS_THREADS> splits = {a, tile};
        static_assert(FEW_ROWS * splits.FOURS <= FEW_ROWS_THREADS);
        const uint row = threadIdx.x / splits.FOURS, column = threadIdx.x % splits.FOURS * 4;
        if (splits.is_live(row, column)) {
            const result_place result(a, tile, row, column);
            const weighted_sums found = shared_sums(row, column);
            AWAIT_INPUTS(); /* as relay.h requires */
            tile.splits > 1 ? splits.send(row, column, found) : result.write(found);
        }
        if (tile.splits == 1) return;
        AWAIT_INPUTS();
        splits.merge();
    }

    METHOD void run(const rope_store_arguments *store = nullptr) {
        RELEASE_DEPENDENTS();
        if (tile.is_idle()) return;
        start();
        if constexpr (ROTATES) make_queries(*store);
        if constexpr (!ROTATES) read_queries();
        tile.pieces <= WARPS ? take_only_piece() : take_pieces();
        share_sums();
        finish();
    }
};

#define FEW_KERNEL(key_slabs, value_slabs)                      \
    KERNEL(FEW_ROWS_THREADS, FEW_ROWS_GROUPS(key_slabs, false)) \
    attend_few_##key_slabs(ARGUMENTS(flash_arguments) a) {      \
        few_flash<key_slabs, value_slabs, false>(a).run();      \
    }
USUAL_ATTENTION_SHAPES(FEW_KERNEL)
#if !IS_HOPPER
WIDEST_ATTENTION_SHAPE(FEW_KERNEL)
#endif

#define ROTATING_KERNEL(key_slabs, value_slabs)                         \
    KERNEL(FEW_ROWS_THREADS, FEW_ROWS_GROUPS(key_slabs, true))          \
    attend_rotating_##key_slabs(ARGUMENTS(rotating_arguments) a) {      \
        few_flash<key_slabs, value_slabs, true>(a.flash).run(&a.store); \
    }
USUAL_ATTENTION_SHAPES(ROTATING_KERNEL)
