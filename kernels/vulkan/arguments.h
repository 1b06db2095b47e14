/* The arguments and variants of the Vulkan kernels, for the host and for GLSL. Strides count
 * floats. Only the first 104 bytes of a structure are at hand as push constants. */
#ifndef INGOT_KERNELS_VULKAN_ARGUMENTS_H
#define INGOT_KERNELS_VULKAN_ARGUMENTS_H

#include "gpu/arguments.h"

/* A matrix is stored in strips of STRIP_ROWS rows, and a row is cut into spans: one block, or 64
 * weights if that is more (32 for F32). A strip holds its spans in turn, each as
 *
 *   for every 16 bytes of the span: those bytes of each row
 *   for every word left over:       that word of each row
 *
 * Zeros fill the last span and strip. Threads that each take one span of one row thus make
 * aligned, adjacent loads, whatever the size of the type's block. */
#define STRIP_ROWS 8u
#define SPAN_WEIGHTS_OF(block_weights, block_bytes) \
    ((block_weights) > 64u ? (block_weights) : ((block_bytes) == 4u ? 32u : 64u))
#define SPAN_WORDS_OF(block_weights, block_bytes) \
    ((SPAN_WEIGHTS_OF(block_weights, block_bytes) / (block_weights) * (block_bytes) + 3u) / 4u)

/* What a product's GROUP_Z is. A pair is a token and one of its `used` experts. */
#define BY_HEAD 0u   /* a matrix of the stack, with its own columns of the input and the result */
#define BY_SPLIT 1u  /* one of `used` parts of the sum, with its own columns of the result */
#define BY_PAIR 2u   /* a pair. The input has a row for each token, and the result for each pair */
#define BY_TOKEN 3u  /* a token. Its pairs' inputs lie side by side; their results are summed */
#define BY_EXPERT 4u /* an expert. Its pair p reads row p / used of the input, and writes row p */
#define PRODUCT_MODE 7u

#define PRODUCT_GATED 8u    /* the result is act(first matrix) × second matrix */
#define PRODUCT_EXTRAS 16u  /* the product_extras apply */
#define PRODUCT_RAGGED 32u  /* rows of floats are not aligned fours, or end within a span */
#define PRODUCT_FINE 64u    /* the input is rounded to 15 bits, not 8 */
#define PRODUCT_NORMED 128u /* the input is to be RMS-normalised */
#define PRODUCT_TWO_BUFFERS 256u
#define PRODUCT_GENERAL 512u     /* the rest only sizes arrays: the kernel follows extras.variant */
#define PRODUCT_ACT_SHIFT 12u    /* 4 bits: the activation */
#define PRODUCT_TOKENS_SHIFT 16u /* 8 bits: the most tokens that a group takes at once */

/* `choices` is ROUTE's result or, BY_EXPERT, list_pairs's. */
STRUCT(product_shape) {
    address matrices[2], source, result, residual, choices, row_count;
    address gain; /* or, in multiply_tiles, the scale of each row of the input */
    uint rows, columns;
    uint source_stride, result_stride, residual_stride;
    uint depth_stride; /* BY_HEAD, between the input's heads; else between rows of `choices` */
    uint used;         /* BY_HEAD, the heads */
    uint row_shift;    /* a group of multiply_spans takes 2^row_shift rows, both matrices counted */
    uint chunk_spans;  /* and holds so many spans of its input at a time */
    float epsilon;
};

STRUCT(product_extras) {
    address biases[2], expert_scales[2];
    address gate; /* laid out as the result, which becomes act(gate) × the product */
    float scales[2];
    float softcap;
    uint token_groups; /* in the dispatch. They go round again for any more entries */
    uint variant;
};

STRUCT(multiply_arguments) {
    product_shape shape;
    product_extras extras;
};

#define TILE_DEPTH 32u     /* columns in a step of multiply_tiles */
#define TILE_ROW_BYTES 80u /* those as F16, padded to spread rows over shared memory's banks */

/* Group (x, y) writes row x × heads + y: `padded` F16s, in multiply_tiles's order, and a scale. */
STRUCT(halves_arguments) {
    address source, gain, result, scales, row_count;
    uint columns, padded, source_stride, head_stride, heads;
    float epsilon;
};

/* Group x writes row x of `lists`: how many pairs have expert x, and then those pairs. */
STRUCT(list_arguments) {
    address routing, lists, row_count;
    uint routing_stride, list_stride, used;
};

/* A row of the result is the sum of `used` rows of the source, times any shares, + any residual. */
STRUCT(sum_arguments) {
    address source, shares, residual, result, row_count;
    uint width, used, share_stride, residual_stride;
};

#define ATTEND_ROTATES 1u      /* attend_token also does the ROPE_STORE before it */
#define ATTEND_EXTRAS 2u       /* there is a softcap, a gate or slopes */
#define ATTEND_NORMS 4u        /* that ROPE_STORE normalises heads */
#define ATTEND_HEADS_SHIFT 8u  /* 4 bits: the heads that a group of attend_token takes */
#define ATTEND_TYPES_SHIFT 8u  /* 4 bits each: the types of attend_matrices's keys and values */
#define ATTEND_WIDTH_SHIFT 16u /* 8 bits each: the widths of keys and values, in eights */

#define TOKEN_KEYS 8u  /* that a thread of attend_token reads at once */
#define BLOCK_KEYS 32u /* in a step of attend_matrices */
#define BLOCK_WAVES 4u

/* What finding a token's pages takes, so that it need not wait for the other arguments. */
STRUCT(token_places) {
    address step, tokens, spans, cache, counters;
    uint pool, window, splits, kv_heads, head_bytes;
    uint runs; /* of heads, for each cache head */
};

STRUCT(token_arguments) {
    token_places places;
    attend_arguments attend;
    rope_store_arguments store;
};

#endif
