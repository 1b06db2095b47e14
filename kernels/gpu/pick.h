/* PICK. Many groups find the greatest logit of each small bucket. The best logits lie in as many of
 * the best buckets, so one group can finish by reading only those. */
#ifndef INGOT_KERNELS_GPU_PICK_H
#define INGOT_KERNELS_GPU_PICK_H

#include "common.h"

#define SLICE_HELD (PICK_SLICE / GROUP_THREADS)
#define SLICE_BUCKETS (PICK_SLICE / PICK_BUCKET)

FUNCTION void pick_slices(pick_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address logits = row_at(a.logits, GROUP_X, a.logits_stride);
    uint first = GROUP_Y * PICK_SLICE + THREAD * SLICE_HELD, slice = GROUP_X * a.slices + GROUP_Y;
    AWAIT_INPUTS();
    float x[SLICE_HELD], total = 0.0f;
    uint key = 0u;
    EACH (i, SLICE_HELD) x[i] = LOAD_FLOAT(logits, least(first + i, a.width - 1u));
    EACH (i, SLICE_HELD) key = greatest(key, key_of(x[i]));
    key = team_max_uint(key, PICK_BUCKET / SLICE_HELD);
    if (first % PICK_BUCKET == 0u) {
        STORE_FLOAT(row_at(a.maxima, slice, SLICE_BUCKETS), THREAD * SLICE_HELD / PICK_BUCKET,
                    value_of_key(key));
    }
    float top = value_of_key(team_max_uint(key, GROUP_THREADS));
    EACH (i, SLICE_HELD) {
        float share = is_finite(x[i]) ? exponential(x[i] - top) : FLOAT_FROM_BITS(NAN_BITS);
        if (first + i < a.width) total += share;
    }
    total = team_sum(total, GROUP_THREADS);
    if (THREAD < 2u) STORE_FLOAT(a.totals, 2u * slice + THREAD, THREAD == 0u ? top : total);
}

