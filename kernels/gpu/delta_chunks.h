/* DELTA, a chunk of tokens at a time. For a row s of the state at the chunk's start, with g(i) the
 * decay up to and including token i, the token writes u(i) and answers o(i):
 *
 *   u(i) = β(i) (v(i) - g(i) s·k(i) - Σ[j < i] g(i)/g(j) k(i)·k(j) u(j))
 *   o(i) = g(i) s·q(i) + Σ[j ≤ i] g(i)/g(j) q(i)·k(j) u(j)
 *   s    ← g(last) s + Σ g(last)/g(j) u(j) k(j)
 *
 * The first is a triangular system that does not depend on s, so delta_factors inverts it for all
 * chunks at once. That leaves delta_chunks only products. */
#ifndef INGOT_KERNELS_GPU_DELTA_CHUNKS_H
#define INGOT_KERNELS_GPU_DELTA_CHUNKS_H

#include "delta.h"

/* A token's factors: its rows of the two triangles, and then what multiplies the raw k and q. */
#define FACTOR_INVERSE 0u
#define FACTOR_ANSWER DELTA_CHUNK
#define FACTOR_RECALL (2u * DELTA_CHUNK)
#define FACTOR_QUERY (FACTOR_RECALL + 1u)
#define FACTOR_WRITE (FACTOR_RECALL + 2u)
#define FACTOR_DECAY (FACTOR_RECALL + 3u)

#define CHUNK_STRIDE (DELTA_CHUNK_WIDTH / 4u + 1u) /* odd, to spread the banks */
#define CHUNK_HELD (DELTA_CHUNK_WIDTH / 4u / DELTA_CHUNK)
#define FACTOR_STRIDE (DELTA_FACTOR_FLOATS + 1u)

SHARED(float4, chunk_keys, DELTA_CHUNK *CHUNK_STRIDE);
SHARED(float4, chunk_queries, DELTA_CHUNK *CHUNK_STRIDE);
SHARED(float4, chunk_state, DELTA_CHUNK *CHUNK_STRIDE);
SHARED(float, chunk_factors, DELTA_CHUNK *FACTOR_STRIDE);
SHARED(float, chunk_errors, DELTA_CHUNK *DELTA_CHUNK);
SHARED(float, chunk_writes, DELTA_CHUNK *DELTA_CHUNK);

FUNCTION float4 delta_four(delta_arguments a, address row, uint head, uint first) {
    return four_floats(delta_column(a, row, head, first), delta_column(a, row, head, first + 1u),
                       delta_column(a, row, head, first + 2u),
                       delta_column(a, row, head, first + 3u));
}

/* Tokens past `count` are zero. */
FUNCTION void stage_chunk(delta_arguments a, uint first_row, uint count) {
    uint token = THREAD / DELTA_CHUNK;
    EACH (i, CHUNK_HELD) {
        uint four = THREAD % DELTA_CHUNK + i * DELTA_CHUNK, row = first_row + token;
        uint first = token < count ? 4u * four : DELTA_CHUNK_WIDTH,
             place = token * CHUNK_STRIDE + four;
        chunk_keys[place] = delta_four(a, row_at(a.k, row, a.k_stride), GROUP_Y, first);
        chunk_queries[place] = delta_four(a, row_at(a.q, row, a.q_stride), GROUP_Y, first);
    }
}

FUNCTION address factors_of(delta_arguments a, uint row) {
    return row_at(a.factors, row * a.heads + GROUP_Y, DELTA_FACTOR_FLOATS);
}

/* Thread `column` solves for one column of the inverse of the system in chunk_errors. */
FUNCTION void invert_column(delta_arguments a, span_tile tile, uint column, float beta) {
    float solved[DELTA_CHUNK];
    EACH (i, DELTA_CHUNK) {
        solved[i] = i == column ? beta : 0.0f;
        EACH (j, DELTA_CHUNK) {
            if (j < i) solved[i] -= chunk_errors[i * DELTA_CHUNK + j] * solved[j];
        }
        if (i < tile.count)
            STORE_FLOAT(factors_of(a, tile.row + i), FACTOR_INVERSE + column, solved[i]);
    }
}

