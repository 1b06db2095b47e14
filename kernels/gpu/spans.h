/* Finding a group's tokens among the step's spans. */
#ifndef INGOT_KERNELS_GPU_SPANS_H
#define INGOT_KERNELS_GPU_SPANS_H

#include "common.h"

/* Consecutive tokens of one span. A group with nothing to do gets a count of 0. */
STRUCT(span_tile) {
    uint span, slot;
    uint row, count, position;
    uint before, span_tokens; /* of the span: its tokens before the tile, and all of them */
};

FUNCTION span_tile tile_of_span(address step, address tokens, address spans, uint span, uint before,
                                uint size) {
    span_tile tile;
    tile.span = span;
    tile.before = before;
    tile.slot = tile.row = tile.count = tile.position = tile.span_tokens = 0u;
    if (span >= LOAD_UINT(step, STEP_SPAN_COUNT)) return tile;
    tile.span_tokens = LOAD_UINT(spans, span * SPAN_WORDS + SPAN_COUNT);
    if (before >= tile.span_tokens) return tile;
    tile.slot = LOAD_UINT(spans, span * SPAN_WORDS + SPAN_SLOT);
    tile.row = LOAD_UINT(spans, span * SPAN_WORDS + SPAN_FIRST) + before;
    tile.count = least(size, tile.span_tokens - before);
    tile.position = LOAD_UINT(tokens, tile.row * TOKEN_WORDS + TOKEN_POSITION);
    return tile;
}

FUNCTION span_tile whole_span(address step, address tokens, address spans, uint span) {
    return tile_of_span(step, tokens, spans, span, 0u, ~0u);
}

/* Spans are cut into tiles of `size` tokens, and groups numbered by GROUP_X find theirs with no
 * search. The first `max_spans` take the spans' first tiles. Each of the others stands for a row
 * that is a multiple of `size`, and takes the next later tile of that row's span. */
FUNCTION span_tile find_tile(address step, address tokens, address spans, uint max_spans,
                             uint size) {
    uint span = GROUP_X, before = 0u;
    if (GROUP_X >= max_spans) {
        uint row = (GROUP_X - max_spans + 1u) * size;
        if (row < LOAD_UINT(step, STEP_TOKEN_COUNT)) {
            uint owner = LOAD_UINT(tokens, row * TOKEN_WORDS + TOKEN_SPAN);
            before =
                divide_up(row - LOAD_UINT(spans, owner * SPAN_WORDS + SPAN_FIRST), size) * size;
            if (before != 0u) span = owner;
        }
    }
    return tile_of_span(step, tokens, spans, span, before, size);
}

#endif
