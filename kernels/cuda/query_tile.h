/* The query rows and the pages that a group of attention takes. */
#ifndef INGOT_KERNELS_CUDA_QUERY_TILE_H
#define INGOT_KERNELS_CUDA_QUERY_TILE_H

#include "fresh_rows.h"

struct query_tile {
    uint kv_head, first_column;
    uint span_first, span_position; /* the span's first token, in the step and in its sequence */
    uint first_row, rows;           /* rows is 0 where there is nothing to do */
    uint first_position, last_position;
    uint first_page, pages, splits;
    const uint *page_table;

    /* Without span_tiles, span s has the tiles from s + its first row / capacity, which leaves room
     * for all of them. */
    METHOD query_tile(const flash_arguments &a, uint capacity, uint columns,
                      uint split = blockIdx.z, uint most_splits = gridDim.z) {
        const uint *step = GLOBAL(uint, a.step), *spans = step + a.spans_at;
        const auto first_tile = [&](uint span) {
            if (a.span_tiles) return span * a.span_tiles;
            return span + spans[span * SPAN_WORDS + SPAN_FIRST] * a.sharers / capacity;
        };
        /* The last tiles have the most to do, and so start first. */
        const uint tile = gridDim.y - 1 - blockIdx.y;
        uint end = step[STEP_SPAN_COUNT],
             index = a.span_tiles ? least(tile / a.span_tiles, end - 1) : 0;
        rows = 0;
        if (step[STEP_TOKEN_COUNT] - end + 1 < a.fewest_tokens) return;
        while (!a.span_tiles && index + 1 < end) {
            const uint middle = (index + end) / 2;
            first_tile(middle) <= tile ? index = middle : end = middle;
        }
        const uint *span = spans + index * SPAN_WORDS, count = span[SPAN_COUNT];
        kv_head = blockIdx.x / a.slices;
        first_column = blockIdx.x % a.slices * columns;
        span_first = span[SPAN_FIRST];
        first_row = (tile - first_tile(index)) * capacity;
        if (count < a.fewest_tokens || count > a.most_tokens || first_row >= count * a.sharers)
            return;
        rows = least(count * a.sharers - first_row, capacity);
        span_position = step[a.tokens_at + span_first * TOKEN_WORDS + TOKEN_POSITION];
        first_position = position_of(a, 0);
        last_position = position_of(a, capacity);
        page_table = step + span[SPAN_PAGES + a.pool];

        const uint oldest = first_position >= a.window ? first_position - a.window + 1 : 0;
        const uint all = last_position / KERNEL_PAGE_TOKENS - oldest / KERNEL_PAGE_TOKENS + 1;
        const uint share = greatest(divide_up(all, most_splits * a.page_multiple) * a.page_multiple,
                                    all <= a.unsplit_pages ? all : a.least_pages);
        splits = divide_up(all, share);
        first_page = oldest / KERNEL_PAGE_TOKENS + split * share;
        pages = least(share, all - split * share);
        if (split >= splits) rows = 0;
    }

    /* Rows past the last repeat it. */
    METHOD uint in_span(uint row) const { return first_row + least(row, rows - 1); }
    METHOD uint position_of(const flash_arguments &a, uint row) const {
        return span_position + in_span(row) / a.sharers;
    }
    METHOD uint token_of(const flash_arguments &a, uint row) const {
        return span_first + in_span(row) / a.sharers;
    }
    METHOD uint head_of(const flash_arguments &a, uint row) const {
        return kv_head * a.sharers + in_span(row) % a.sharers;
    }

    /* These three are of the split's page i. */
    METHOD uint page_position(uint i) const { return (first_page + i) * KERNEL_PAGE_TOKENS; }
    METHOD bool has_fresh_rows(uint i) const { return page_position(i + 1) > span_position; }
    METHOD address head_in(const flash_arguments &a, uint i) const {
        return bytes_on(a.cache, page_table[first_page + i], a.page_bytes) + kv_head * a.head_bytes;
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

    /* Its queries, and then a key and a value for each token of the span so far. */
    METHOD uint fresh_count() const { return rows + 2 * (last_position + 1 - span_position); }
};

/* Two columns of a query, scaled, as halves. */
FUNCTION uint query_pair(const flash_arguments &a, const float2 *query, uint pair) {
    const float2 x = 2 * pair < a.keys.width ? query[pair] : float2{};
    return round_pair(x.x * a.scale, x.y * a.scale);
}

/* A token's key and value are stored by the first split and slice of the tile with its first query.
 */
FUNCTION fresh_row describe_fresh(const flash_arguments &a, const rope_store_arguments &store,
                                  const query_tile &tile, uint index) {
    if (index < tile.rows) {
        const address token = row_at(store.q, tile.token_of(a, index), store.q_stride);
        return {row_at(token, tile.head_of(a, index), store.q_head_stride),
                store.q_gain,
                ABSENT,
                nullptr,
                store.key_width,
                store.rope_width,
                tile.position_of(a, index),
                store.q_epsilon,
                a.scale};
    }
    const uint in_span = (index - tile.rows) / 2, token = tile.span_first + in_span;
    const uint cell = LOAD_UINT(store.tokens, token * TOKEN_WORDS + TOKEN_CELLS + a.pool);
    const bool is_value = (index - tile.rows) % 2;
    const cached_rows &rows = is_value ? a.values : a.keys;
    fresh_row row = {
        is_value
            ? row_at(row_at(store.v, token, store.v_stride), tile.kv_head, store.v_head_stride)
            : row_at(row_at(store.k, token, store.k_stride), tile.kv_head, store.k_head_stride),
        is_value ? store.v_gain : store.k_gain,
        ABSENT,
        nullptr,
        rows.width,
        is_value ? 0 : store.rope_width,
        tile.span_position + in_span,
        is_value ? store.v_epsilon : store.k_epsilon,
        1};
    if (!blockIdx.z && !tile.first_column && in_span * a.sharers >= tile.first_row) {
        row.cached = bytes_on(a.cache, cell / KERNEL_PAGE_TOKENS, a.page_bytes) +
                     tile.kv_head * a.head_bytes + rows.at +
                     cell % KERNEL_PAGE_TOKENS * rows.row_bytes;
    }
    return row;
}

#endif
