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

/* A thread's vector. One past the last has no width, and a group with only those is idle. */
STRUCT(norm_place) {
    address source;
    uint lane, row, offset, width;
    bool is_idle;
};

FUNCTION norm_place place_of_vector(norm_arguments a) {
    uint vector = (GROUP_X * GROUP_THREADS + THREAD) / a.team, rows = LOAD_UINT(a.row_count, 0u);
    norm_place place;
    place.is_idle = GROUP_X * GROUP_THREADS >= rows * a.vectors * a.team;
    place.lane = THREAD & (a.team - 1u);
    place.row = vector / a.vectors;
    place.offset = vector % a.vectors * a.width;
    place.width = place.row < rows ? a.width : 0u;
    place.source = floats_on(row_at(a.source, place.row, a.source_stride), place.offset);
    return place;
}

FUNCTION void norm_rows(norm_arguments a) {
    norm_place place = place_of_vector(a);
    if (place.is_idle) return;
    uint team = a.team, lane = place.lane, width = place.width, span = team * NORM_HELD;
    address source = place.source;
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
        scale = norm_factor(team_sum(squares, team) / TO_FLOAT(a.width) + a.epsilon);
    }

    for (uint first = lane; first < width;) {
        EACH (i, NORM_HELD) x.at[i] = (x.at[i] - mean) * scale * gain.at[i];
        norm_finish(a, x, place.row, place.offset, first);
        first += span;
        if (first >= width) break;
        gain = norm_load(a.gain, first, team, gain_width, 1.0f);
        x = norm_load(source, first, team, width, 0.0f);
    }
}

#define PLAIN_HELD (NORM_HELD / 4u)

FUNCTION float4 four_if(bool is_present, address base, uint at) {
    return is_present ? LOAD_FLOAT4(base, at) : four_floats(0.0f, 0.0f, 0.0f, 0.0f);
}

/* `other` is the gate, or else what is added. */
FUNCTION float4 finish_plain(norm_arguments a, float4 x, float4 gain, float4 other, float scale) {
    float4 y = four_floats(x.x * gain.x, x.y * gain.y, x.z * gain.z, x.w * gain.w);
    if (a.gate == ABSENT) return add_scaled(other, y, scale);
    return four_floats(y.x * scale * silu(other.x), y.y * scale * silu(other.y),
                       y.z * scale * silu(other.z), y.w * scale * silu(other.w));
}

/* The usual cases, RMS and a gain on aligned vectors with at most a gate or a residual, in little
 * code: for one token, fetching a kernel's instructions takes longer than running them. */
FUNCTION void norm_plain(norm_arguments a) {
    norm_place place = place_of_vector(a);
    if (place.is_idle) return;
    address result = floats_on(row_at(a.result, place.row, a.vectors * a.width), place.offset);
    address others = floats_on(a.gate != ABSENT ? row_at(a.gate, place.row, a.gate_stride)
                                                : row_at(a.residual, place.row, a.residual_stride),
                               place.offset);
    bool has_others = a.gate != ABSENT || a.residual != ABSENT;
    uint fours = place.width / 4u, beyond = place.lane + PLAIN_HELD * a.team;
    float4 gain[PLAIN_HELD], x[PLAIN_HELD], other[PLAIN_HELD];
    EACH (i, PLAIN_HELD)
        gain[i] = four_if(place.lane + i * a.team < fours, a.gain, place.lane + i * a.team);
    float squares = 0.0f, share = RECIPROCAL(TO_FLOAT(a.width));
    AWAIT_INPUTS();
    EACH (i, PLAIN_HELD) {
        uint at = place.lane + i * a.team;
        x[i] = four_if(at < fours, place.source, at);
        other[i] = four_if(at < fours && has_others, others, at);
    }
    ROLLED for (uint at = beyond; at < fours; at += a.team) {
        float4 more = LOAD_FLOAT4(place.source, at);
        squares = add_dot(squares, more, more);
    }
    EACH (i, PLAIN_HELD) squares = add_dot(squares, x[i], x[i]);
    float scale = norm_factor(FMA(team_sum(squares, a.team), share, a.epsilon));
    EACH (i, PLAIN_HELD) {
        uint at = place.lane + i * a.team;
        if (at < fours) STORE_FLOAT4(result, at, finish_plain(a, x[i], gain[i], other[i], scale));
    }
    ROLLED for (uint at = beyond; at < fours; at += a.team) {
        STORE_FLOAT4(result, at,
                     finish_plain(a, LOAD_FLOAT4(place.source, at), LOAD_FLOAT4(a.gain, at),
                                  four_if(has_others, others, at), scale));
    }
}

#endif
