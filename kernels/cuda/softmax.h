/* The softmax of flash attention, and its results. Scores are kept in powers of two. */
#ifndef INGOT_KERNELS_CUDA_SOFTMAX_H
#define INGOT_KERNELS_CUDA_SOFTMAX_H

#include "handover.h"
#include "query_tile.h"
#include "staged.h"

/* Finite, so that a row that has seen nothing yet gives no NaN. */
#define NO_SCORE -1e30f

/* Four columns of a row: sums weighted by 2^(score - top), and the sum of those weights. */
struct weighted_sums {
    float4 sums = {};
    float top = NO_SCORE, total = 0;

    /* Of parts whose `ends` are their tops and totals. */
    template <uint COUNT>
    static METHOD weighted_sums of(const float4 (&parts)[COUNT], const float2 (&ends)[COUNT]) {
        weighted_sums found;
        EACH (i, COUNT) found.top = fmaxf(found.top, ends[i].x);
        EACH (i, COUNT) {
            const float weight = power_of_two(ends[i].x - found.top);
            found.sums = add_scaled(found.sums, parts[i], weight);
            found.total = fmaf(ends[i].y, weight, found.total);
        }
        return found;
    }

    METHOD void add(float4 more, float more_top, float more_total) {
        const float new_top = fmaxf(top, more_top);
        const float own = power_of_two(top - new_top), other = power_of_two(more_top - new_top);
        sums = {sums.x * own + more.x * other, sums.y * own + more.y * other,
                sums.z * own + more.z * other, sums.w * own + more.w * other};
        total = total * own + more_total * other;
        top = new_top;
    }

    METHOD void add_lane(uint gap) {
        const auto its = [&](float x) { return __shfl_xor_sync(~0u, x, gap); };
        add({its(sums.x), its(sums.y), its(sums.z), its(sums.w)}, its(top), its(total));
    }
};

/* Four columns of a tile's row, whose place is worked out before its sums exist. */
struct result_place {
    const flash_arguments &a;
    uint token, head, column;
    float sink;

    METHOD result_place(const flash_arguments &arguments, const query_tile &tile, uint row,
                        uint first)
        : a(arguments),
          token(tile.token_of(a, row)),
          head(tile.head_of(a, row)),
          column(tile.first_column + first),
          sink(a.sinks ? LOAD_FLOAT(a.sinks, head) : 0) {}

    METHOD void write(weighted_sums found) const {
        if (a.sinks) found.add({}, LOG2_E * sink, 1);
        float y[4];
        EACH (i, 4) y[i] = float_of_four(found.sums, i) * reciprocal(found.total);
        if (a.gate) {
            const address gate =
                floats_on(row_at(a.gate, token, a.gate_stride), head * a.gate_head_stride);
            EACH (i, 4) y[i] *= sigmoid(LOAD_FLOAT(gate, column + i));
        }
        const uint at = head * a.values.width + column;
        if (a.staged_result) return store_staged(a.staged_result, a.staged_rows, token, at, y);
        const float4 four = {y[0], y[1], y[2], y[3]};
        if (a.relay) hand_over(floats_on(row_at(a.relay, token, a.result_stride), at), four);
        STORE_FLOAT4(row_at(a.result, token, a.result_stride), at / 4, four);
    }
};

template <uint COUNT>
FUNCTION void apply_softcap(const flash_arguments &a, float (&scores)[COUNT]) {
    if (a.softcap == 0) return;
    const float rate = __fdividef(2 * LOG2_E, a.softcap);
    EACH (i, COUNT)
        scores[i] = a.softcap - __fdividef(2 * a.softcap, power_of_two(rate * scores[i]) + 1);
}

/* The distance to a later key wraps to more than any window. */
FUNCTION float score_at(const flash_arguments &a, float score, uint distance, float slope) {
    return distance < a.window ? score - slope * distance : -INFINITY;
}

/* A lane's part of two rows, 8 apart, laid out as tensor.h's sums. */
template <uint KEYS, uint COLUMNS>
struct running_softmax {
    uint positions[2];
    float slopes[2], tops[2] = {NO_SCORE, NO_SCORE}, totals[2] = {};
    float sums[COLUMNS / 2] = {};

    METHOD void start(const flash_arguments &a, const query_tile &tile, uint first_row) {
        EACH (half, 2) {
            const uint row = first_row + 8 * half;
            positions[half] = tile.position_of(a, row);
            slopes[half] = tile.slope_of(a, row);
        }
    }

    /* The scores are from the split's page `page`. */
    METHOD void adjust(const flash_arguments &a, const paged_tile &tile, float (&scores)[KEYS / 2],
                       uint page) const {
        const uint page_position = tile.page_position(page);
        apply_softcap(a, scores);
        const bool sees_all = page_position + KEYS - 1 <= tile.first_position &&
                              tile.last_position - page_position < a.window;
        if (sees_all && !a.slopes) return;
        EACH (i, KEYS / 2) {
            const uint key = page_position + i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
            scores[i] = score_at(a, scores[i], positions[i / 2 % 2] - key, slopes[i / 2 % 2]);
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

    /* After the last page, gives each lane its rows' whole totals. */
    METHOD void gather_totals() {
        EACH (i, 4) totals[i % 2] += __shfl_xor_sync(~0u, totals[i % 2], 1 << i / 2);
    }
};

#endif
