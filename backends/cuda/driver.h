/* The CUDA backend's parts. It adds tensor-core products and attention to the portable kernels. */
#ifndef INGOT_CUDA_DRIVER_H
#define INGOT_CUDA_DRIVER_H

#include "gpu/lower.h"
#include "gpu/stream.h"

#include "cuda/arguments.h"

typedef struct {
    stream_device stream;
    int handle;
    void *context;
    bool is_hopper; /* whether the kernels that were loaded are Hopper's own */
    /* The most shared memory that a dispatch may ask for, with room for one group or two. */
    unsigned shared_alone, shared_paired;
    /* Leaves room for a paired group, but not for a second of its own size. */
    unsigned shared_spread;
} cuda_device;

static inline const cuda_device *cuda_of(const gpu_lowering *lowering) {
    return (const cuda_device *)lowering->device;
}

/* Ends with NULL. */
extern const void *const cuda_images[];

bool cuda_load_matrix(gpu_device *self, const weight *source, gpu_weight *to, ingot_error *error);
/* A loaded matrix, as the kernels take it. */
tiled_matrix cuda_tiled_matrix(const weight *matrix, float scale, const weight *bias,
                               const weight *scales);

void cuda_lower_matmul(gpu_lowering *lowering);
void cuda_lower_experts(gpu_lowering *lowering);
void cuda_lower_scan(gpu_lowering *lowering);
/* These return false for what only the portable kernels take. */
bool cuda_lower_route(gpu_lowering *lowering);
bool cuda_lower_delta(gpu_lowering *lowering);
bool cuda_lower_attend(gpu_lowering *lowering);

/* These two revise a whole plan. */
void cuda_choose_narrow_kernel(gpu_lowering *lowering);
void cuda_add_relays(gpu_lowering *lowering);

/* Whether an op leaves its result staged, in the result's own buffer, for the one product that
 * reads it. Both ops ask this of the first. */
bool cuda_hands_over_staged(const gpu_lowering *lowering, const op *maker);
/* Whether a product also stages its result for the next, which finishes the norm between them. */
bool cuda_begins_norm(const gpu_lowering *lowering, const op *maker);
/* Whether a NORM is left to the products that read it. */
bool cuda_folds_norm(const gpu_lowering *lowering, const op *maker);
/* Whether a ROUTE is left to the narrow EXPERTS after it. */
bool cuda_folds_route(const gpu_lowering *lowering, const op *maker);
/* Whether a ROPE_STORE is left to the ATTEND after it. */
bool cuda_attends_with(const gpu_lowering *lowering, const op *maker);
bool cuda_takes_attend(const gpu_lowering *lowering, const attend_op *attend);

static inline uint cuda_staged_rows(const gpu_lowering *lowering, operand columns) {
    return ROUND_UP(gpu_max_rows(lowering, columns), STAGED_ROW_MULTIPLE);
}

#endif
