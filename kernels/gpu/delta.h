/* DELTA, a token at a time. A team holds one row of a head's state, which is as wide as a key. */
#ifndef INGOT_KERNELS_GPU_DELTA_H
#define INGOT_KERNELS_GPU_DELTA_H

#include "spans.h"

FUNCTION float delta_log_decay(delta_arguments a, uint row, uint head, float rate, float bias) {
    return rate * softplus(LOAD_FLOAT(row_at(a.alpha, row, a.alpha_stride), head) + bias);
}

FUNCTION float delta_beta(delta_arguments a, uint row, uint head) {
    return sigmoid(LOAD_FLOAT(row_at(a.beta, row, a.beta_stride), head));
}

FUNCTION float delta_key_scale(delta_arguments a, float squares) {
    return INVERSE_SQRT(squares + a.epsilon);
}

FUNCTION float delta_query_scale(delta_arguments a, float squares) {
    return INVERSE_SQRT((squares + a.epsilon) * TO_FLOAT(a.key_width));
}

/* A column of the key head that `head` uses, or zero past its end. */
FUNCTION float delta_column(delta_arguments a, address row, uint head, uint column) {
    return column < a.key_width ? LOAD_FLOAT(row, head % a.key_heads * a.key_width + column) : 0.0f;
}

FUNCTION address delta_state_row(delta_arguments a, span_tile span, uint value_column) {
    return floats_on(row_at(a.state, span.slot, a.slot_floats), value_column * a.key_width);
}

FUNCTION void delta_tokens(delta_arguments a) {
    span_tile span = whole_span(a.step, a.tokens, a.spans, GROUP_X);
    if (span.count == 0u || span.count >= a.chunked_from) return;
    uint head = GROUP_Y, lane = THREAD & (a.team - 1u);
    uint own = (GROUP_Z * GROUP_THREADS + THREAD) / a.team;
    uint width = own < a.value_width ? a.key_width : 0u;
    uint value_column = head * a.value_width + least(own, a.value_width - 1u);
    address state = delta_state_row(a, span, value_column);
    float held[DELTA_HELD];
    EACH (i, DELTA_HELD) {
        uint column = lane + i * a.team;
        held[i] = column < width && span.position != 0u ? LOAD_FLOAT(state, column) : 0.0f;
    }
    float rate = LOAD_FLOAT(a.rate, head), bias = LOAD_FLOAT(a.alpha_bias, head);
    AWAIT_INPUTS();
    ROLLED for (uint row = span.row; row < span.row + span.count; row++) {
        float q[DELTA_HELD], k[DELTA_HELD];
        EACH (i, DELTA_HELD) {
            q[i] = delta_column(a, row_at(a.q, row, a.q_stride), head, lane + i * a.team);
            k[i] = delta_column(a, row_at(a.k, row, a.k_stride), head, lane + i * a.team);
        }
        float v = LOAD_FLOAT(row_at(a.v, row, a.v_stride), value_column);
        float beta = delta_beta(a, row, head);
        float decay = exponential(delta_log_decay(a, row, head, rate, bias));
        float q_squares = 0.0f, k_squares = 0.0f, recalled = 0.0f, answer = 0.0f;
        EACH (i, DELTA_HELD) {
            held[i] *= decay;
            q_squares = FMA(q[i], q[i], q_squares);
            k_squares = FMA(k[i], k[i], k_squares);
            recalled = FMA(held[i], k[i], recalled);
        }
        float k_scale = delta_key_scale(a, team_sum(k_squares, a.team));
        float q_scale = delta_query_scale(a, team_sum(q_squares, a.team));
        float change = beta * (v - team_sum(recalled, a.team) * k_scale) * k_scale;
        EACH (i, DELTA_HELD) {
            held[i] = FMA(change, k[i], held[i]);
            answer = FMA(held[i], q[i], answer);
        }
        answer = team_sum(answer, a.team) * q_scale;
        if (lane == 0u && width != 0u)
            STORE_FLOAT(row_at(a.result, row, a.heads * a.value_width), value_column, answer);
    }
    EACH (i, DELTA_HELD) {
        if (lane + i * a.team < width) STORE_FLOAT(state, lane + i * a.team, held[i]);
    }
}

#endif
