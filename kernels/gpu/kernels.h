/* The portable kernels, as X(name, its arguments, its header in this folder less ".h"). */
#ifndef INGOT_KERNELS_GPU_KERNELS_H
#define INGOT_KERNELS_GPU_KERNELS_H

/* clang-format off */
#define ROW_KERNELS(X) \
    X(norm_rows, norm_arguments, norm)

/* Products in the file's layout, and what only they need. */
#define PRODUCT_KERNELS(X)

/* Each is made for every type of weight. */
#define TYPED_KERNELS(X)
/* clang-format on */

#endif
