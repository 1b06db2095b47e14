/* Choosing the shape of a product's dispatch. */
#ifndef INGOT_CUDA_PRODUCTS_H
#define INGOT_CUDA_PRODUCTS_H

#include "cuda/driver.h"

static inline uint blocks_of(int columns) { return DIVIDE_UP((uint)columns, BLOCK_COLUMNS); }

/* Vectors of `width` floats at `source`, with no norm. */
static inline product_input plain_input(address source, uint stride, uint head_stride, uint width) {
    return (product_input){
        source, .stride = stride, .head_stride = head_stride, .width = width,
        .is_aligned = source % 16 == 0 && (stride | head_stride | width) % 4 == 0};
}

static inline product_input normed_input(const gpu_lowering *lowering, operand columns,
                                         norm_spec norm) {
    product_input input = plain_input(gpu_operand(lowering, columns), gpu_stride(lowering, columns),
                                      0, columns.width);
    input.norm = norm.kind;
    input.epsilon = norm.epsilon;
    input.gain = gpu_weight_address(norm.gain);
    input.bias = gpu_weight_address(norm.bias);
    return input;
}

/* Where `value` is the result of a folded NORM, gives that op's own input in place of `input`. */
product_input with_folded_norm(const gpu_lowering *lowering, operand value, product_input input);

static inline bool cuda_routes_in_warp(const gpu_lowering *lowering, const op *node) {
    return cuda_of(lowering)->is_hopper && node->kind == OP_ROUTE && is_plain_route(&node->route) &&
           node->route.logits.width <= MOST_WARP_EXPERTS;
}

bool matmul_is_narrow(const gpu_lowering *lowering, const matmul_op *product);
bool matmul_is_few(const gpu_lowering *lowering, const matmul_op *product);
bool experts_are_narrow(const gpu_lowering *lowering, const experts_op *experts);

/* Gives the parts their groups, of `row_tiles` each, and returns how many there are. */
static inline uint number_groups(tiled_matrix *parts, uint count, bool is_gated, uint row_tiles) {
    uint groups = 0;
    for (uint i = 0; i < (is_gated ? 1 : count); i++) {
        parts[i].first_group = groups;
        groups += DIVIDE_UP(parts[i].rows, row_tiles * WARP_ROWS);
    }
    return groups;
}

/* A staged result is written out to the end of its last block. */
static inline uint count_wide_groups(wide_arguments *a, uint warps) {
    uint rows = WIDE_UNIT_ROWS * number_groups(a->parts, a->part_count, a->output.is_gated,
                                               WIDE_UNIT_ROWS / WARP_ROWS);
    if (a->staged_result) rows = ROUND_UP(rows, BLOCK_COLUMNS);
    return DIVIDE_UP(rows, warps * WARP_ROWS >> a->output.is_gated);
}

static inline uint largest_tile(const tiled_matrix *parts, uint count) {
    uint bytes = 0;
    for (uint i = 0; i < count; i++) bytes = MAX_OF(bytes, parts[i].tile_bytes);
    return ROUND_UP(bytes, RING_ALIGNMENT);
}

static inline void count_slots(tiled_matrix *parts, uint count, uint ring_bytes) {
    for (tiled_matrix *part = parts; part < parts + count; part++)
        part->slots =
            MIN_OF(ring_bytes / ROUND_UP(part->tile_bytes, RING_ALIGNMENT), MAX_RING_SLOTS);
}

/* Gives the rings what follows `rings_at` in `room`, and returns their end. */
static inline uint lay_out_rings(wide_arguments *a, uint warps, uint room) {
    a->ring_bytes = MIN_OF((room - a->rings_at) / warps / RING_ALIGNMENT * RING_ALIGNMENT,
                           MAX_RING_SLOTS * largest_tile(a->parts, a->part_count));
    count_slots(a->parts, a->part_count, a->ring_bytes);
    return a->rings_at + warps * a->ring_bytes;
}

static inline bool is_kernel(const gpu_dispatch *dispatch, const char *prefix) {
    return !strncmp(dispatch->kernel, prefix, strlen(prefix));
}

static inline narrow_arguments *narrow_arguments_of(gpu_dispatch *dispatch) {
    return is_kernel(dispatch, "narrow") ? (narrow_arguments *)dispatch->arguments : NULL;
}

/* Whether a group of the narrow kernel can take so many vectors. A gate and its factor must also
 * have one type. */
bool narrow_suits(const gpu_lowering *lowering, const product_input *input, uint vectors);
bool narrow_applies_norm(const product_input *input);
size_t narrow_weight_bytes(const narrow_arguments *a, uint batches);
/* Chooses the fields from `runs` on, and the slots, but leaves the kernel to
 * cuda_choose_narrow_kernel. Each token reads the weights for itself. */
void emit_narrow(gpu_lowering *lowering, narrow_arguments a, uint heads, uint tokens);

/* The tokens that a group of the wide kernel should take, of so many. */
uint wide_tokens(const gpu_lowering *lowering, uint rows);
/* Chooses the splits and the use of shared memory. `jobs` is the count of the first index. */
void emit_wide(gpu_lowering *lowering, wide_arguments *a, uint tokens, uint jobs, uint heads);
/* The same for experts' jobs of up to MOST_SWEEP_TOKENS, on Hopper: for both products or neither.
 */
void emit_sweeps(gpu_lowering *lowering, const wide_arguments *product, uint tokens, uint jobs);
/* The same for up to FEW_TOKENS, on Hopper. */
void emit_few(gpu_lowering *lowering, few_arguments *a, uint heads);

/* Follows a product with splits, whose groups each have so many rows. */
void emit_join(gpu_lowering *lowering, const wide_arguments *product, uint group_rows, uint heads);
/* Emits stage_rows, with no places, or leaves its work to the join just before. */
void emit_staging(gpu_lowering *lowering, const stage_arguments *a, uint rows, uint heads);

static inline address take_staged(gpu_lowering *lowering, uint rows, uint blocks) {
    return gpu_take_scratch(lowering, (size_t)rows * blocks * BLOCK_SLABS * SLAB_ROW_BYTES);
}

#endif
