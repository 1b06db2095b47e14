/* Where the unpackers' grids lie at the start of a recording's tables, as X(name, its first word).
 */
#ifndef INGOT_KERNELS_VULKAN_GRIDS_H
#define INGOT_KERNELS_VULKAN_GRIDS_H

/* clang-format off */
#define GRIDS(X) \
    X(grid_iq1, 0) X(grid_iq2_s, 2048) X(grid_iq2_xs, 3072) X(grid_iq3_s, 3584) \
    X(grid_iq2_xxs, 4096) X(grid_iq3_xxs, 4352)
/* clang-format on */
#define GRID_BYTES 18432

#endif
