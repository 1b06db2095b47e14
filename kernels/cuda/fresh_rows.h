/* ROPE_STORE within attention, for short spans. A group makes its own queries, and the keys and
 * values that the step adds to its span, as halves in shared memory. */
#ifndef INGOT_KERNELS_CUDA_FRESH_ROWS_H
#define INGOT_KERNELS_CUDA_FRESH_ROWS_H

#include "relay.h"

#include "../gpu/rope_store.h"

enum { FRESH_TEAM = 8 };

/* One head of one token. Its result is rounded after `scale`, and goes to any `cached` too. */
struct fresh_row {
    address source, gain, cached;
    byte *shared;
    uint width, rope_width, position;
    float epsilon, scale;
};

/* Four of a row's pairs, as two runs of four columns. */
struct column_pairs {
    uint columns[2];
    bool are_apart; /* each pair has a column in both runs; otherwise they are neighbours */
    float4 gains[2];
    rotation turns[4];

    METHOD void prepare(const rope_store_arguments &a, const fresh_row &row, uint index) {
        const bool turns_round = 8 * index < row.rope_width;
        are_apart = turns_round && a.halves;
        columns[0] = are_apart ? 4 * index : 8 * index;
        columns[1] = columns[0] + (are_apart ? row.rope_width / 2 : 4);
        const float4 frequencies = load_if<true>(turns_round, floats_on(a.frequencies, 4 * index));
        EACH (i, 2) {
            gains[i] =
                load_if<true>(row.gain && columns[i] < row.width, floats_on(row.gain, columns[i]));
        }
        const float scale = turns_round ? row.scale * a.magnitude : row.scale;
        EACH (i, 4) {
            turns[i] = rotation_by(row.position * float_of_four(frequencies, i));
            turns[i] = {turns[i].cosine * scale, turns[i].sine * scale};
        }
        if (!row.gain) gains[0] = gains[1] = {1, 1, 1, 1};
    }

    METHOD void finish(const fresh_row &row, const float4 *source, float norm) const {
        float x[8], y[8];
        EACH (i, 8)
            x[i] = float_of_four(source[i / 4], i % 4) * float_of_four(gains[i / 4], i % 4) * norm;
        EACH (i, 4) {
            const float first = are_apart ? x[i] : x[2 * i];
            const float second = are_apart ? x[4 + i] : x[2 * i + 1];
            y[i] = first * turns[i].cosine - second * turns[i].sine;
            y[4 + i] = first * turns[i].sine + second * turns[i].cosine;
        }
        EACH (i, 8) x[i] = are_apart ? y[i] : y[i / 2 + i % 2 * 4];
        EACH (i, 2) {
            const uint2 halves = {round_pair(x[4 * i], x[4 * i + 1]),
                                  round_pair(x[4 * i + 2], x[4 * i + 3])};
            if (row.shared) *(uint2 *)(row.shared + 2 * columns[i]) = halves;
            if (row.cached && columns[i] < row.width)
                GLOBAL(uint2, row.cached)[columns[i] / 4] = halves;
        }
    }
};

/* Awaits the kernel's inputs, or their relay. Whole warps call this, with a row for each FRESH_TEAM
 * lanes. Shared memory gets SLABS slabs, with zeros past the row's width. */
template <uint SLABS>
FUNCTION void make_fresh_row(const rope_store_arguments &a, const fresh_row &row, bool is_relayed) {
    column_pairs pairs[SLABS];
    EACH (i, SLABS) pairs[i].prepare(a, row, i * FRESH_TEAM + threadIdx.x % FRESH_TEAM);
    if (!is_relayed) AWAIT_INPUTS();
    float4 source[2 * SLABS];
    const auto column = [&](uint i) { return pairs[i / 2].columns[i % 2]; };
    const auto is_present = [&](uint i) { return column(i) < row.width; };
    const auto place = [&](uint i) { return floats_on(row.source, column(i)); };
    EACH (i, 2 * SLABS) source[i] = load_if(is_present(i), place(i));
    if (is_relayed) await_rest(source, is_present, place);
    float squares = 0;
    EACH (i, 2 * SLABS) squares = add_dot(squares, source[i], source[i]);
    EACH (i, 3) squares += __shfl_xor_sync(~0u, squares, 1 << i);
    const float norm =
        row.epsilon < 0 ? 1 : norm_factor(__fdividef(squares, row.width) + row.epsilon);
    EACH (i, SLABS) pairs[i].finish(row, source + 2 * i, norm);
}

#endif
