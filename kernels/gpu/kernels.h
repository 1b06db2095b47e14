/* The portable kernels, as X(name, its arguments, its header in this folder less ".h"). */
#ifndef INGOT_KERNELS_GPU_KERNELS_H
#define INGOT_KERNELS_GPU_KERNELS_H

#include "../quant/block_types.h"

/* clang-format off */
#define ROW_KERNELS(X) \
    X(map_rows, map_arguments, map) \
    X(read_memory, read_arguments, map) \
    X(norm_plain, norm_arguments, norm) \
    X(norm_rows, norm_arguments, norm) \
    X(rope_store, rope_store_arguments, rope_store) \
    X(attend_tiles, attend_arguments, attend) \
    X(attend_merge, attend_arguments, attend) \
    X(route_few, route_arguments, route) \
    X(route_rows, route_arguments, route) \
    X(pick_slices, pick_arguments, pick) \
    X(pick_finish, pick_arguments, pick) \
    X(conv_four, conv_arguments, conv) \
    X(conv_tiles, conv_arguments, conv) \
    X(delta_tokens, delta_arguments, delta) \
    X(delta_usual_tokens, delta_arguments, delta) \
    X(delta_factors, delta_arguments, delta_chunks) \
    X(delta_chunks, delta_arguments, delta_chunks) \
    X(scan_tokens, scan_arguments, scan) \
    X(scan_usual_tokens, scan_arguments, scan)

/* Products in the file's layout, and what only they need. */
#define PRODUCT_KERNELS(X) \
    X(list_items, experts_arguments, experts) \
    X(sum_experts, experts_arguments, experts)

/* Each is made for every type of weight. */
#define TYPED_ROW_KERNELS(X) \
    X(embed_rows, embed_arguments, embed)
#define TYPED_PRODUCT_KERNELS(X) \
    X(multiply_items, product_arguments, multiply) \
    X(multiply_tiles, product_arguments, multiply)
#define TYPED_KERNELS(X) TYPED_ROW_KERNELS(X) TYPED_PRODUCT_KERNELS(X)

/* Every type of weight, in the form of BLOCK_TYPES. */
#define WEIGHT_TYPES(X) \
    X(F32,     f32,      0, 1, 4, 0, 0) \
    X(F16,     f16,      1, 1, 2, 0, 0) \
    X(BF16,    bf16,    30, 1, 2, 0, 0) \
    X(F8_E4M3, f8_e4m3, 43, 1, 1, 0, 0) \
    BLOCK_TYPES(X)
/* clang-format on */

#endif
