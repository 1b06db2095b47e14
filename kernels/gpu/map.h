/* MAP and SELECT, and a plain read that measures the memory's speed. */
#ifndef INGOT_KERNELS_GPU_MAP_H
#define INGOT_KERNELS_GPU_MAP_H

#include "common.h"

FUNCTION void map_rows(map_arguments a) {
    uint row = GROUP_X, first = GROUP_Y * GROUP_THREADS * MAP_HELD + THREAD;
    if (row >= LOAD_UINT(a.row_count, 0u)) return;
    uint source_row = row;
    if (a.outputs != ABSENT) source_row = LOAD_UINT(a.outputs, row * OUTPUT_WORDS + OUTPUT_TOKEN);
    address source = row_at(a.source, source_row, a.source_stride);
    address factor = row_at(a.factor, row, a.factor_stride);
    address addend = row_at(a.addend, row, a.addend_stride);
    AWAIT_INPUTS();
    float x[MAP_HELD], factors[MAP_HELD], addends[MAP_HELD];
    EACH (i, MAP_HELD) {
        uint column = least(first + i * GROUP_THREADS, a.width - 1u);
        x[i] = LOAD_FLOAT(source, least(column, a.source_width - 1u));
        factors[i] = a.factor != ABSENT ? LOAD_FLOAT(factor, column) : 1.0f;
        addends[i] = a.addend != ABSENT ? LOAD_FLOAT(addend, column) : 0.0f;
    }
    EACH (i, MAP_HELD) {
        uint column = first + i * GROUP_THREADS;
        float y = soft_capped(activated(a.act, x[i]), a.softcap) * factors[i] + addends[i];
        if (column < a.width) STORE_FLOAT(row_at(a.result, row, a.width), column, y * a.scale);
    }
}

FUNCTION void read_memory(read_arguments a) {
    address source = bytes_on(a.source, GROUP_X, 16u * READ_HELD * GROUP_THREADS);
    AWAIT_INPUTS();
    uint sum = 0u;
    EACH (i, READ_HELD) {
        uint4 words = LOAD_UINT4(source, i * GROUP_THREADS + THREAD);
        sum += words.x + words.y + words.z + words.w;
    }
    /* An unlikely store keeps the loads from being optimised away. */
    if (sum == 0x9e3779b9u) STORE_UINT(a.result, 0u, sum);
}

#endif
