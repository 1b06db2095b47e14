/* Hopper's flash attention for many rows. One team of warps fetches pages into a ring of slots. Two
 * others take turns at the tensor cores, so that one's softmax overlaps the other's products.
 * Where pages are split among groups, a second kernel adds up their sums. */
#include "pages.h"
#include "softmax.h"

#if IS_HOPPER
enum { QUERIES_BARRIER = FETCHERS_BARRIER + 1, FIRST_TURN_BARRIER };

/* One team's place in the ring. */
template <uint SLOTS, uint SLOT_BYTES>
struct page_ring {
    uint slot = 0, phase = 0;

    static METHOD slot_barrier *filled(uint slot) {
        __shared__ slot_barrier barriers[2 * SLOTS];
        return barriers + slot;
    }

    static METHOD slot_barrier *emptied(uint slot) { return filled(SLOTS + slot); }

    static METHOD void start() {
        if (threadIdx.x < SLOTS) {
            start_barriers(filled(threadIdx.x), TEAM_THREADS);
            start_barriers(emptied(threadIdx.x), 2 * TEAM_THREADS / WARP_THREADS);
        }
        __syncthreads();
    }

    static METHOD byte *memory_of(uint slot) { return shared_memory + slot * SLOT_BYTES; }

    METHOD uint advance() {
        const uint taken = slot;
        if (++slot == SLOTS) slot = 0, phase ^= 1;
        return taken;
    }

    METHOD uint take_empty() {
        await_phase(emptied(slot), phase ^ 1);
        return advance();
    }

    METHOD uint take_full() {
        await_phase(filled(slot), phase);
        return advance();
    }

    static METHOD void release(uint slot) {
        if (!lane_index()) arrive(emptied(slot));
    }
};