/* A thread takes a pair of tokens, i and j. */
FUNCTION void delta_factors(delta_arguments a) {
    span_tile tile = find_tile(a.step, a.tokens, a.spans, a.max_spans, DELTA_CHUNK);
    if (tile.count == 0u || tile.span_tokens < a.chunked_from) return;
    uint i = THREAD / DELTA_CHUNK, j = THREAD % DELTA_CHUNK, last = tile.count - 1u;
    float rate = LOAD_FLOAT(a.rate, GROUP_Y), bias = LOAD_FLOAT(a.alpha_bias, GROUP_Y);
    AWAIT_INPUTS();
    stage_chunk(a, tile.row, tile.count);
    float beta = delta_beta(a, tile.row + least(i, last), GROUP_Y);
    float column_beta = delta_beta(a, tile.row + least(j, last), GROUP_Y);
    if (i == 0u)
        chunk_writes[j] = j <= last ? delta_log_decay(a, tile.row + j, GROUP_Y, rate, bias) : 0.0f;
    float keys = 0.0f, mixed = 0.0f, q_squares = 0.0f, k_squares = 0.0f;
    EACH (held, CHUNK_HELD) {
        uint staged = i * CHUNK_STRIDE + j + held * DELTA_CHUNK; /* by this thread */
        q_squares = add_dot(q_squares, chunk_queries[staged], chunk_queries[staged]);
        k_squares = add_dot(k_squares, chunk_keys[staged], chunk_keys[staged]);
    }
    float k_scale = delta_key_scale(a, team_sum(k_squares, DELTA_CHUNK));
    float q_scale = delta_query_scale(a, team_sum(q_squares, DELTA_CHUNK));
    if (j == 0u) chunk_writes[DELTA_CHUNK + i] = k_scale;
    BARRIER();
    for (uint four = 0u; 4u * four < a.key_width; four++) {
        float4 q = chunk_queries[i * CHUNK_STRIDE + four], k = chunk_keys[i * CHUNK_STRIDE + four];
        float4 other = chunk_keys[j * CHUNK_STRIDE + four];
        keys = add_dot(keys, k, other);
        mixed = add_dot(mixed, q, other);
    }
    float until = 0.0f, between = 0.0f, after = 0.0f;
    EACH (token, DELTA_CHUNK) {
        if (token <= i) until += chunk_writes[token];
        if (token <= i && token > j) between += chunk_writes[token];
        if (token > i) after += chunk_writes[token];
    }
    float link = exponential(between) * chunk_writes[DELTA_CHUNK + j];
    chunk_errors[THREAD] = j < i && i <= last ? beta * k_scale * link * keys : 0.0f;
    if (i <= last) {
        address factors = factors_of(a, tile.row + i);
        STORE_FLOAT(factors, FACTOR_ANSWER + j, j <= i ? q_scale * link * mixed : 0.0f);
        float4 scales = four_floats(exponential(until) * k_scale, exponential(until) * q_scale,
                                    exponential(after) * k_scale, exponential(until + after));
        if (j == 0u) STORE_FLOAT4(factors, FACTOR_RECALL / 4u, scales);
    }
    BARRIER();
    if (i == 0u) invert_column(a, tile, j, column_beta);
}

FUNCTION void stage_factors(delta_arguments a, uint first_row, uint count) {
    uint token = THREAD / DELTA_CHUNK;
    EACH (i, 3u) {
        uint at = THREAD % DELTA_CHUNK + i * DELTA_CHUNK;
        if (at >= DELTA_FACTOR_FLOATS) continue;
        chunk_factors[token * FACTOR_STRIDE + at] =
            token < count ? LOAD_FLOAT(factors_of(a, first_row + token), at) : 0.0f;
    }
}

