/* The query rows and the keys that a group of attention takes. */
#ifndef INGOT_KERNELS_CUDA_QUERY_TILE_H
#define INGOT_KERNELS_CUDA_QUERY_TILE_H

#include "device.h"

struct query_tile {
    uint kv_head, first_column;
    uint span_first, span_position; /* the span's first token, in the step and in its sequence */
    uint first_row, rows;           /* rows is 0 where there is nothing to do */
    uint first_position, last_position;
    /* The keys that it sees are divided among splits in pieces, of which the oldest is
     * `first_piece`. */
    uint first_piece, earlier_pieces, pieces, splits;
    const uint *page_table;

    /* Without span_tiles, span s has the tiles from s + its first row / capacity, which leaves room
     * for all of them. */
    METHOD query_tile(const flash_arguments &a, uint capacity, uint columns, uint piece_keys,
                      uint split = blockIdx.z, uint most_splits = gridDim.z) {
        const uint *step = GLOBAL(uint, a.step), *spans = step + a.spans_at;
        const auto first_tile = [&](uint span) {
            if (a.span_tiles.value) return span * a.span_tiles.value;
            return span + spans[span * SPAN_WORDS + SPAN_FIRST] * a.sharers.value / capacity;
        };
        /* The last tiles have the most to do, and so start first. */
        const uint tile = gridDim.y - 1 - blockIdx.y;
        uint end = step[STEP_SPAN_COUNT],
             index = a.span_tiles.value ? least(quotient(tile, a.span_tiles), end - 1) : 0;
        rows = 0;
        if (step[STEP_TOKEN_COUNT] - end + 1 < a.fewest_tokens) return;
        while (!a.span_tiles.value && index + 1 < end) {
            const uint middle = (index + end) / 2;
            first_tile(middle) <= tile ? index = middle : end = middle;
        }
        const uint *span = spans + index * SPAN_WORDS, count = span[SPAN_COUNT];
        kv_head = quotient(blockIdx.x, a.slices);
        first_column = remainder_of(blockIdx.x, a.slices) * columns;
        span_first = span[SPAN_FIRST];
        first_row = (tile - first_tile(index)) * capacity;
        if (count < a.fewest_tokens || count > a.most_tokens ||
            first_row >= count * a.sharers.value)
            return;
        rows = least(count * a.sharers.value - first_row, capacity);
        span_position = step[a.tokens_at + span_first * TOKEN_WORDS + TOKEN_POSITION];
        first_position = position_of(a, 0);
        last_position = position_of(a, capacity);
        page_table = step + span[SPAN_PAGES + a.pool];

        const uint oldest = first_position >= a.window ? first_position - a.window + 1 : 0;
        first_piece = oldest / piece_keys;
        const uint all = last_position / piece_keys - first_piece + 1;
        const uint share = greatest(
            divide_up(all, most_splits * a.piece_multiple) * a.piece_multiple, a.least_pieces);
        splits = divide_up(all, share);
        earlier_pieces = split * share;
        pieces = least(share, all - earlier_pieces);
        if (split >= splits) rows = 0;
    }

    /* Rows past the last repeat it. */
    METHOD uint in_span(uint row) const { return first_row + least(row, rows - 1); }
    METHOD uint position_of(const flash_arguments &a, uint row) const {
        return span_position + quotient(in_span(row), a.sharers);
    }
    METHOD uint token_of(const flash_arguments &a, uint row) const {
        return span_first + quotient(in_span(row), a.sharers);
    }
    METHOD uint head_of(const flash_arguments &a, uint row) const {
        return kv_head * a.sharers.value + remainder_of(in_span(row), a.sharers);
    }

    METHOD float slope_of(const flash_arguments &a, uint row) const {
        return a.slopes ? LOG2_E * LOAD_FLOAT(a.slopes, head_of(a, row)) : 0;
    }

    /* The cache head, in the page that has this position. */
    METHOD address head_at(const flash_arguments &a, uint position) const {
        return bytes_on(a.cache, page_table[position / KERNEL_PAGE_TOKENS], a.page_bytes) +
               kv_head * a.head_bytes;
    }

    METHOD const float2 *query_of(const flash_arguments &a, uint row) const {
        const address token = row_at(a.q, token_of(a, row), a.q_stride);
        return GLOBAL(float2, row_at(token, head_of(a, row), a.q_head_stride));
    }

    /* One group that waits is enough to keep the next kernel from starting too soon. */
    METHOD bool is_idle() const {
        if (!rows && !(blockIdx.x | blockIdx.y | blockIdx.z)) AWAIT_INPUTS();
        return !rows;
    }
};

/* One whose pieces are pages, from the oldest. Each `i` is of the split's. */
struct paged_tile : query_tile {
    uint first_page;

    METHOD paged_tile(const flash_arguments &a, uint capacity, uint columns,
                      uint split = blockIdx.z, uint most_splits = gridDim.z)
        : query_tile(a, capacity, columns, KERNEL_PAGE_TOKENS, split, most_splits),
          first_page(first_piece + earlier_pieces) {}

    METHOD uint pages() const { return pieces; }
    METHOD uint page_position(uint i) const { return (first_page + i) * KERNEL_PAGE_TOKENS; }
    METHOD uint live_rows(uint i) const { return last_position + 1 - page_position(i); }
    METHOD bool has_fresh_rows(uint i) const { return page_position(i + 1) > span_position; }
    METHOD address head_in(const flash_arguments &a, uint i) const {
        return head_at(a, page_position(i));
    }
};

/* Two columns of a query, scaled, as halves. */
FUNCTION uint query_pair(const flash_arguments &a, const float2 *query, uint pair) {
    const float2 x = 2 * pair < a.keys.width ? query[pair] : float2{};
    return round_pair(x.x * a.scale, x.y * a.scale);
}

#endif
