/* The kernels' arguments, which the host fills. Strides count floats. `row_count` is the word of
 * the step that says how many rows there are; dispatches are sized for the most there can be. */
#ifndef INGOT_KERNELS_GPU_ARGUMENTS_H
#define INGOT_KERNELS_GPU_ARGUMENTS_H

#include "dialect.h"

#define NORM_HELD 16u /* floats that a thread keeps in registers */

/* A team of threads for each of a row's `vectors`, which are `width` wide. */
STRUCT(norm_arguments) {
    address row_count, source, result, gain, bias, gate, residual;
    uint source_stride, gate_stride, residual_stride;
    uint width, vectors, team, kind;
    float epsilon;
};

#define PIECE_WEIGHTS 16u

/* Groups: rows × runs of pieces. The `field` of each token chooses a row of the table. Positions
 * add to the result. */
STRUCT(embed_arguments) {
    address row_count, tokens, table, result;
    uint row_bytes, width, field;
    float scale;
};

#define MAP_HELD 4u

/* Groups: rows × runs of columns. With `outputs`, the source's rows are those that they name. */
STRUCT(map_arguments) {
    address row_count, outputs, source, factor, addend, result;
    uint source_stride, factor_stride, addend_stride;
    uint source_width, width, act;
    float softcap, scale;
};

#define READ_HELD 8u /* loads of 16 bytes for each thread */

STRUCT(read_arguments) { address source, result; };

#define ROPE_HELD 4u

/* Groups: runs of tokens, with a team for each, × runs of `run` heads: of q, then of any k, then of
 * any v. A norm with a negative epsilon is absent. The cache's sizes are in bytes. */
STRUCT(rope_store_arguments) {
    address step, tokens, q, k, v, q_prefix, k_prefix, q_gain, k_gain, v_gain, frequencies;
    address result, cache;
    uint q_stride, k_stride, v_stride, q_prefix_stride, k_prefix_stride;
    uint q_head_stride, k_head_stride, v_head_stride, q_prefix_head_stride, k_prefix_head_stride;
    uint heads, kv_heads, run, team, prefix_width, key_width, value_width;
    uint rope_width, halves, pool, key_type, value_type, key_bytes, value_bytes, head_bytes;
    float q_epsilon, k_epsilon, v_epsilon, magnitude;
};

#define ATTEND_QUERIES 16u
#define ATTEND_QUERY_FLOATS 4608u
#define ATTEND_CHUNK 8u /* columns that a thread reads at once */

/* Groups: tiles of spans × runs of `tile_heads` heads that share a cache head × splits. With more
 * than one split, each leaves its sums in `partials` and its top score and total in `totals`, and
 * attend_merge follows, with a group for each token × head. */
STRUCT(attend_arguments) {
    address step, tokens, spans, q, cache, sinks, slopes, gate, result, partials, totals;
    uint q_stride, gate_stride, gate_head_stride, max_spans, tile_tokens, tile_heads, splits;
    uint heads, kv_heads, key_width, value_width, value_team, window, pool;
    uint key_type, value_type, key_bytes, value_bytes, head_bytes, values_at;
    float scale, softcap;
};

/* A group for each row. In route_few, an expert has a team of 1, 2 or 4. */
STRUCT(route_arguments) {
    address row_count, logits, bias, result;
    uint logits_stride, experts, used, is_sigmoid, is_normalised, groups, groups_used, group_top;
    uint team;
    float scale;
};

#define PICK_SLICE (4u * GROUP_THREADS)
#define PICK_BUCKET 32u

/* pick_slices has groups for rows × slices. It leaves the greatest logit of each bucket in
 * `maxima`, and each slice's top and total in `totals`. pick_finish has two groups for each row. */
STRUCT(pick_arguments) {
    address row_count, outputs, logits, maxima, totals, result;
    uint logits_stride, width, slices, count;
};

#define CONV_TOKENS 16u /* at least as many as a state keeps */
#define CONV_HELD 4u    /* tokens that conv_four fetches at once */

/* Groups: tiles of spans × runs of columns. */
STRUCT(conv_arguments) {
    address step, tokens, spans, source, taps, bias, state, result;
    uint source_stride, width, tap_count, slot_floats, max_spans;
};

