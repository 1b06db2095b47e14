/* PICK. Slices of a row find their best at once, and then the same search runs on their results.
 *
 * An entry is a logit's key above the complement of its id, so a greater entry is a better one and
 * no two are equal. 0 is no entry. */
#ifndef INGOT_KERNELS_GPU_PICK_H
#define INGOT_KERNELS_GPU_PICK_H

#include "common.h"

#define PICK_SLICE (PICK_HELD * GROUP_THREADS)
#define NO_ENTRY TO_ADDRESS(0u)
#define RANK_STEP 16u

SHARED(address, pick_entries, PICK_HELD *PICK_MOST + RANK_STEP);
SHARED(address, pick_best, PICK_MOST);
SHARED(uint, pick_count, 1u);

STRUCT(held_entries) { address at[PICK_HELD]; };

FUNCTION address entry_of(uint key, uint low) { return (TO_ADDRESS(key) << 32u) | TO_ADDRESS(low); }

/* Puts the `wanted` best of the first `count` pick_entries in pick_best, in order. */
FUNCTION void rank_entries(uint count, uint wanted) {
    if (THREAD < RANK_STEP) pick_entries[count + THREAD] = NO_ENTRY;
    if (THREAD < wanted) pick_best[THREAD] = NO_ENTRY;
    BARRIER();
    for (uint own = THREAD; own < count; own += GROUP_THREADS) {
        address entry = pick_entries[own];
        uint rank = 0u;
        for (uint at = 0u; at < count && rank < wanted; at += RANK_STEP) {
            EACH (i, RANK_STEP) rank += pick_entries[at + i] > entry ? 1u : 0u;
        }
        if (rank < wanted && entry != NO_ENTRY) pick_best[rank] = entry;
    }
    BARRIER();
}

/* The `wanted` best of the threads' own bests set a bar. Only those threads have entries that reach
 * it, and seldom many, so few are left to rank. */
FUNCTION void find_best(held_entries held, uint wanted) {
    address best = NO_ENTRY;
    EACH (i, PICK_HELD) best = held.at[i] > best ? held.at[i] : best;
    pick_entries[THREAD] = best;
    if (THREAD == 0u) pick_count[0] = 0u;
    rank_entries(GROUP_THREADS, wanted);
    if (wanted == 1u) return;
    address bar = pick_best[wanted - 1u];
    if (bar == NO_ENTRY) bar = TO_ADDRESS(1u);
    uint passing = 0u;
    EACH (i, PICK_HELD) passing += held.at[i] >= bar ? 1u : 0u;
    if (passing != 0u) {
        uint place = SHARED_ADD(pick_count[0], passing);
        EACH (i, PICK_HELD) {
            if (held.at[i] >= bar) pick_entries[place++] = held.at[i];
        }
    }
    BARRIER();
    rank_entries(pick_count[0], wanted);
}

/* By rank and then by slice, which deals the best entries to different threads of the next round.
 */
FUNCTION void store_slice(pick_arguments a) {
    if (THREAD >= a.count) return;
    address row = bytes_on(a.result, GROUP_X, 8u * a.count * a.slices);
    uint place = THREAD * a.slices + GROUP_Y;
    STORE_UINT(row, 2u * place, TO_UINT(pick_best[THREAD]));
    STORE_UINT(row, 2u * place + 1u, TO_UINT(pick_best[THREAD] >> 32u));
}

FUNCTION void pick_slices(pick_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address logits = row_at(a.logits, GROUP_X, a.logits_stride);
    uint first = GROUP_Y * PICK_SLICE + THREAD;
    AWAIT_INPUTS();
    float x[PICK_HELD], top = LOWEST_FLOAT, total = 0.0f;
    EACH (i, PICK_HELD) {
        uint id = first + i * GROUP_THREADS;
        x[i] = id < a.entries ? LOAD_FLOAT(logits, id) : LOWEST_FLOAT;
        top = larger(x[i], top);
    }
    top = team_max(top, GROUP_THREADS);
    held_entries held;
    EACH (i, PICK_HELD) {
        uint id = first + i * GROUP_THREADS;
        total += is_finite(x[i]) ? exponential(x[i] - top) : FLOAT_FROM_BITS(0x7fc00000u);
        held.at[i] = id < a.entries ? entry_of(key_of(x[i]), ~id) : NO_ENTRY;
    }
    total = team_sum(total, GROUP_THREADS);
    if (THREAD == 0u) {
        STORE_FLOAT(a.totals, 2u * (GROUP_X * a.slices + GROUP_Y), top);
        STORE_FLOAT(a.totals, 2u * (GROUP_X * a.slices + GROUP_Y) + 1u, total);
    }
    if (a.count == 0u) return;
    find_best(held, a.count);
    store_slice(a);
}

FUNCTION void store_scores(pick_arguments a, address result, uint target) {
    address totals = row_at(a.totals, GROUP_X, 2u * a.first_slices);
    address logits = row_at(a.logits, GROUP_X, a.logits_stride);
    float wanted = THREAD == 0u && TO_INT(target) >= 0 ? LOAD_FLOAT(logits, target) : 0.0f;
    float own_top = LOWEST_FLOAT, total = 0.0f;
    for (uint slice = THREAD; slice < a.first_slices; slice += GROUP_THREADS) {
        float next = LOAD_FLOAT(totals, 2u * slice), higher = larger(next, own_top);
        total = total * exponential(own_top - higher) +
                LOAD_FLOAT(totals, 2u * slice + 1u) * exponential(next - higher);
        own_top = higher;
    }
    float top = team_max(own_top, GROUP_THREADS);
    total = team_sum(total * exponential(own_top - top), GROUP_THREADS);
    if (THREAD != 0u) return;
    STORE_FLOAT(result, 0u, is_finite(total) ? top + LN_2 * LOG2(total) : total);
    STORE_FLOAT(result, 1u, wanted);
}

/* The last round has one more group, which does the scores. */
FUNCTION void pick_merge(pick_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address result = row_at(a.result, GROUP_X, 2u + 2u * a.count);
    address source = bytes_on(a.source, GROUP_X, 8u * a.entries);
    uint target = LOAD_UINT(a.outputs, GROUP_X * OUTPUT_WORDS + OUTPUT_TARGET);
    AWAIT_INPUTS();
    if (GROUP_Y == a.slices) {
        store_scores(a, result, target);
        return;
    }
    if (a.count == 0u) return;
    held_entries held;
    EACH (i, PICK_HELD) {
        uint at = GROUP_Y * PICK_SLICE + i * GROUP_THREADS + THREAD;
        held.at[i] = NO_ENTRY;
        if (at < a.entries)
            held.at[i] = entry_of(LOAD_UINT(source, 2u * at + 1u), LOAD_UINT(source, 2u * at));
    }
    find_best(held, a.count);
    if (a.slices > 1u) {
        store_slice(a);
    } else if (THREAD < a.count) {
        STORE_FLOAT(result, 2u + 2u * THREAD, TO_FLOAT(~TO_UINT(pick_best[THREAD])));
        STORE_FLOAT(result, 3u + 2u * THREAD, value_of_key(TO_UINT(pick_best[THREAD] >> 32u)));
    }
}

#endif
