/* The input of multiply_tiles. Each row is scaled to fit F16, so that no activation overflows. */
#version 460
#define PUSHED halves_arguments
#include "dialect.glsl"
#include "rows.glsl"

const float LARGEST = 4096.0;

vec4 with_gain(vec4 x, uint i) {
    return has_flag(PRODUCT_NORMED) ? x * load_four(a.gain, i, a.columns) : x;
}

uvec2 as_halves(vec4 x) {
    uvec4 bits;
    EACH (i, 4u) bits[i] = HALF_TO_BITS(x[i]);
    return bits.xy | bits.zw << 16u;
}

void main() {
    if (GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address source = floats_on(row_at(a.source, GROUP_X, a.source_stride), GROUP_Y * a.head_stride);
    float top = 0.0, squares = 0.0;
    for (uint first = THREAD; 4u * first < a.columns; first += 4u * THREADS) {
        vec4 x[4];
        EACH (i, 4u) x[i] = load_four(source, first + i * THREADS, a.columns);
        EACH (i, 4u) {
            squares += dot(x[i], x[i]);
            top = max(top, largest_of(abs(with_gain(x[i], first + i * THREADS))));
        }
    }
    float scale = max(team_max(top, THREADS) / LARGEST, 1e-30), inverse = 1.0 / scale;
    if (has_flag(PRODUCT_NORMED)) {
        scale *= norm_factor(team_sum(squares, THREADS) / float(a.columns) + a.epsilon);
    }
    uint row = GROUP_X * a.heads + GROUP_Y;
    if (THREAD == 0u) STORE_FLOAT(a.scales, row, scale);
    address result = bytes_on(a.result, row, 2u * a.padded);
    for (uint i = THREAD; 8u * i < a.padded; i += THREADS) {
        vec4 x[2];
        EACH (j, 2u)
            x[j] = with_gain(load_four(source, 2u * i + j, a.columns), 2u * i + j) * inverse;
        STORE_UINT4(result, i, uvec4(as_halves(x[0]), as_halves(x[1])));
    }
}