/* A row of a split's sums, which end with their top and total. */
FUNCTION address partial_row(const flash_arguments &a, uint rows, uint columns, uint split,
                             uint row) {
    const uint tile = (split * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return row_at(a.partials, tile * rows + row, columns + ATTENTION_PARTIAL_PADDING);
}

template <uint KEY_SLABS>
struct teamed_flash {
    static constexpr uint ROWS = TEAMED_ROWS(KEY_SLABS), SLOTS = TEAMED_SLOTS(KEY_SLABS);
    static constexpr bool SHARES_ROWS = ROWS == TEAM_ROWS;
    static constexpr uint VALUE_SLABS = TEAMED_VALUE_SLABS(KEY_SLABS),
                          COLUMNS = VALUE_SLABS * SLAB_COLUMNS;
    static constexpr uint OWN_SLABS = VALUE_SLABS >> SHARES_ROWS,
                          OWN_COLUMNS = OWN_SLABS * SLAB_COLUMNS;
    static constexpr uint PAGES = TEAMED_PAGES(KEY_SLABS), KEYS = PAGES * KERNEL_PAGE_TOKENS;
    static constexpr uint PANEL_BYTES = PAGES * PAGE_PANEL_BYTES;
    static constexpr uint QUERY_PANEL_BYTES = ROWS * SLAB_ROW_BYTES;
    typedef running_softmax<KEYS, OWN_COLUMNS> softmax_state;

    const flash_arguments &a;
    const paged_tile tile;
    page_ring<SLOTS, KEY_SLABS * PANEL_BYTES> ring;
    uint team; /* among those that multiply */

    METHOD teamed_flash(const flash_arguments &arguments)
        : a(arguments), tile(arguments, ROWS, COLUMNS) {
        team = warp_index() / (TEAM_THREADS / WARP_THREADS) - 1;
    }

    /* Values that start their keys need no slot of their own. */
    METHOD bool has_values_in_keys() const {
        return SHARES_ROWS && !a.values.at && !tile.first_column;
    }

    template <uint SLABS>
    METHOD page_panels<SLABS, TEAM_THREADS, KEYS> panels_in(uint slot, uint page,
                                                            bool are_values) const {
        return {ring.memory_of(slot), are_values ? a.values : a.keys,
                are_values ? tile.first_column : 0, tile.live_rows(page)};
    }

    /* Pages that earlier steps filled need not wait for this step's keys. One past the last has no
     * live rows. */
    METHOD void await_pages(uint first, address (&heads)[PAGES]) const {
        EACH (i, PAGES) heads[i] = tile.head_in(a, least(first + i, tile.pages() - 1));
        if (tile.has_fresh_rows(first + PAGES - 1)) AWAIT_INPUTS();
    }

    template <uint SLABS>
    METHOD void fill(const address (&heads)[PAGES], uint page, bool with_values) {
        const uint slot = ring.take_empty();
        const auto panels = panels_in<SLABS>(slot, page, with_values);
        panels.fetch(heads);
        /* Copies that a barrier has counted need no fence before wgmma, but stores do. */
        if (panels.is_f16()) return arrive_after_copies(ring.filled(slot));
        order_before_engines();
        arrive(ring.filled(slot));
    }

    METHOD void fetch_pages_at_once() {
#pragma unroll 1
        for (uint page = 0; page < tile.pages(); page += PAGES) {
            address heads[PAGES];
            await_pages(page, heads);
            fill<KEY_SLABS>(heads, page, false);
            if (!has_values_in_keys()) fill<VALUE_SLABS>(heads, page, true);
        }
        end_copy_batch();
        await_copies<0>();
    }

    /* Blocks are copied into their slot, and decoded there LAG slots later. */
    METHOD void fetch_pages_to_decode() {
        constexpr uint LAG = 2;
        const auto panels_of = [&](uint i) {
            return panels_in<KEY_SLABS>(i % SLOTS, i / 2 * PAGES, i % 2);
        };
        const uint count = 2 * divide_up(tile.pages(), PAGES);
#pragma unroll 1
        for (uint i = 0; i < count + LAG; i++) {
            if (i < count) {
                address heads[PAGES];
                await_pages(i / 2 * PAGES, heads);
                ring.take_empty();
                panels_of(i).fetch_to_finish(heads);
            }
            end_copy_batch();
            if (i < LAG) continue;
            await_copies<LAG>();
            meet(FETCHERS_BARRIER, TEAM_THREADS);
            panels_of(i - LAG).finish();
            order_before_engines();
            arrive(ring.filled((i - LAG) % SLOTS));
        }
    }

    METHOD void fetch_pages() {
        (!SHARES_ROWS && has_blocks(a)) ? fetch_pages_to_decode() : fetch_pages_at_once();
    }

    METHOD uint first_team_row() const { return SHARES_ROWS ? 0 : team * TEAM_ROWS; }

    METHOD uint row_of(uint half) const {
        return first_team_row() + threadIdx.x % TEAM_THREADS / WARP_THREADS * 16 +
               lane_index() / 4 + 8 * half;
    }

    /* Teams that share their rows bring half each. */
    METHOD void share_queries() const {
        constexpr uint HALVES = 2 - SHARES_ROWS;
        const uint first_row = row_of(SHARES_ROWS ? team : 0);
        const float2 *queries[2] = {tile.query_of(a, first_row), tile.query_of(a, first_row + 8)};
        AWAIT_INPUTS();
        uint pairs[HALVES][8 * KEY_SLABS];
        EACH (half, HALVES)
            EACH (i, 8 * KEY_SLABS)
                pairs[half][i] = query_pair(a, queries[half], 4 * i + lane_index() % 4);
        EACH (half, HALVES)
            EACH (i, 8 * KEY_SLABS) {
                byte *panel = ring.memory_of(SLOTS) + i / 8 * QUERY_PANEL_BYTES;
                ((uint *)(panel + panel_offset(first_row + 8 * half, i % 8)))[lane_index() % 4] =
                    pairs[half][i];
            }
        order_before_engines();
        meet(QUERIES_BARRIER, 2 * TEAM_THREADS);
    }

    /* With only two slots, turns would keep the next page waiting. */
    METHOD void await_turn() const {
        if (SLOTS > 2) meet(FIRST_TURN_BARRIER + team, 2 * TEAM_THREADS);
    }
    METHOD void pass_turn() const {
        if (SLOTS > 2) pass(FIRST_TURN_BARRIER + 1 - team, 2 * TEAM_THREADS);
    }

    /* These two start their products, and return the slot that those read. */
    METHOD uint start_scores(float (&scores)[KEYS / 2]) {
        const uint slot = ring.take_full();
        /* Through a shuffle, or else every step's description is kept in registers. */
        const uint own = shared_address(ring.memory_of(SLOTS)) + first_team_row() * SLAB_ROW_BYTES;
        const address queries = group_product::describe(__shfl_sync(~0u, own, 0));
        const address keys = group_product::describe(shared_address(ring.memory_of(slot)));
        group_product::begin();
        EACH (step, KEY_SLABS * SLAB_STEPS) {
            const uint slab = step / SLAB_STEPS, within = 2 * (step % SLAB_STEPS);
            group_product::panel_by_rows<KEYS>(scores,
                                               queries + slab * QUERY_PANEL_BYTES / 16 + within,
                                               keys + slab * PANEL_BYTES / 16 + within, step);
        }
        group_product::end();
        return slot;
    }

    METHOD uint start_sums(softmax_state &softmax, float (&scores)[KEYS / 2], uint page,
                           uint key_slot) {
        if (!has_values_in_keys()) ring.release(key_slot);
        uint weights[KEYS / 4];
        pin(scores);
        pin(softmax.sums);
        softmax.adjust(a, tile, scores, page);
        softmax.weigh(scores, weights);
        const uint slot = has_values_in_keys() ? key_slot : ring.take_full();
        pin(weights);
        pin(softmax.sums);
        pin(scores);
        await_turn();
        group_product::begin();
        add_values<group_product, OWN_SLABS>(
            softmax.sums, weights,
            shared_address(ring.memory_of(slot)) + first_own_column() / SLAB_COLUMNS * PANEL_BYTES,
            PANEL_BYTES);
        group_product::end();
        return slot;
    }

    METHOD uint first_own_column() const { return SHARES_ROWS ? team * OWN_COLUMNS : 0; }

    METHOD void write_partial(const softmax_state &softmax, uint half) const {
        float2 *pairs = GLOBAL(float2, partial_row(a, ROWS, COLUMNS, blockIdx.z, row_of(half)));
        const uint first = first_own_column() / 2 + lane_index() % 4;
        const float *sums = softmax.sums + 2 * half;
        EACH (i, OWN_COLUMNS / 8) pairs[first + 4 * i] = {sums[4 * i], sums[4 * i + 1]};
        /* Four copies fill a sector, which the L2 cache then need not fetch. */
        if (!first_own_column())
            pairs[COLUMNS / 2 + first] = {softmax.tops[half], softmax.totals[half]};
    }

    /* A lane's pairs of a slab are just two units of a staged row. */
    METHOD void write_row(const softmax_state &softmax, uint half) const {
        const uint token = tile.token_of(a, row_of(half)), head = tile.head_of(a, row_of(half));
        const float sink =
            a.sinks ? power_of_two(LOG2_E * LOAD_FLOAT(a.sinks, head) - softmax.tops[half]) : 0;
        const float scale = (a.staged_result ? INPUT_SCALE : 1) / (softmax.totals[half] + sink);
        const address gate = row_at(row_at(a.gate, token, a.gate_stride), head, a.gate_head_stride);
        EACH (slab, OWN_SLABS) {
            const uint first = tile.first_column + first_own_column() + slab * SLAB_COLUMNS;
            if (first >= a.values.width) break;
            const auto column_of = [&](uint i) {
                return first + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
            };
            float y[16];
            EACH (i, 16) y[i] = softmax.sums[32 * slab + i / 2 * 4 + 2 * half + i % 2] * scale;
            if (a.gate)
                EACH (i, 16)
                    y[i] *= sigmoid(LOAD_FLOAT(gate, least(column_of(i), a.values.width - 1)));
            if (a.staged_result) {
                const address panel =
                    staged_panel(a.staged_result, a.staged_rows, head * a.values.width + first);
                EACH (unit, 2) {
                    const auto pair = [&](uint i) {
                        return round_pair(y[4 * i + 2 * unit], y[4 * i + 2 * unit + 1]);
                    };
                    *GLOBAL(uint4, panel + panel_offset(token, 4 * unit + lane_index() % 4)) = {
                        pair(0), pair(1), pair(2), pair(3)};
                }
                continue;
            }
            const address result =
                row_at(row_at(a.result, token, a.result_stride), head, a.values.width);
            EACH (i, 8) {
                if (column_of(2 * i) < a.values.width)
                    *GLOBAL(float2, floats_on(result, column_of(2 * i))) = {y[2 * i], y[2 * i + 1]};
            }
        }
    }

    /* A page's values and the next page's keys are multiplied back to back. */
    METHOD void multiply_pages() {
        share_queries();
        softmax_state softmax;
        softmax.start(a, tile, row_of(0));
        float scores[KEYS / 2] = {};
        pin(scores);
        if (team) await_turn();
        uint key_slot = start_scores(scores);
        pass_turn();
        group_product::wait<0>();
        uint page = 0;
#pragma unroll 1
        for (; page + PAGES < tile.pages(); page += PAGES) {
            const uint value_slot = start_sums(softmax, scores, page, key_slot);
            key_slot = start_scores(scores);
            pass_turn();
            group_product::wait<1>();
            ring.release(value_slot);
            group_product::wait<0>();
        }
        start_sums(softmax, scores, page, key_slot);
        if (!team) pass_turn();
        group_product::wait<0>();
        pin(softmax.sums);
        softmax.gather_totals();
        EACH (half, 2) {
            if (row_of(half) < tile.rows)
                tile.splits > 1 ? write_partial(softmax, half) : write_row(softmax, half);
        }
    }

    METHOD void run() {
        /* The teams start with even shares of a multiprocessor's registers. */
        constexpr uint EVEN_REGISTERS = 168, MULTIPLYING_REGISTERS = KEY_SLABS <= 2 ? 200 : 216;
        RELEASE_DEPENDENTS();
        if (tile.is_idle()) return;
        ring.start();
        if (warp_index() < TEAM_THREADS / WARP_THREADS) {
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(3 * EVEN_REGISTERS -
                                                                     2 * MULTIPLYING_REGISTERS));
            fetch_pages();
        } else {
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(MULTIPLYING_REGISTERS));
            multiply_pages();
        }
    }
};

