/* What follows a product: scales, a bias, an activation and a residual. */
#ifndef INGOT_KERNELS_CPU_FINISH_H
#define INGOT_KERNELS_CPU_FINISH_H

#include "cpu/common/vector.h"

INLINE floats scaled_result(const scaled_sums *part, int row, int at, int width) {
    floats result = part->bias ? load_some(part->bias + at, width - at) : splat(0);
    for (int plane = row * part->planes; plane < (row + 1) * part->planes; plane++) {
        float scale = part->row_scales ? part->row_scales[plane] * part->scale : part->scale;
        result = multiply_add(load(part->sums + plane * PANEL_ROWS + at), splat(scale), result);
    }
    return result;
}

INLINE void finish_vector(const product_finish *job, int row, int at, int width) {
    floats result = activate(job->act, scaled_result(&job->first, row, at, width));
    if (job->second.sums) {
        floats up = scaled_result(&job->second, row, at, width);
        if (job->act == ACT_CLAMPED_SWIGLU) up = smaller(splat(7), larger(splat(-7), up)) + 1;
        result *= up;
    }
    result = soften(result, job->softcap);
    if (job->residual)
        result += load_some(job->residual + row * job->residual_stride + at, width - at);
    store_some(job->out + row * job->out_stride + at, result, width - at);
}

/* The result that a row of the last product's sums belongs to. */
INLINE int result_row(const product_finish *job, int row) {
    return row >> ((job->second.sums ? job->second.planes : job->first.planes) - 1);
}

static __attribute__((noinline)) void finish_rows(const product_finish *restrict job, int first,
                                                  int count) {
    const int end = result_row(job, first + count);
    if (job->width == PANEL_ROWS) {
        for (int row = result_row(job, first); row < end; row++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                finish_vector(job, row, v * LANES, PANEL_ROWS);
            }
        }
        return;
    }
    for (int row = result_row(job, first); row < end; row++)
        for (int at = 0; at < job->width; at += LANES) finish_vector(job, row, at, job->width);
}

INLINE void fetch_residual(const product_finish *job, int first, int count) {
    const int end = result_row(job, first + count);
    for (int row = result_row(job, first); job->residual && row < end; row++)
        for (int at = 0; at < PLANE_BYTES; at += LINE_BYTES)
            fetch(job->residual + row * job->residual_stride, at);
}

#endif
