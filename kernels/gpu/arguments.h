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

/* As in graph/op.h, which only C can read. */
#define KERNEL_NORM_NONE 0u
#define KERNEL_NORM_LAYER 2u
#define KERNEL_ACT_SILU 1u
#define KERNEL_ACT_GELU 2u
#define KERNEL_ACT_SIGMOID 3u
#define KERNEL_ACT_CLAMPED_SWIGLU 4u

#endif
