/* From a product's sums to its results. */
#ifndef INGOT_KERNELS_CUDA_OUTPUT_H
#define INGOT_KERNELS_CUDA_OUTPUT_H

#include "device.h"

FUNCTION float scale_of(const tiled_matrix &matrix, uint stacked) {
    return matrix.scales ? matrix.scale * LOAD_FLOAT(matrix.scales, stacked) : matrix.scale;
}

FUNCTION float bias_of(const tiled_matrix &matrix, uint stacked, uint row) {
    const bool has_bias = matrix.bias && row < matrix.rows;
    return has_bias ? LOAD_FLOAT(matrix.bias, stacked * matrix.rows + row) : 0;
}

FUNCTION bool is_plain(const product_output &output) {
    return !output.act && !output.is_gated && output.softcap == 0;
}

/* All but the residual. An input that overflowed F16 gives NaN, which no squashing can hide. */
FUNCTION float finished(const product_output &output, float y, float factor) {
    const float fault = 0 * (output.is_gated ? y + factor : y);
    y = activated(output.act, y);
    if (output.act == KERNEL_ACT_CLAMPED_SWIGLU) {
        factor = (fabsf(factor) > SWIGLU_LIMIT ? copysignf(SWIGLU_LIMIT, factor) : factor) + 1;
    }
    return soft_capped(output.is_gated ? y * factor : y, output.softcap) + fault;
}

#endif
