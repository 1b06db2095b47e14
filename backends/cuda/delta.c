/* Lowering DELTA, whose chunks take the tensor cores where keys are whole, aligned units. */
#include "cuda/driver.h"

bool cuda_lower_delta(gpu_lowering *lowering) {
    const delta_op *delta = &lowering->node->delta;
    const uint strides = gpu_stride(lowering, delta->q) | gpu_stride(lowering, delta->k);
    if (delta->key_width % 8 || (strides | delta->q.offset | delta->k.offset) % 4) return false;
    const delta_arguments a = lower_delta_until_chunks(lowering);
    if (a.factors) {
        EMIT_GROUPS(lowering, delta_products, DELTA_GROUP_THREADS, a, a.max_spans, a.heads,
                    DIVIDE_UP(a.value_width, DELTA_GROUP_ROWS));
    }
    return true;
}
