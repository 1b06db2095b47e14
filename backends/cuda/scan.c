/* Lowering SCAN, whose portable kernel keeps each group busy for a whole prompt. */
#include "cuda/driver.h"

enum { FEWEST_SPREAD_TOKENS = 64 };

/* Groups that start early go wherever there is room, and two on one multiprocessor hold up all the
 * rest. Asking for shared memory that they do not use keeps them apart. */
void cuda_lower_scan(gpu_lowering *lowering) {
    const cuda_device *cuda = cuda_of(lowering);
    lower_scan(lowering);
    if (lowering->failed || !cuda->is_hopper) return;
    gpu_dispatch *scan = &lowering->dispatches[lowering->dispatch_count - 1];
    if (gpu_max_span_tokens(lowering->work) >= FEWEST_SPREAD_TOKENS &&
        scan->groups[0] * scan->groups[1] <= (uint)lowering->device->processors) {
        scan->shared_bytes = cuda->shared_spread;
    }
}
