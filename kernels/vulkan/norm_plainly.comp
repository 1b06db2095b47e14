/* The usual NORM, RMS with a gain over whole aligned rows, in little code. */
#version 460
#define PUSHED norm_arguments
#include "dialect.glsl"
#include "rows.glsl"

void main() {
    if (GROUP_X > 0u && GROUP_X >= LOAD_UINT(a.row_count, 0u)) return;
    address source = row_at(a.source, GROUP_X, a.source_stride);
    vec4 x[NORM_FOURS], gains[NORM_FOURS];
    float squares = 0.0;
    EACH (i, NORM_FOURS) {
        x[i] = load_four(source, i * THREADS + THREAD, a.width);
        gains[i] = load_four(a.gain, i * THREADS + THREAD, a.width);
    }
    EACH (i, NORM_FOURS) squares += dot(x[i], x[i]);
    float scale = inversesqrt(team_sum(squares, THREADS) / float(a.width) + a.epsilon);
    EACH (i, NORM_FOURS) {
        store_four(row_at(a.result, GROUP_X, a.width), i * THREADS + THREAD, a.width,
                   x[i] * scale * gains[i]);
    }
}
