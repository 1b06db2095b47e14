/* NORM. A vector of up to NORM_HELD floats a thread is read once; a longer one goes in chunks. */
#ifndef INGOT_KERNELS_GPU_NORM_H
#define INGOT_KERNELS_GPU_NORM_H

#include "common.h"

STRUCT(norm_chunk) { float at[NORM_HELD]; };

FUNCTION norm_chunk norm_load(address base, uint first, uint team, uint width, float otherwise) {
    norm_chunk chunk;
    EACH (i, NORM_HELD) {
        uint column = first + i * team;
        chunk.at[i] = column < width ? LOAD_FLOAT(base, column) : otherwise;
    }
    return chunk;
}

FUNCTION float norm_total(norm_chunk x) {
    float total = 0.0f;
    EACH (i, NORM_HELD) total += x.at[i];
    return total;
}

FUNCTION float norm_squares(norm_chunk x, float mean, uint first, uint team, uint width) {
    float total = 0.0f;
    EACH (i, NORM_HELD) {
        if (first + i * team < width) total = FMA(x.at[i] - mean, x.at[i] - mean, total);
    }
    return total;
}

FUNCTION void norm_finish(norm_arguments a, norm_chunk x, uint row, uint offset, uint first) {
    if (a.bias != ABSENT) {
        norm_chunk bias = norm_load(a.bias, first, a.team, a.width, 0.0f);
        EACH (i, NORM_HELD) x.at[i] += bias.at[i];
    }
    if (a.gate != ABSENT) {
        address gates = floats_on(row_at(a.gate, row, a.gate_stride), offset);
        norm_chunk gate = norm_load(gates, first, a.team, a.width, 0.0f);
        EACH (i, NORM_HELD) x.at[i] *= silu(gate.at[i]);
    }
    if (a.residual != ABSENT) {
        address residuals = floats_on(row_at(a.residual, row, a.residual_stride), offset);
        norm_chunk residual = norm_load(residuals, first, a.team, a.width, 0.0f);
        EACH (i, NORM_HELD) x.at[i] += residual.at[i];
    }
    address result = floats_on(row_at(a.result, row, a.vectors * a.width), offset + first);
    EACH (i, NORM_HELD) {
        if (first + i * a.team < a.width) STORE_FLOAT(result, i * a.team, x.at[i]);
    }
}

FUNCTION void norm_rows(norm_arguments a) {
    uint team = a.team, lane = THREAD & (team - 1u), span = team * NORM_HELD;
    uint vector = (GROUP_X * GROUP_THREADS + THREAD) / team, rows = LOAD_UINT(a.row_count, 0u);
    if (GROUP_X * GROUP_THREADS / team >= rows * a.vectors) return;
    uint row = vector / a.vectors, offset = vector % a.vectors * a.width;
    uint width = row < rows ? a.width : 0u;
    address source = floats_on(row_at(a.source, row, a.source_stride), offset);
    uint gain_width = a.gain != ABSENT ? width : 0u;

    norm_chunk gain = norm_load(a.gain, lane, team, gain_width, 1.0f);
    AWAIT_INPUTS();
    norm_chunk x = norm_load(source, lane, team, width, 0.0f);

    float mean = 0.0f, scale = 1.0f;
    if (a.kind == KERNEL_NORM_LAYER) {
        float total = norm_total(x);
        for (uint i = lane + span; i < width; i += team) total += LOAD_FLOAT(source, i);
        mean = team_sum(total, team) / TO_FLOAT(a.width);
    }
    if (a.kind != KERNEL_NORM_NONE) {
        float squares = norm_squares(x, mean, lane, team, width);
        for (uint i = lane + span; i < width; i += team) {
            float centred = LOAD_FLOAT(source, i) - mean;
            squares = FMA(centred, centred, squares);
        }
        scale = INVERSE_SQRT(team_sum(squares, team) / TO_FLOAT(a.width) + a.epsilon);
    }

    for (uint first = lane; first < width;) {
        EACH (i, NORM_HELD) x.at[i] = (x.at[i] - mean) * scale * gain.at[i];
        norm_finish(a, x, row, offset, first);
        first += span;
        if (first >= width) break;
        gain = norm_load(a.gain, first, team, gain_width, 1.0f);
        x = norm_load(source, first, team, width, 0.0f);
    }
}

#define PLAIN_HELD (NORM_HELD / 4u)

FUNCTION void store_plain(address result, uint at, float4 x, float4 gain, float scale) {
    STORE_FLOAT4(result, at,
                 four_floats(x.x * scale * gain.x, x.y * scale * gain.y, x.z * scale * gain.z,
                             x.w * scale * gain.w));
}

/* The usual case, RMS and a gain on aligned rows, in little code: for one token, fetching a
 * kernel's instructions takes longer than running them. */
FUNCTION void norm_plain(norm_arguments a) {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address source = row_at(a.source, GROUP_X, a.source_stride);
    address result = row_at(a.result, GROUP_X, a.width);
    uint fours = a.width / 4u, beyond = THREAD + PLAIN_HELD * GROUP_THREADS;
    float4 gain[PLAIN_HELD], x[PLAIN_HELD];
    EACH (i, PLAIN_HELD)
        gain[i] = LOAD_FLOAT4(a.gain, least(THREAD + i * GROUP_THREADS, fours - 1u));
    float squares = 0.0f, share = RECIPROCAL(TO_FLOAT(a.width));
    AWAIT_INPUTS();
    EACH (i, PLAIN_HELD) x[i] = LOAD_FLOAT4(source, least(THREAD + i * GROUP_THREADS, fours - 1u));
    ROLLED for (uint at = beyond; at < fours; at += GROUP_THREADS) {
        float4 more = LOAD_FLOAT4(source, at);
        squares = add_dot(squares, more, more);
    }
    EACH (i, PLAIN_HELD) {
        if (THREAD + i * GROUP_THREADS < fours) squares = add_dot(squares, x[i], x[i]);
    }
    float scale = INVERSE_SQRT(FMA(team_sum(squares, GROUP_THREADS), share, a.epsilon));
    EACH (i, PLAIN_HELD) {
        uint at = THREAD + i * GROUP_THREADS;
        if (at < fours) store_plain(result, at, x[i], gain[i], scale);
    }
    ROLLED for (uint at = beyond; at < fours; at += GROUP_THREADS)
        store_plain(result, at, LOAD_FLOAT4(source, at), LOAD_FLOAT4(a.gain, at), scale);
}

#endif