FUNCTION void store_scores(pick_arguments a, address logits, address result) {
    address totals = row_at(a.totals, GROUP_X, 2u * a.slices);
    uint target = LOAD_UINT(a.outputs, GROUP_X * OUTPUT_WORDS + OUTPUT_TARGET);
    AWAIT_INPUTS();
    float wanted = THREAD == 0u && TO_INT(target) >= 0 ? LOAD_FLOAT(logits, target) : 0.0f;
    float own_top = LOWEST_FLOAT, total = 0.0f;
    ROLLED for (uint slice = THREAD; slice < a.slices; slice += GROUP_THREADS) {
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

/* An entry is a value's key above the complement of its id, so a greater entry is a better one and
 * no two are equal. */
#define NO_ENTRY TO_ADDRESS(0u)
#define PICK_MOST 64u
#define PICK_ROOM (GROUP_THREADS / 2u)
#define SWEEP_HELD 8u

SHARED(address, pick_entries, PICK_ROOM);
SHARED(address, pick_best, PICK_MOST);
SHARED(uint, pick_buckets, PICK_MOST);
SHARED(uint, pick_count, 1u);

/* What a sweep reads: the first `count` values, or those in the first `count` of pick_buckets. */
STRUCT(pick_source) {
    address values;
    uint count, limit; /* no id reaches the limit */
    bool is_chosen;
};

FUNCTION address entry_at(pick_source source, uint at) {
    uint id = at;
    if (source.is_chosen) id = pick_buckets[at / PICK_BUCKET % PICK_MOST] + at % PICK_BUCKET;
    bool is_present = at < source.count && id < source.limit;
    uint key = key_of(LOAD_FLOAT(source.values, is_present ? id : 0u));
    return is_present ? (TO_ADDRESS(key) << 32u) | TO_ADDRESS(~id) : NO_ENTRY;
}

/* Counts the entries that reach the bar, and keeps those that there is room for. Returns the
 * thread's best. */
FUNCTION address sweep(pick_source source, address bar) {
    address best = NO_ENTRY;
    uint own = THREAD / 2u + THREAD % 2u * PICK_ROOM;
    ROLLED for (uint first = own; first < source.count; first += SWEEP_HELD * GROUP_THREADS) {
        uint passing = 0u;
        EACH (i, SWEEP_HELD) {
            address entry = entry_at(source, first + i * GROUP_THREADS);
            best = entry > best ? entry : best;
            passing |= entry >= bar ? 1u << i : 0u;
        }
        ROLLED for (uint at = first; passing != 0u; at += GROUP_THREADS) {
            if (passing % 2u == 1u) {
                uint place = SHARED_ADD(pick_count[0], 1u);
                if (place < PICK_ROOM) pick_entries[place] = entry_at(source, at);
            }
            passing /= 2u;
        }
    }
    return best;
}

/* Puts the `wanted` best of pick_entries in pick_best, in order. Two threads rank each. */
FUNCTION void rank_entries(uint count, uint wanted) {
    address entry = pick_entries[THREAD / 2u];
    uint rank = 0u;
    ROLLED for (uint at = THREAD % 2u * 8u; at < count; at += 16u) {
        EACH (i, 8u) rank += pick_entries[at + i] > entry ? 1u : 0u;
    }
    rank += SHUFFLE_XOR(rank, 1u);
    if (THREAD % 2u == 0u && rank < wanted && entry != NO_ENTRY) pick_best[rank] = entry;
}

#define PHASE_BAR 0u
#define PHASE_BUCKETS 1u
#define PHASE_LOGITS 2u

/* Each round ranks some entries, and the last of the `count` best is a bar for the next. The first
 * takes the best bucket of each pair of threads, and so few reach its bar. A round that finds more
 * than it has room for is repeated with its higher bar, so the order of arrival changes nothing. */
FUNCTION void find_best(pick_arguments a, address logits) {
    pick_source source;
    source.values = row_at(a.maxima, GROUP_X, a.slices * SLICE_BUCKETS);
    source.count = source.limit = divide_up(a.width, PICK_BUCKET);
    source.is_chosen = false;
    address bar = ~NO_ENTRY;
    ROLLED for (uint phase = PHASE_BAR; phase <= PHASE_LOGITS;) {
        if (THREAD < PICK_ROOM) pick_entries[THREAD] = NO_ENTRY;
        if (THREAD == 0u) pick_count[0] = phase == PHASE_BAR ? PICK_ROOM : 0u;
        BARRIER();
        if (THREAD < PICK_MOST) pick_best[THREAD] = NO_ENTRY;
        address best = sweep(source, bar);
        if (phase == PHASE_BAR) {
            address other = (TO_ADDRESS(SHUFFLE_XOR(TO_UINT(best >> 32u), 1u)) << 32u);
            other |= TO_ADDRESS(SHUFFLE_XOR(TO_UINT(best), 1u));
            if (best > other) pick_entries[THREAD / 2u] = best;
        }
        BARRIER();
        /* The first round's sweep keeps nothing, though a NaN may reach even its bar. */
        uint count = phase == PHASE_BAR ? PICK_ROOM : pick_count[0];
        rank_entries(least(count, PICK_ROOM), a.count);
        BARRIER();
        bar = pick_best[a.count - 1u];
        if (count <= PICK_ROOM) phase += a.count == 1u ? 2u : 1u;
        if (phase == PHASE_LOGITS && !source.is_chosen) {
            if (THREAD < PICK_MOST) {
                address bucket = pick_best[THREAD];
                pick_buckets[THREAD] =
                    bucket != NO_ENTRY ? ~TO_UINT(bucket) * PICK_BUCKET : a.width;
            }
            source.values = logits;
            source.count = a.count * PICK_BUCKET;
            source.limit = a.width;
            source.is_chosen = true;
            bar = bar >> 32u << 32u;
        }
        if (bar == NO_ENTRY) bar = TO_ADDRESS(1u);
    }
}

FUNCTION void pick_finish(pick_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address logits = row_at(a.logits, GROUP_X, a.logits_stride);
    address result = row_at(a.result, GROUP_X, 2u + 2u * a.count);
    if (GROUP_Y == 0u) {
        store_scores(a, logits, result);
        return;
    }
    AWAIT_INPUTS();
    find_best(a, logits);
    if (THREAD >= a.count) return;
    STORE_FLOAT(result, 2u + 2u * THREAD, TO_FLOAT(~TO_UINT(pick_best[THREAD])));
    STORE_FLOAT(result, 3u + 2u * THREAD, value_of_key(TO_UINT(pick_best[THREAD] >> 32u)));
}

#endif
