/* ROUTE. Each expert counts those that beat it, so no round waits for the one before. */
#ifndef INGOT_KERNELS_GPU_ROUTE_H
#define INGOT_KERNELS_GPU_ROUTE_H

#include "common.h"

#define ROUTE_HELD (KERNEL_MAX_EXPERTS / GROUP_THREADS)

/* The experts' keys, and after them the groups'. An expert that may not compete has 0. */
SHARED(uint, route_keys, 2u * KERNEL_MAX_EXPERTS);
SHARED(float, route_scores, KERNEL_MAX_EXPERTS);
SHARED(float, route_ranked, KERNEL_MAX_EXPERTS);

/* How many of keys [first, first + count) come before key `own`. */
FUNCTION uint route_rank(uint own, uint first, uint count) {
    uint key = route_keys[own], rank = 0u, at = first;
    for (; at + 16u <= first + count; at += 16u) {
        EACH (i, 16u) rank += route_keys[at + i] >= key + (at + i < own ? 0u : 1u) ? 1u : 0u;
    }
    for (; at < first + count; at++) rank += route_keys[at] >= key + (at < own ? 0u : 1u) ? 1u : 0u;
    return rank;
}

/* Leaves room for the 1 that route_rank adds. */
FUNCTION uint route_key(float worth) { return least(key_of(worth), 0xfffffffeu); }

FUNCTION void exclude_groups(route_arguments a) {
    uint size = a.experts / a.groups;
    for (uint expert = THREAD; expert < a.experts; expert += GROUP_THREADS) {
        uint first = expert / size * size;
        route_ranked[first + route_rank(expert, first, size)] = value_of_key(route_keys[expert]);
    }
    BARRIER();
    for (uint group = THREAD; group < a.groups; group += GROUP_THREADS) {
        float worth = 0.0f;
        for (uint i = 0u; i < a.group_top; i++) worth += route_ranked[group * size + i];
        route_keys[KERNEL_MAX_EXPERTS + group] = route_key(worth);
    }
    BARRIER();
    for (uint expert = THREAD; expert < a.experts; expert += GROUP_THREADS) {
        uint rank = route_rank(KERNEL_MAX_EXPERTS + expert / size, KERNEL_MAX_EXPERTS, a.groups);
        if (rank >= a.groups_used) route_keys[expert] = 0u;
    }
    BARRIER();
}

FUNCTION void route_rows(route_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address logits = row_at(a.logits, GROUP_X, a.logits_stride);
    address result = row_at(a.result, GROUP_X, 2u * a.used);
    float x[ROUTE_HELD], biases[ROUTE_HELD], top = LOWEST_FLOAT, total = 0.0f;
    EACH (i, ROUTE_HELD) {
        uint expert = THREAD + i * GROUP_THREADS;
        biases[i] = a.bias != ABSENT && expert < a.experts ? LOAD_FLOAT(a.bias, expert) : 0.0f;
    }
    AWAIT_INPUTS();
    EACH (i, ROUTE_HELD) {
        uint expert = THREAD + i * GROUP_THREADS;
        x[i] = expert < a.experts ? LOAD_FLOAT(logits, expert) : LOWEST_FLOAT;
        top = larger(x[i], top);
    }
    if (a.is_sigmoid != 0u) {
        EACH (i, ROUTE_HELD) x[i] = sigmoid(x[i]);
    } else {
        top = team_max(top, GROUP_THREADS);
        EACH (i, ROUTE_HELD) {
            x[i] = exponential(x[i] - top);
            total += x[i];
        }
        float inverse = RECIPROCAL(team_sum(total, GROUP_THREADS));
        EACH (i, ROUTE_HELD) x[i] *= inverse;
    }
    EACH (i, ROUTE_HELD) {
        route_scores[THREAD + i * GROUP_THREADS] = x[i];
        route_keys[THREAD + i * GROUP_THREADS] = route_key(x[i] + biases[i]);
    }
    BARRIER();
    if (a.groups != 0u) exclude_groups(a);

    for (uint expert = THREAD; expert < a.experts; expert += GROUP_THREADS) {
        uint rank = route_rank(expert, 0u, a.experts);
        if (rank >= a.used) continue;
        route_ranked[rank] = route_scores[expert];
        STORE_FLOAT(result, rank, TO_FLOAT(expert));
    }
    BARRIER();
    if (THREAD >= a.used) return;
    float share = route_ranked[THREAD], chosen = 1e-20f;
    if (a.is_normalised != 0u) {
        for (uint rank = 0u; rank < a.used; rank++) chosen += route_ranked[rank];
        share /= chosen;
    }
    STORE_FLOAT(result, a.used + THREAD, share * a.scale);
}

#endif
