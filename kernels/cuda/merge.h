/* Adding up the sums of the groups among which attention splits a tile's keys.
 *
 * Every split hands over all its sums, and then the last few each merge a share of them. Those wait
 * for one another, and so must all run at once. Where a tile has several, a dispatch has at most
 * one for every two multiprocessors. */
#ifndef INGOT_KERNELS_CUDA_MERGE_H
#define INGOT_KERNELS_CUDA_MERGE_H

#include "handover.h"
#include "softmax.h"

/* Of a tile of ROWS × COLUMNS, in a group of which THREADS merge. */
template <uint ROWS, uint COLUMNS, uint THREADS>
struct split_sums {
    static constexpr uint FOURS = COLUMNS / 4;
    const flash_arguments &a;
    const query_tile &tile;

    METHOD address place_of(uint split, uint row, uint column) const {
        const uint first = (blockIdx.y * gridDim.x + blockIdx.x) * gridDim.z;
        return floats_on(row_at(a.partials, (first + split) * ROWS + row, COLUMNS), column);
    }

    METHOD bool is_live(uint row, uint column) const {
        return row < tile.rows && tile.first_column + column < a.values.width;
    }

    /* Four columns travel as their means. The low bytes hold the log of their total weight, so that
     * one thread alone reads, and can clear, all that it needs. */
    METHOD void send(uint row, uint column, weighted_sums own) const {
        const float share = own.total == 0 ? 0 : reciprocal(own.total);
        const uint weight =
            __float_as_uint(own.total == 0 ? NO_SCORE : own.top + __log2f(own.total));
        const auto word = [&](uint i) {
            const uint mean = __float_as_uint(float_of_four(own.sums, i) * share);
            return __uint_as_float(__byte_perm(mean, weight, 0x3214 + i));
        };
        hand_over(place_of(blockIdx.z, row, column), float4{word(0), word(1), word(2), word(3)});
    }

    static METHOD float log_weight_of(float4 words) {
        const auto bits = [&](uint i) { return __float_as_uint(float_of_four(words, i)); };
        return __uint_as_float(__byte_perm(__byte_perm(bits(0), bits(1), 0x40),
                                           __byte_perm(bits(2), bits(3), 0x40), 0x5410));
    }

    /* A team of lanes, which lie `apart`, takes the splits in turn. This one's are the `count` that
     * start at `first`, `step` bytes apart. */
    static METHOD weighted_sums gather(address first, uint step, uint count, uint apart) {
        float4 words[MERGED_SPLITS];
        const auto place = [&](uint i) { return i < count ? first + i * step : ABSENT; };
        receive(words, place);
        float2 ends[MERGED_SPLITS];
        EACH (i, MERGED_SPLITS) {
            const float log_weight = i < count ? log_weight_of(words[i]) : NO_SCORE;
            ends[i] = {log_weight, log_weight == NO_SCORE ? 0.0f : 1.0f};
        }
        weighted_sums found = weighted_sums::of(words, ends);
#pragma unroll 1
        for (uint gap = apart; gap < WARP_THREADS; gap *= 2) found.add_lane(gap);
        return found;
    }

    METHOD void merge() const {
        const uint team_bits = 32 - __clz((tile.splits - 1) / MERGED_SPLITS);
        const uint apart = WARP_THREADS >> team_bits, member = lane_index() >> (5 - team_bits);
        const uint mergers = least(tile.splits, a.mergers), own = tile.splits - 1 - blockIdx.z;
        const uint step = ROWS * COLUMNS * sizeof(float) << team_bits;
        if (own >= mergers) return;
#pragma unroll 1
        for (uint first = (own * THREADS + threadIdx.x - lane_index()) >> team_bits;
             first < tile.rows * FOURS; first += mergers * THREADS >> team_bits) {
            const uint four = first + (lane_index() & (apart - 1));
            const uint row = four / FOURS, column = four % FOURS * 4;
            const uint count =
                is_live(row, column) ? ((tile.splits - 1 - member) >> team_bits) + 1 : 0;
            const address from = place_of(member, row, column);
            const result_place result(a, tile, row, column);
            const weighted_sums found = gather(from, step, count, apart);
            if (!member && is_live(row, column)) result.write(found);
            EACH (i, MERGED_SPLITS)
                if (i < count) clear_received(from + i * step);
        }
    }
};

#endif