#define DELTA_HELD 8u
#define DELTA_ROWS 4u
#define DELTA_USUAL_WIDTH 128u
#define DELTA_CHUNK 16u
#define DELTA_CHUNK_WIDTH 128u                      /* the widest keys that go in chunks */
#define DELTA_FACTOR_FLOATS (2u * DELTA_CHUNK + 4u) /* for each token and head */

/* Spans of at least `chunked_from` tokens go to delta_factors (tiles of spans × heads) and then
 * delta_chunks; the others to delta_tokens. Both have spans × heads × runs of the state's rows. */
STRUCT(delta_arguments) {
    address step, tokens, spans, q, k, v, alpha, beta, rate, alpha_bias, state, factors, result;
    uint q_stride, k_stride, v_stride, alpha_stride, beta_stride;
    uint heads, key_heads, key_width, value_width, team, slot_floats, max_spans, chunked_from;
    uint team_rows; /* at most DELTA_ROWS */
    float epsilon;
};

#define SCAN_HELD 4u
#define SCAN_LEAST_TEAM 4u
#define SCAN_TOKENS 8u /* in a chunk, at most */

/* Groups: spans × runs of columns, with a team for each column. */
STRUCT(scan_arguments) {
    address step, tokens, spans, source, interval, b, c, gate, rate, skip, state, result;
    uint source_stride, interval_stride, b_stride, c_stride, gate_stride;
    uint width, states, team, slot_floats;
};

#define PRODUCT_ROWS 4u /* of the matrix, for each team of multiply_items */
#define TILE_ROWS 128u
#define TILE_ITEMS 64u

/* One matrix, or a stack, times items. An item is a row of the step or, with `routing`, one of its
 * `used` experts; `sharing` items in turn have the same row of the source. A factor multiplies what
 * the result holds, and is not activated.
 *
 * multiply_items has groups for items × runs of the matrix's rows × heads. multiply_tiles has tiles
 * of items × tiles of rows × heads or experts. An expert's items are in its list: a count, and then
 * their numbers. */
STRUCT(product_arguments) {
    address row_count, source, matrix, bias, scales, routing, lists, residual, result;
    uint source_stride, source_head_stride, routing_stride, list_stride, residual_stride;
    uint result_stride, rows, columns, row_bytes, used, sharing, team, act, is_factor;
    float scale, softcap;
};

/* list_items has a group for each expert, and sum_experts for rows × runs of columns. */
STRUCT(experts_arguments) {
    address row_count, routing, lists, source, residual, result;
    uint routing_stride, list_stride, residual_stride, used, width;
};

/* Words of the step and of its records, as in graph/step.h. */
#define STEP_TOKEN_COUNT 0u
#define STEP_OUTPUT_COUNT 1u
#define STEP_SPAN_COUNT 2u
#define TOKEN_ID 0u
#define TOKEN_POSITION 1u
#define TOKEN_SPAN 2u
#define TOKEN_CELLS 3u
#define TOKEN_WORDS 5u
#define OUTPUT_TOKEN 0u
#define OUTPUT_TARGET 1u
#define OUTPUT_WORDS 2u
#define SPAN_FIRST 0u
#define SPAN_COUNT 1u
#define SPAN_SLOT 2u
#define SPAN_PAGES 3u
#define SPAN_WORDS 5u

/* As in graph/op.h and ingot/quant.h, which only C can read. */
#define KERNEL_PAGE_TOKENS 64u
#define KERNEL_MAX_EXPERTS 1024u
#define KERNEL_MAX_USED 32u
#define KERNEL_F32 0u
#define KERNEL_F16 1u
#define KERNEL_Q8_0 8u
#define KERNEL_BF16 30u
#define KERNEL_F8_E4M3 43u
#define KERNEL_NORM_NONE 0u
#define KERNEL_NORM_LAYER 2u
#define KERNEL_ACT_SILU 1u
#define KERNEL_ACT_GELU 2u
#define KERNEL_ACT_SIGMOID 3u
#define KERNEL_ACT_CLAMPED_SWIGLU 4u

#endif
