/* DELTA, a token at a time. A team holds some rows of a head's state, each as wide as a key. */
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
    return norm_factor(squares + a.epsilon);
}

FUNCTION float delta_query_scale(delta_arguments a, float squares) {
    return norm_factor((squares + a.epsilon) * TO_FLOAT(a.key_width));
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
    uint own = (GROUP_Z * GROUP_THREADS + THREAD) / a.team * a.team_rows;
    uint rows = least(a.team_rows, a.value_width - least(own, a.value_width));
    uint value_column = head * a.value_width + own;
    address state = floats_on(delta_state_row(a, span, value_column), lane);
    uint kept_rows = span.position != 0u ? rows : 0u;
    float held[DELTA_ROWS][DELTA_HELD];
    EACH (r, DELTA_ROWS)
        EACH (i, DELTA_HELD) {
            held[r][i] = r < kept_rows && lane + i * a.team < a.key_width
                             ? LOAD_FLOAT(state, r * a.key_width + i * a.team)
                             : 0.0f;
        }
    float rate = LOAD_FLOAT(a.rate, head), bias = LOAD_FLOAT(a.alpha_bias, head);
    AWAIT_INPUTS();
    ROLLED for (uint row = span.row; row < span.row + span.count; row++) {
        float q[DELTA_HELD], k[DELTA_HELD];
        EACH (i, DELTA_HELD) {
            q[i] = delta_column(a, row_at(a.q, row, a.q_stride), head, lane + i * a.team);
            k[i] = delta_column(a, row_at(a.k, row, a.k_stride), head, lane + i * a.team);
        }
        /* Lane r brings row r's value into the team's sum. */
        float v =
            lane < rows ? LOAD_FLOAT(row_at(a.v, row, a.v_stride), value_column + lane) : 0.0f;
        float beta = delta_beta(a, row, head);
        float decay = exponential(delta_log_decay(a, row, head, rate, bias));
        float q_squares = 0.0f, k_squares = 0.0f;
        EACH (i, DELTA_HELD) {
            q_squares = FMA(q[i], q[i], q_squares);
            k_squares = FMA(k[i], k[i], k_squares);
        }
        float k_scale = delta_key_scale(a, team_sum(k_squares, a.team));
        float q_scale = delta_query_scale(a, team_sum(q_squares, a.team));
        address result = floats_on(row_at(a.result, row, a.heads * a.value_width), value_column);
        EACH (r, DELTA_ROWS) {
            if (r >= a.team_rows) break;
            float recalled = 0.0f, answer = 0.0f;
            EACH (i, DELTA_HELD) recalled = FMA(held[r][i], k[i], recalled);
            float error = (lane == r ? v : 0.0f) - recalled * decay * k_scale;
            float change = beta * team_sum(error, a.team) * k_scale;
            EACH (i, DELTA_HELD) {
                held[r][i] = FMA(change, k[i], held[r][i] * decay);
                answer = FMA(held[r][i], q[i], answer);
            }
            answer = team_sum(answer, a.team) * q_scale;
            if (lane == 0u && r < rows) STORE_FLOAT(result, r, answer);
        }
    }
    EACH (r, DELTA_ROWS)
        EACH (i, DELTA_HELD) {
            if (r < rows && lane + i * a.team < a.key_width)
                STORE_FLOAT(state, r * a.key_width + i * a.team, held[r][i]);
        }
}

/* Knowing the width saves half of the instructions. */
FUNCTION void delta_usual_tokens(delta_arguments a) {
    a.key_width = DELTA_USUAL_WIDTH;
    a.team = DELTA_USUAL_WIDTH / DELTA_HELD;
    delta_tokens(a);
}

#endif
