/* Moving rows of floats, four at a time. Include the dialect first. */
#include "gpu/common.h"

#ifndef FLAGS
#define FLAGS VARIANT
#endif

bool has_flag(uint flag) { return (FLAGS & flag) != 0u; }

/* Floats 4i to 4i + 3 of a row of `width`, and zeros past its end. */
vec4 load_four(address row, uint i, uint width) {
    if (!has_flag(PRODUCT_RAGGED)) return 4u * i < width ? LOAD_FLOAT4(row, i) : vec4(0.0);
    vec4 four;
    EACH (j, 4u) four[j] = 4u * i + j < width ? LOAD_FLOAT(row, 4u * i + j) : 0.0;
    return four;
}

void store_four(address row, uint i, uint width, vec4 four) {
    if (has_flag(PRODUCT_RAGGED)) {
        EACH (j, 4u) {
            if (4u * i + j < width) STORE_FLOAT(row, 4u * i + j, four[j]);
        }
    } else if (4u * i < width) {
        STORE_FLOAT4(row, i, four);
    }
}

float largest_of(vec4 four) { return max(max(four.x, four.y), max(four.z, four.w)); }
