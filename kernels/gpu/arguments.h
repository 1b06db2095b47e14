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
