/* SCAN. A team holds one column's states. */
#ifndef INGOT_KERNELS_GPU_SCAN_H
#define INGOT_KERNELS_GPU_SCAN_H

#include "spans.h"

STRUCT(scan_token) { float x, interval, gate, b[SCAN_HELD], c[SCAN_HELD]; };

FUNCTION scan_token scan_fetch(scan_arguments a, uint row, uint column, uint lane) {
    scan_token token;
    token.x = LOAD_FLOAT(row_at(a.source, row, a.source_stride), column);
    token.interval = LOAD_FLOAT(row_at(a.interval, row, a.interval_stride), column);
    token.gate = LOAD_FLOAT(row_at(a.gate, row, a.gate_stride), column);
    EACH (i, SCAN_HELD) {
        uint n = lane * SCAN_HELD + i;
        token.b[i] = n < a.states ? LOAD_FLOAT(row_at(a.b, row, a.b_stride), n) : 0.0f;
        token.c[i] = n < a.states ? LOAD_FLOAT(row_at(a.c, row, a.c_stride), n) : 0.0f;
    }
    return token;
}

FUNCTION void scan_tokens(scan_arguments a) {
    span_tile span = whole_span(a.step, a.tokens, a.spans, GROUP_X);
    if (span.count == 0u) return;
    uint lane = THREAD & (a.team - 1u), own = (GROUP_Y * GROUP_THREADS + THREAD) / a.team;
    uint column = least(own, a.width - 1u), states = own < a.width ? a.states : 0u;
    address state = floats_on(row_at(a.state, span.slot, a.slot_floats), column * a.states);
    float held[SCAN_HELD], rates[SCAN_HELD], skip = LOAD_FLOAT(a.skip, column);
    EACH (i, SCAN_HELD) {
        uint n = lane * SCAN_HELD + i;
        held[i] = n < states && span.position != 0u ? LOAD_FLOAT(state, n) : 0.0f;
        rates[i] = n < states ? LOAD_FLOAT(a.rate, column * a.states + n) : 0.0f;
    }
    AWAIT_INPUTS();
    uint last = span.row + span.count - 1u;
    ROLLED for (uint first = span.row; first <= last; first += SCAN_TOKENS) {
        scan_token tokens[SCAN_TOKENS];
        EACH (t, SCAN_TOKENS) tokens[t] = scan_fetch(a, least(first + t, last), column, lane);
        EACH (t, SCAN_TOKENS) {
            if (first + t > last) continue;
            scan_token token = tokens[t];
            float interval = softplus(token.interval), y = 0.0f;
            EACH (i, SCAN_HELD) {
                held[i] =
                    FMA(held[i], exponential(interval * rates[i]), interval * token.x * token.b[i]);
                y = FMA(held[i], token.c[i], y);
            }
            y = FMA(skip, token.x, team_sum(y, a.team)) * silu(token.gate);
            if (lane == 0u && own < a.width)
                STORE_FLOAT(row_at(a.result, first + t, a.width), column, y);
        }
    }
    EACH (i, SCAN_HELD) {
        if (lane * SCAN_HELD + i < states) STORE_FLOAT(state, lane * SCAN_HELD + i, held[i]);
    }
}

#endif
