/* SCAN. A team holds one column's states. Tokens pass through shared memory a chunk at a time, so
 * that what a team has in common is worked out once, and the next chunk is fetched meanwhile. */
#ifndef INGOT_KERNELS_GPU_SCAN_H
#define INGOT_KERNELS_GPU_SCAN_H

#include "spans.h"

/* A chunk's entries, of a token and a column or of a token and a state. */
#define SCAN_ENTRIES (SCAN_TOKENS * GROUP_THREADS / SCAN_LEAST_TEAM)
#define SCAN_FETCHED (SCAN_ENTRIES / GROUP_THREADS)

SHARED(float, scan_intervals, SCAN_ENTRIES);
SHARED(float, scan_inputs, SCAN_ENTRIES);
SHARED(float, scan_b, SCAN_ENTRIES);
SHARED(float, scan_c, SCAN_ENTRIES);
SHARED(float, scan_parts, SCAN_TOKENS *GROUP_THREADS);

STRUCT(scan_entry) { float x, interval, gate, b, c; };
STRUCT(scan_states) { float held[SCAN_HELD], rates[SCAN_HELD]; };

/* Where a thread's entries lie in each chunk. Those after its first are of later tokens. */
STRUCT(scan_place) { uint columns, column, token, state, state_token; };

/* Rows after the last repeat it. */
FUNCTION scan_entry scan_fetch(scan_arguments a, scan_place place, uint first, uint last, uint i) {
    uint row = least(first + place.token + i * a.team, last);
    uint column = least(place.column, a.width - 1u);
    scan_entry entry;
    entry.x = LOAD_FLOAT(row_at(a.source, row, a.source_stride), column);
    entry.interval = LOAD_FLOAT(row_at(a.interval, row, a.interval_stride), column);
    entry.gate = LOAD_FLOAT(row_at(a.gate, row, a.gate_stride), column);
    row = least(first + place.state_token + i * (place.columns / SCAN_HELD), last);
    bool is_state = place.state < a.states;
    entry.b = is_state ? LOAD_FLOAT(row_at(a.b, row, a.b_stride), place.state) : 0.0f;
    entry.c = is_state ? LOAD_FLOAT(row_at(a.c, row, a.c_stride), place.state) : 0.0f;
    return entry;
}

FUNCTION scan_states scan_advance(scan_states states, uint team, uint token, uint entry) {
    uint first = (token * team + (THREAD & (team - 1u))) * SCAN_HELD;
    float interval = scan_intervals[entry], x = scan_inputs[entry], y = 0.0f;
    EACH (i, SCAN_HELD) {
        states.held[i] =
            FMA(states.held[i], EXP2(interval * states.rates[i]), x * scan_b[first + i]);
        y = FMA(states.held[i], scan_c[first + i], y);
    }
    scan_parts[token * GROUP_THREADS + THREAD] = y;
    return states;
}

FUNCTION void scan_tokens(scan_arguments a) {
    span_tile span = whole_span(a.step, a.tokens, a.spans, GROUP_X);
    if (span.count == 0u) return;
    scan_place place;
    place.columns = GROUP_THREADS / a.team;
    place.column = GROUP_Y * place.columns + THREAD % place.columns;
    place.token = THREAD / place.columns;
    place.state = THREAD % (a.team * SCAN_HELD);
    place.state_token = THREAD / (a.team * SCAN_HELD);
    float skip = LOAD_FLOAT(a.skip, least(place.column, a.width - 1u));

    uint own = THREAD / a.team, column = GROUP_Y * place.columns + own;
    uint first_state = THREAD % a.team * SCAN_HELD, live = column < a.width ? a.states : 0u;
    address state = floats_on(row_at(a.state, span.slot, a.slot_floats), column * a.states);
    scan_states states;
    EACH (i, SCAN_HELD) {
        uint n = first_state + i;
        states.held[i] = n < live && span.position != 0u ? LOAD_FLOAT(state, n) : 0.0f;
        states.rates[i] = n < live ? LOG2_E * LOAD_FLOAT(a.rate, column * a.states + n) : 0.0f;
    }
    uint last = span.row + span.count - 1u;
    uint chunk = least(SCAN_TOKENS, SCAN_ENTRIES / (a.team * SCAN_HELD));
    AWAIT_INPUTS();
    scan_entry next[SCAN_FETCHED];
    EACH (i, SCAN_FETCHED) next[i] = scan_fetch(a, place, span.row, last, i);
    ROLLED for (uint first = span.row; first <= last; first += chunk) {
        uint count = least(chunk, last + 1u - first);
        float skipped[SCAN_FETCHED], gates[SCAN_FETCHED];
        EACH (i, SCAN_FETCHED) {
            uint entry = i * GROUP_THREADS + THREAD;
            float interval = softplus(next[i].interval);
            scan_intervals[entry] = interval;
            scan_inputs[entry] = interval * next[i].x;
            scan_b[entry] = next[i].b;
            scan_c[entry] = next[i].c;
            skipped[i] = skip * next[i].x;
            gates[i] = silu(next[i].gate);
        }
        BARRIER();
        if (first + chunk <= last) {
            EACH (i, SCAN_FETCHED) next[i] = scan_fetch(a, place, first + chunk, last, i);
        }
        if (count == SCAN_TOKENS) {
            EACH (t, SCAN_TOKENS) states = scan_advance(states, a.team, t, t * place.columns + own);
        } else {
            ROLLED for (uint t = 0u; t < count; t++) states =
                scan_advance(states, a.team, t, t * place.columns + own);
        }
        BARRIER();
        EACH (i, SCAN_FETCHED) {
            uint token = place.token + i * a.team, parts = (i * GROUP_THREADS + THREAD) * a.team;
            if (token >= count || place.column >= a.width) continue;
            float y = skipped[i];
            ROLLED for (uint lane = 0u; lane < a.team; lane += SCAN_LEAST_TEAM) {
                EACH (j, SCAN_LEAST_TEAM) y += scan_parts[parts + lane + j];
            }
            STORE_FLOAT(row_at(a.result, first + token, a.width), place.column, y * gates[i]);
        }
    }
    EACH (i, SCAN_HELD) {
        if (first_state + i < live) STORE_FLOAT(state, first_state + i, states.held[i]);
    }
}

/* Knowing the count of states saves the divisions. */
FUNCTION void scan_usual_tokens(scan_arguments a) {
    a.states = SCAN_LEAST_TEAM * SCAN_HELD;
    a.team = SCAN_LEAST_TEAM;
    scan_tokens(a);
}

#endif
