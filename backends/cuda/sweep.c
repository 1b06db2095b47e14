/* The shape of experts' products, where each has few tokens. */
#include "cuda/products.h"

enum { INPUT_SLOTS = 3 };

void emit_sweeps(gpu_lowering *lowering, const wide_arguments *product, uint tokens, uint jobs) {
    const char *kernel = tokens == 16   ? "multiply_sweeps_16"
                         : tokens == 32 ? "multiply_sweeps_32"
                                        : "multiply_sweeps_64";
    const uint rows = product->parts[0].rows;
    sweep_arguments a = {
        *product, jobs,
        DIVIDE_UP(product->staged_result ? ROUND_UP(rows, BLOCK_COLUMNS) : rows, SWEEP_ROWS)};
    a.product.input_slots = INPUT_SLOTS;
    a.product.rings_at = a.product.input_slots * WIDE_STAGE_SLABS(tokens) * tokens * SLAB_ROW_BYTES;
    const uint places = 2 * lowering->device->processors, tasks = jobs * a.job_tasks;
    const uint groups = MIN_OF(ROUND_UP(DIVIDE_UP(tasks, MOST_SWEEP_TASKS), places), tasks);
    const gpu_dispatch dispatch = {
        kernel,
        GPU_NO_TYPE,
        {groups},
        .threads = SWEEP_THREADS,
        .shared_bytes = lay_out_rings(&a.product, SWEEP_WARPS, cuda_of(lowering)->shared_paired)};
    gpu_emit(lowering, dispatch, &a, sizeof a);
}
