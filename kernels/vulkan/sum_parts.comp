/* Sums a token's experts, or the parts of a split product, in a fixed order. */
#version 460
#define PUSHED sum_arguments
#include "dialect.glsl"
#include "rows.glsl"

void main() {
    uint token = GROUP_X, i = GROUP_Y * THREADS + THREAD;
    if (token >= LOAD_UINT(a.row_count, 0u)) return;
    address residual = row_at(a.residual, token, a.residual_stride);
    vec4 total = vec4(0.0), rest = a.residual != ABSENT ? load_four(residual, i, a.width) : total;
    for (uint part = 0u; part < a.used; part++) {
        float share =
            a.shares != ABSENT ? LOAD_FLOAT(a.shares, token * a.share_stride + part) : 1.0;
        total += share * load_four(row_at(a.source, token * a.used + part, a.width), i, a.width);
    }
    store_four(row_at(a.result, token, a.width), i, a.width, total + rest);
}
