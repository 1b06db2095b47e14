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

FUNCTION void norm_rows(norm_arguments a) {
    uint team = a.team, lane = THREAD & (team - 1u), span = team * NORM_HELD;
    uint vector = (GROUP_X * GROUP_THREADS + THREAD) / team, rows = LOAD_UINT(a.row_count, 0u);
    if (GROUP_X * GROUP_THREADS / team >= rows * a.vectors) return;
    uint row = vector / a.vectors, offset = vector % a.vectors * a.width;
    uint width = row < rows ? a.width : 0u;
    bool gated = a.gate != ABSENT, added = a.residual != ABSENT;
    address source = floats_on(row_at(a.source, row, a.source_stride), offset);
    address residual = floats_on(row_at(a.residual, row, a.residual_stride), offset);
    address result = row_at(a.result, vector, a.width);
    /* The gate or else the residual, which travels with the input. */
    address second = gated ? floats_on(row_at(a.gate, row, a.gate_stride), offset) : residual;
    uint gain_width = a.gain != ABSENT ? width : 0u, second_width = gated || added ? width : 0u;

    norm_chunk gain = norm_load(a.gain, lane, team, gain_width, 1.0f);
    AWAIT_INPUTS();
    norm_chunk x = norm_load(source, lane, team, width, 0.0f);
    norm_chunk other = norm_load(second, lane, team, second_width, 0.0f);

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
        scale = 1.0f / SQRT(team_sum(squares, team) / TO_FLOAT(a.width) + a.epsilon);
    }

    for (uint first = lane; first < width; first += span) {
        if (first != lane) {
            gain = norm_load(a.gain, first, team, gain_width, 1.0f);
            x = norm_load(source, first, team, width, 0.0f);
            other = norm_load(second, first, team, second_width, 0.0f);
        }
        EACH (i, NORM_HELD) x.at[i] = (x.at[i] - mean) * scale * gain.at[i];
        if (a.bias != ABSENT) {
            norm_chunk bias = norm_load(a.bias, first, team, width, 0.0f);
            EACH (i, NORM_HELD) x.at[i] += bias.at[i];
        }
        if (gated) {
            EACH (i, NORM_HELD) x.at[i] *= silu(other.at[i]);
            other = norm_load(residual, first, team, added ? width : 0u, 0.0f);
        }
        EACH (i, NORM_HELD) {
            uint column = first + i * team;
            if (column < width) STORE_FLOAT(result, column, x.at[i] + other.at[i]);
        }
    }
}

#endif