#define TEAMED_KERNEL(key_slabs, unused)                                                \
    KERNEL(TEAMED_THREADS, 1) attend_teamed_##key_slabs(ARGUMENTS(flash_arguments) a) { \
        teamed_flash<key_slabs>(a).run();                                               \
    }
ATTENTION_SHAPES(TEAMED_KERNEL)

/* A thread takes four columns of ROWS rows, and SPLITS of their splits at a time. A team's lanes
 * lie as far apart as they can, and take the splits in turn. */
template <uint ROWS, uint SPLITS>
FUNCTION void merge_rows(const merge_arguments &merge, const query_tile &tile) {
    const flash_arguments &a = merge.flash;
    const uint apart = WARP_THREADS / merge.team, member = lane_index() / apart;
    const uint at =
        (blockIdx.z * MERGE_THREADS + threadIdx.x) / WARP_THREADS * apart + lane_index() % apart;
    const uint first_row = 4 * at / merge.columns * ROWS, column = 4 * at % merge.columns;
    AWAIT_INPUTS();
    if (tile.splits == 1) return;
    weighted_sums found[ROWS];
#pragma unroll 1
    for (uint first = member; first < tile.splits; first += SPLITS * merge.team) {
        float4 sums[ROWS * SPLITS], weights[ROWS * SPLITS];
        const auto is_present = [&](uint i) {
            return first + i / ROWS * merge.team < tile.splits && first_row + i % ROWS < tile.rows;
        };
        EACH (i, ROWS * SPLITS) {
            const address from = partial_row(a, merge.rows, merge.columns,
                                             first + i / ROWS * merge.team, first_row + i % ROWS);
            sums[i] = load_if(is_present(i), floats_on(from, column));
            weights[i] = load_if<true>(is_present(i), floats_on(from, merge.columns));
        }
        EACH (i, ROWS * SPLITS) {
            if (is_present(i)) found[i % ROWS].add(sums[i], weights[i].x, weights[i].y);
        }
    }
    EACH (i, ROWS) {
        for (uint gap = apart; ROWS == 1 && gap < WARP_THREADS; gap *= 2) found[i].add_lane(gap);
        if (!member && first_row + i < tile.rows && tile.first_column + column < a.values.width)
            result_place(a, tile, first_row + i, column).write(found[i]);
    }
}

/* Groups are indexed as attention's, and then by their part of the tile. */
KERNEL(MERGE_THREADS, 2) merge_splits(ARGUMENTS(merge_arguments) merge) {
    RELEASE_DEPENDENTS();
    const paged_tile tile(merge.flash, merge.rows, merge.columns, 0, merge.splits);
    if (tile.is_idle()) return;
    MERGED_ROWS(merge.splits) == 1 ? merge_rows<1, MERGED_SPLITS>(merge, tile)
                                   : merge_rows<MERGED_ROWS(2), 2>(merge, tile);
}
#endif
