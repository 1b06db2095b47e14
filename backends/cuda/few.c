/* The shape of a product for a few tokens. */
#include "cuda/products.h"

enum { MOST_SPLITS = 1 + 2 * FEW_GATHERED, MOST_INPUT_SLOTS = 6 };

/* As few as leave none with more blocks than if they filled the device. */
static uint choose_splits(const gpu_lowering *lowering, uint blocks, uint groups) {
    const uint most = MIN_OF(2 * lowering->device->processors / groups, MOST_SPLITS);
    return DIVIDE_UP(blocks, DIVIDE_UP(blocks, MAX_OF(MIN_OF(most, blocks / 2), 1)));
}

/* Returns the bytes of shared memory. */
static uint lay_out(const cuda_device *cuda, few_arguments *a) {
    wide_arguments *product = &a->product;
    const uint lengths = a->input_lengths ? product->blocks * BLOCK_LENGTH_BYTES : 0;
    product->input_slots = MIN_OF(DIVIDE_UP(product->blocks, product->splits), MOST_INPUT_SLOTS);
    a->lengths_at =
        product->input_slots * WIDE_STAGE_SLABS(FEW_TOKENS) * FEW_TOKENS * SLAB_ROW_BYTES;
    product->rings_at = a->lengths_at + ROUND_UP(lengths, RING_ALIGNMENT);
    return lay_out_rings(product, FEW_WARPS, cuda->shared_paired);
}

void emit_few(gpu_lowering *lowering, few_arguments *a, uint heads) {
    wide_arguments *product = &a->product;
    const uint groups = count_wide_groups(product, FEW_WARPS);
    product->splits = choose_splits(lowering, product->blocks, groups * heads);
    product->partials =
        gpu_take_zeros(lowering, sizeof(float) * groups * heads * (product->splits - 1) *
                                     FEW_TOKENS * FEW_GROUP_ROWS);
    const gpu_dispatch dispatch = {"multiply_few",
                                   GPU_NO_TYPE,
                                   {groups, product->splits, heads},
                                   .threads = FEW_GROUP_THREADS,
                                   .shared_bytes = lay_out(cuda_of(lowering), a)};
    gpu_emit(lowering, dispatch, a, sizeof *a);
}
