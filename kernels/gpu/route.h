/* ROUTE. Each expert counts those that beat it, so no round waits for the one before. */
#ifndef INGOT_KERNELS_GPU_ROUTE_H
#define INGOT_KERNELS_GPU_ROUTE_H

#include "common.h"

#define ROUTE_HELD (KERNEL_MAX_EXPERTS / GROUP_THREADS)

/* The experts' keys, and after them the groups'. An expert that may not compete has 0. */
SHARED(uint, route_keys, 2u * KERNEL_MAX_EXPERTS);
SHARED(float, route_scores, KERNEL_MAX_EXPERTS);
SHARED(float, route_ranked, KERNEL_MAX_EXPERTS);

FUNCTION uint comes_before(uint at, uint own, uint key) {
    return route_keys[at] >= key + (at < own ? 0u : 1u) ? 1u : 0u;
}

/* How many of keys [first, first + count) come before key `own`. */
FUNCTION uint route_rank(uint own, uint first, uint count) {
    uint key = route_keys[own], rank = 0u;
    for (uint at = first; at < first + count; at++) rank += comes_before(at, own, key);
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

/* For no more experts than threads, with no groups, and no bias on a softmax. The softmax then
 * keeps the logits' order, and waits until they are ranked. */
FUNCTION void route_few(route_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    uint expert = THREAD / a.team, lane = THREAD & (a.team - 1u), rank = 0u;
    bool is_expert = expert < a.experts, is_softmax = a.is_sigmoid == 0u;
    address logit = floats_on(row_at(a.logits, GROUP_X, a.logits_stride), is_expert ? expert : 0u);
    address result = row_at(a.result, GROUP_X, 2u * a.used);
    float bias = a.bias != ABSENT && is_expert ? LOAD_FLOAT(a.bias, expert) : 0.0f;
    AWAIT_INPUTS();
    float x = LOAD_FLOAT(logit, 0u), score = is_softmax ? x : sigmoid(x);
    uint key = is_expert ? route_key(score + bias) : 0u;
    if (lane == 0u) route_keys[expert] = key;
    BARRIER();
    ROLLED for (uint at = 8u * lane; at < a.experts; at += 8u * a.team) {
        EACH (i, 8u) rank += comes_before(at + i, expert, key);
    }
    EACH (i, 2u) {
        uint others = SHUFFLE_XOR(rank, i + 1u);
        if (i + 1u < a.team) rank += others;
    }
    bool is_owner = is_expert && lane == 0u, is_chosen = is_owner && rank < a.used;
    if (is_chosen) STORE_FLOAT(result, rank, TO_FLOAT(expert));
    if (is_chosen && rank == 0u) route_ranked[0] = x;
    BARRIER();
    if (is_softmax) score = exponential(x - route_ranked[0]);
    bool is_counted = a.is_normalised != 0u ? is_chosen : is_owner;
    float total = team_sum(is_counted ? score : 0.0f, GROUP_THREADS) + 1e-20f;
    if (is_softmax || a.is_normalised != 0u) score *= RECIPROCAL(total);
    if (is_chosen) STORE_FLOAT(result, a.used + rank, score * a.scale);
}

#endif