/* Adds what the chunk wrote to this thread's part of its row. */
FUNCTION void advance_state(uint own, uint lane) {
    EACH (i, CHUNK_HELD) {
        uint four = lane + i * DELTA_CHUNK;
        float4 sum =
            add_scaled(four_floats(0.0f, 0.0f, 0.0f, 0.0f), chunk_state[own * CHUNK_STRIDE + four],
                       chunk_factors[FACTOR_DECAY]);
        EACH (token, DELTA_CHUNK) {
            sum = add_scaled(sum, chunk_keys[token * CHUNK_STRIDE + four],
                             chunk_errors[own * DELTA_CHUNK + token]);
        }
        chunk_state[own * CHUNK_STRIDE + four] = sum;
    }
}

/* A group takes DELTA_CHUNK rows of the state, and a thread one of them for one token. */
FUNCTION void delta_chunks(delta_arguments a) {
    span_tile span = whole_span(a.step, a.tokens, a.spans, GROUP_X);
    if (span.count < a.chunked_from) return;
    uint own = THREAD / DELTA_CHUNK, token = THREAD % DELTA_CHUNK, factors = token * FACTOR_STRIDE;
    bool is_row = GROUP_Z * DELTA_CHUNK + own < a.value_width;
    uint value_column = GROUP_Y * a.value_width + GROUP_Z * DELTA_CHUNK + own;
    address state = delta_state_row(a, span, value_column);
    AWAIT_INPUTS();
    EACH (i, CHUNK_HELD) {
        uint four = token + i * DELTA_CHUNK;
        uint first = is_row && span.position != 0u ? 4u * four : DELTA_CHUNK_WIDTH;
        chunk_state[own * CHUNK_STRIDE + four] = delta_four(a, state, 0u, first);
    }
    for (uint done = 0u; done < span.count; done += DELTA_CHUNK) {
        uint row = span.row + done + token;
        bool is_held = is_row && done + token < span.count;
        float v = is_held ? LOAD_FLOAT(row_at(a.v, row, a.v_stride), value_column) : 0.0f;
        stage_chunk(a, span.row + done, span.count - done);
        stage_factors(a, span.row + done, span.count - done);
        BARRIER();
        float recalled = 0.0f, answer = 0.0f, written = 0.0f;
        for (uint four = 0u; 4u * four < a.key_width; four++) {
            float4 s = chunk_state[own * CHUNK_STRIDE + four];
            recalled = add_dot(recalled, s, chunk_keys[token * CHUNK_STRIDE + four]);
            answer = add_dot(answer, s, chunk_queries[token * CHUNK_STRIDE + four]);
        }
        chunk_errors[THREAD] = v - recalled * chunk_factors[factors + FACTOR_RECALL];
        BARRIER();
        EACH (j, DELTA_CHUNK) {
            written = FMA(chunk_factors[factors + FACTOR_INVERSE + j],
                          chunk_errors[own * DELTA_CHUNK + j], written);
        }
        chunk_writes[THREAD] = written;
        BARRIER();
        answer *= chunk_factors[factors + FACTOR_QUERY];
        EACH (j, DELTA_CHUNK) {
            answer = FMA(chunk_factors[factors + FACTOR_ANSWER + j],
                         chunk_writes[own * DELTA_CHUNK + j], answer);
        }
        if (is_held)
            STORE_FLOAT(row_at(a.result, row, a.heads * a.value_width), value_column, answer);
        chunk_errors[THREAD] = written * chunk_factors[factors + FACTOR_WRITE];
        BARRIER();
        advance_state(own, token);
        BARRIER();
    }
    for (uint column = token; is_row && column < a.key_width; column += DELTA_CHUNK) {
        float4 four = chunk_state[own * CHUNK_STRIDE + column / 4u];
        STORE_FLOAT(state, column, float_of_four(four, column % 4u));
    }
}

#endif
