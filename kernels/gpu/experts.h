/* What EXPERTS needs before and after its products. */
#ifndef INGOT_KERNELS_GPU_EXPERTS_H
#define INGOT_KERNELS_GPU_EXPERTS_H

#include "common.h"

SHARED(uint, listed_count, 1u);

/* A list's order varies from run to run, but no product depends on an item's place in it. */
FUNCTION void list_items(experts_arguments a) {
    address list = row_at(a.lists, GROUP_X, a.list_stride);
    uint items = LOAD_UINT(a.row_count, 0u) * a.used;
    if (THREAD == 0u) listed_count[0] = 0u;
    BARRIER();
    AWAIT_INPUTS();
    for (uint item = THREAD; item < items; item += GROUP_THREADS) {
        float expert =
            LOAD_FLOAT(row_at(a.routing, item / a.used, a.routing_stride), item % a.used);
        if (TO_UINT(expert) != GROUP_X) continue;
        uint place = SHARED_ADD(listed_count[0], 1u);
        STORE_UINT(list, 1u + place, item);
    }
    BARRIER();
    if (THREAD == 0u) STORE_UINT(list, 0u, listed_count[0]);
}

FUNCTION void sum_experts(experts_arguments a) {
    uint row = GROUP_X, column = GROUP_Y * GROUP_THREADS + THREAD;
    if (row >= LOAD_UINT(a.row_count, 0u) || column >= a.width) return;
    AWAIT_INPUTS();
    float sum = 0.0f;
    for (uint rank = 0u; rank < a.used; rank++) {
        float share = LOAD_FLOAT(row_at(a.routing, row, a.routing_stride), a.used + rank);
        sum = FMA(share, LOAD_FLOAT(row_at(a.source, row * a.used + rank, a.width), column), sum);
    }
    if (a.residual != ABSENT) sum += LOAD_FLOAT(row_at(a.residual, row, a.residual_stride), column);
    STORE_FLOAT(row_at(a.result, row, a.width), column, sum);
}

#endif
