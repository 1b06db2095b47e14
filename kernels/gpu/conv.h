/* CONV. A thread takes one column of a tile. The state holds a row of columns for each kept token.
 * Only a span's first tile reaches back into it, so that tile also writes the new state. */
#ifndef INGOT_KERNELS_GPU_CONV_H
#define INGOT_KERNELS_GPU_CONV_H

#include "spans.h"

/* Input `at` of a column, counting from the oldest that the tile's first token sees. */
FUNCTION float conv_input(conv_arguments a, span_tile tile, address state, uint column, uint at) {
    uint kept = a.tap_count - 1u;
    if (tile.before + at >= kept)
        return LOAD_FLOAT(row_at(a.source, tile.row + at - kept, a.source_stride), column);
    return tile.position == 0u ? 0.0f : LOAD_FLOAT(state, at * a.width + column);
}

FUNCTION void conv_tiles(conv_arguments a) {
    span_tile tile = find_tile(a.step, a.tokens, a.spans, a.max_spans, CONV_TOKENS);
    uint column = GROUP_Y * GROUP_THREADS + THREAD;
    if (tile.count == 0u || column >= a.width) return;
    address state = row_at(a.state, tile.slot, a.slot_floats);
    float bias = a.bias != ABSENT ? LOAD_FLOAT(a.bias, column) : 0.0f, sums[CONV_TOKENS];
    EACH (token, CONV_TOKENS) sums[token] = 0.0f;
    AWAIT_INPUTS();
    for (uint tap = 0u; tap < a.tap_count; tap++) {
        float factor = LOAD_FLOAT(a.taps, column * a.tap_count + tap);
        EACH (token, CONV_TOKENS) {
            if (token < tile.count)
                sums[token] =
                    FMA(conv_input(a, tile, state, column, token + tap), factor, sums[token]);
        }
    }
    EACH (token, CONV_TOKENS) {
        if (token < tile.count)
            STORE_FLOAT(row_at(a.result, tile.row + token, a.width), column,
                        silu(sums[token] + bias));
    }
    if (tile.before != 0u) return;
    for (uint at = 0u; at + 1u < a.tap_count; at++) {
        float x = conv_input(a, tile, state, column, tile.span_tokens + at);
        STORE_FLOAT(state, at * a.width + column, x);
    }
}

/* The usual four taps, whose inputs stay in registers. */
FUNCTION void conv_four(conv_arguments a) {
    span_tile tile = find_tile(a.step, a.tokens, a.spans, a.max_spans, CONV_TOKENS);
    uint column = GROUP_Y * GROUP_THREADS + THREAD;
    if (tile.count == 0u || column >= a.width) return;
    address state = floats_on(row_at(a.state, tile.slot, a.slot_floats), column);
    address source = floats_on(row_at(a.source, tile.row, a.source_stride), column);
    address result = floats_on(row_at(a.result, tile.row, a.width), column);
    float4 taps = LOAD_FLOAT4(a.taps, column);
    float bias = a.bias != ABSENT ? LOAD_FLOAT(a.bias, column) : 0.0f, kept[3];
    bool is_first = tile.before == 0u;
    EACH (i, 3u) kept[i] = is_first && tile.position != 0u ? LOAD_FLOAT(state, i * a.width) : 0.0f;
    AWAIT_INPUTS();
    EACH (i, 3u) {
        if (!is_first)
            kept[i] = LOAD_FLOAT(row_at(a.source, tile.row - 3u + i, a.source_stride), column);
    }
    ROLLED for (uint first = 0u; first < tile.count; first += CONV_HELD) {
        float x[CONV_HELD];
        EACH (i, CONV_HELD)
            x[i] = LOAD_FLOAT(source, least(first + i, tile.count - 1u) * a.source_stride);
        EACH (i, CONV_HELD) {
            if (first + i >= tile.count) continue;
            float sum = add_dot(bias, taps, four_floats(kept[0], kept[1], kept[2], x[i]));
            STORE_FLOAT(result, (first + i) * a.width, silu(sum));
            EACH (j, 2u) kept[j] = kept[j + 1u];
            kept[2] = x[i];
        }
    }
    if (!is_first) return;
    EACH (i, 3u) {
        if (tile.span_tokens > tile.count)
            kept[i] = LOAD_FLOAT(row_at(source, tile.span_tokens - 3u + i, a.source_stride), 0u);
    }
    EACH (i, 3u) STORE_FLOAT(state, i * a.width, kept[i]);
}

#endif
