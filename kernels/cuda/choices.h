/* A token's routing, for its experts' narrow products. Where the ROUTE is plain, each group works
 * that out from the logits, which is quicker than waiting for another kernel. */
#ifndef INGOT_KERNELS_CUDA_CHOICES_H
#define INGOT_KERNELS_CUDA_CHOICES_H

#include "relay.h"

/* The experts by rank, and then their shares. */
FUNCTION float *chosen_routing() {
    __shared__ float routing[2 * KERNEL_MAX_USED];
    return routing;
}

#if IS_HOPPER
/* For one warp, and up to HELD experts in each lane. Shares need all the ranks. */
template <uint HELD>
FUNCTION void choose_among(const route_arguments &a, uint row, uint ranks, bool wants_shares,
                           bool is_relayed) {
    const address logits = row_at(a.logits, row, a.logits_stride);
    const auto logit_of = [&](uint expert) {
        return read_word(floats_on(logits, least(expert, a.experts - 1)));
    };
    const auto score_of = [&](uint logit) {
        return a.is_sigmoid ? sigmoid(__uint_as_float(logit)) : __uint_as_float(logit);
    };
    uint words[HELD], lowest;
    do {
        lowest = 1;
        EACH (i, HELD) words[i] = logit_of(i * WARP_THREADS + lane_index());
        EACH (i, HELD) lowest = min(lowest, words[i]);
    } while (is_relayed && __any_sync(~0u, !lowest));
    uint keys[HELD], own = 0;
    float scores[HELD];
    EACH (i, HELD) scores[i] = score_of(words[i]);
    EACH (i, HELD) {
        const uint expert = i * WARP_THREADS + lane_index();
        const float bias = a.bias ? LOAD_FLOAT(a.bias, least(expert, a.experts - 1)) : 0;
        keys[i] = expert < a.experts ? key_of(scores[i] + bias) : 0;
    }
#pragma unroll 1
    for (uint rank = 0; rank < ranks; rank++) {
        uint best = 0, expert = 0;
        EACH (i, HELD)
            if (keys[i] > best) best = keys[i], expert = i * WARP_THREADS + lane_index();
        expert = __reduce_min_sync(~0u, best == __reduce_max_sync(~0u, best) ? expert : ~0u);
        EACH (i, HELD)
            if (expert == i * WARP_THREADS + lane_index()) keys[i] = 0;
        if (rank == lane_index()) own = expert;
    }
    const bool is_chosen = lane_index() < ranks;
    if (is_chosen) chosen_routing()[lane_index()] = own;
    if (!wants_shares) return;

    float share = score_of(logit_of(own)), total = 0;
    const float top = __shfl_sync(~0u, share, 0);
    if (!a.is_sigmoid) share = exponential(share - top);
    EACH (i, HELD)
        total += i * WARP_THREADS + lane_index() < a.experts ? exponential(scores[i] - top) : 0;
    if (a.is_normalised) total = is_chosen ? share : 0;
    total = warp_sum(total) + 1e-20f;
    if (!a.is_sigmoid || a.is_normalised) share = __fdividef(share, total);
    if (is_chosen) chosen_routing()[a.used + lane_index()] = share * a.scale;
}

FUNCTION void choose_experts(const route_arguments &a, uint row, uint ranks, bool wants_shares,
                             bool is_relayed = false) {
    constexpr uint HELD = MOST_WARP_EXPERTS / WARP_THREADS;
    (a.experts <= MOST_WARP_EXPERTS / 2
         ? choose_among<HELD / 2>(a, row, ranks, wants_shares, is_relayed)
         : choose_among<HELD>(a, row, ranks, wants_shares, is_relayed));
}
#endif

/* Fills chosen_routing, with at least what the group's product reads. */
FUNCTION void learn_routing(const narrow_arguments &a, bool is_whole) {
    const route_arguments &route = a.route;
    if (!route.logits && threadIdx.x < 2 * route.used) {
        const address given = row_at(a.routing, blockIdx.z, a.routing_stride);
        chosen_routing()[threadIdx.x] = __ldcg(GLOBAL(float, given) + threadIdx.x);
    }
#if IS_HOPPER
    if (route.logits && !warp_index()) {
        choose_experts(route, blockIdx.z, is_whole ? route.used : blockIdx.y + 1, is_whole,
                       a.has_relayed_logits);
    }
#endif
    __syncthreads();
}

#endif
