/* One product of matrices and rows, as MATMUL and EXPERTS both ask for it. */
#ifndef INGOT_VULKAN_PRODUCT_H
#define INGOT_VULKAN_PRODUCT_H

#include "vulkan/lower.h"

/* Rows of floats or, once `scales` is set, of F16s for cooperative matrices. */
typedef struct {
    gpu_address rows, scales;
    uint stride, head_stride;
    gpu_address gain; /* if set, the rows are still to be RMS-normalised and multiplied by it */
    float epsilon;
} product_input;

typedef struct {
    const weight *matrix;
    const weight *bias, *expert_scales; /* optional */
    float scale;
} product_part;

typedef struct {
    uint mode;   /* BY_HEAD and so on */
    uint depth;  /* how many of what the mode names there are */
    uint tokens; /* the most entries that one of them has; BY_EXPERT, a likely number */
    gpu_address row_count, choices;
    uint choice_stride, used;
    product_input input;
    bool is_fine;
    product_part parts[2]; /* with a second matrix, the result is act(first) × second */
    activation act;
    float softcap;
    gpu_address result, residual;
    uint result_stride, residual_stride;
    uint rows_beside; /* of the other products that run at the same time */
    bool overlaps;    /* it needs nothing from the dispatch before it */
} product;

/* Whether a product of so many tokens wants its input from vulkan_round_input. */
bool vulkan_uses_tiles(const gpu_lowering *lowering, uint tokens);

/* Emits the rounding of an operand's rows, each of `heads` vectors `width` wide. */
product_input vulkan_round_input(gpu_lowering *lowering, product_input input, operand rows,
                                 uint heads, uint width);

void vulkan_emit_product(gpu_lowering *lowering, product job);
void vulkan_emit_sum(gpu_lowering *lowering, sum_arguments sum);

#endif
