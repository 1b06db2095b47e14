/* Staged rows: for each slab, a panel (see tensor.h) of all the rows. A run of rows that starts at
 * a multiple of 8 can be copied to shared memory as it is. Within a slab, unit u holds pair u of
 * each of the four pieces, which is the order in which lanes decode weights. */
#ifndef INGOT_KERNELS_CUDA_STAGED_H
#define INGOT_KERNELS_CUDA_STAGED_H

#include "tensor.h"

FUNCTION address staged_panel(address staged, uint rows, uint column) {
    return bytes_on(staged, column / SLAB_COLUMNS, rows * SLAB_ROW_BYTES);
}

/* Four halves, from a column that is a multiple of 4. */
FUNCTION void store_staged(address staged, uint rows, uint row, uint column, uint2 halves) {
    const address panel = staged_panel(staged, rows, column);
    const uint unit = column % 16 / 2, word = column % SLAB_COLUMNS / 16;
    STORE_UINT(panel + panel_offset(row, unit), word, halves.x);
    STORE_UINT(panel + panel_offset(row, unit + 1), word, halves.y);
}

FUNCTION void store_staged(address staged, uint rows, uint row, uint column, const float (&y)[4]) {
    store_staged(staged, rows, row, column,
                 uint2{round_pair(y[0] * INPUT_SCALE, y[1] * INPUT_SCALE),
                       round_pair(y[2] * INPUT_SCALE, y[3] * INPUT_SCALE)});
}

/* For a warp: 16 columns of 8 rows, from multiples of those, which it holds as tensor.h's sums. */
FUNCTION void store_staged_tile(address staged, uint rows, uint row, uint column,
                                const float (&y)[4]) {
    const address panel = staged_panel(staged, rows, column);
    EACH (i, 2) {
        const uint pair = round_pair(y[2 * i] * INPUT_SCALE, y[2 * i + 1] * INPUT_SCALE);
        STORE_UINT(panel + panel_offset(row + lane_index() / 4, 4 * i + lane_index() % 4),
                   column % SLAB_COLUMNS / 16, transposed(pair));
    }
}

#endif
