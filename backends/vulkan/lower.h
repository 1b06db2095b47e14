/* The ops that Vulkan's own kernels take, and the layout of their matrices. */
#ifndef INGOT_VULKAN_LOWER_H
#define INGOT_VULKAN_LOWER_H

#include "gpu/lower.h"
#include "vulkan/driver.h"

#include "vulkan/arguments.h"

/* A matrix in strips, as kernels/vulkan/arguments.h describes them. */
typedef struct {
    uint span_weights, span_words;
    uint spans, strips; /* of a row, and of one matrix of the stack */
} strip_shape;

strip_shape vulkan_strips_of(const weight *matrix);
bool vulkan_load_matrix(gpu_device *base, const weight *source, gpu_weight *to, ingot_error *error);

op_lowering vulkan_lower_matmul, vulkan_lower_experts;

/* False where it leaves the op to the portable kernels. */
bool vulkan_lower_attend(gpu_lowering *lowering);
/* Whether `node` is a ROPE_STORE that the ATTEND after it will do. */
bool vulkan_attends_with(const gpu_lowering *lowering, const op *node);

static inline const vulkan_adapter *adapter_of(const gpu_lowering *lowering) {
    return &((const vulkan_device *)lowering->device)->adapter;
}

/* Whether every row, and every head in it, can be read as fours of floats. */
static inline bool is_aligned(const gpu_lowering *lowering, operand columns) {
    return (columns.offset | columns.head_stride | gpu_stride(lowering, columns)) % 4 == 0;
}

#endif
