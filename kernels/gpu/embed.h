/* EMBED. A thread takes one piece. */
#ifndef INGOT_KERNELS_GPU_EMBED_H
#define INGOT_KERNELS_GPU_EMBED_H

#include "weights.h"

FUNCTION void embed_rows(uint type, embed_arguments a) {
    uint row = GROUP_X, index = GROUP_Y * GROUP_THREADS + THREAD, first = index * PIECE_WEIGHTS;
    if (row >= LOAD_UINT(a.row_count, 0u) || first >= a.width) return;
    uint entry = LOAD_UINT(a.tokens, row * TOKEN_WORDS + a.field);
    float_piece found = load_weights(type, bytes_on(a.table, entry, a.row_bytes), index, a.width);
    address result = row_at(a.result, row, a.width);
    AWAIT_INPUTS();
    EACH (i, PIECE_WEIGHTS) {
        found.at[i] *= a.scale;
        if (a.field == TOKEN_POSITION && first + i < a.width)
            found.at[i] += LOAD_FLOAT(result, first + i);
    }
    EACH (i, PIECE_WEIGHTS) {
        if (first + i < a.width) STORE_FLOAT(result, first + i, found.at[i]);
    }
}

#endif
