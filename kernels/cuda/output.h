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
template <uint COUNT>
FUNCTION void finish_all(const product_output &output, float (&y)[COUNT], float (&factors)[COUNT]) {
    float faults[COUNT];
    EACH (i, COUNT) faults[i] = 0 * (output.is_gated ? y[i] + factors[i] : y[i]);
    /* With each choice outside its loop, the numbers' steps overlap. */
    if (output.act == KERNEL_ACT_SILU) {
        EACH (i, COUNT) y[i] *= reciprocal(1 + power_of_two(-LOG2_E * y[i]));
    } else if (output.act) {
        EACH (i, COUNT) {
            y[i] = activated(output.act, y[i]);
            const float x = factors[i],
                        limited = fabsf(x) > SWIGLU_LIMIT ? copysignf(SWIGLU_LIMIT, x) : x;
            factors[i] = output.act == KERNEL_ACT_CLAMPED_SWIGLU ? limited + 1 : x;
        }
    }
    EACH (i, COUNT) y[i] = output.is_gated ? y[i] * factors[i] : y[i];
    if (output.softcap != 0)
        EACH (i, COUNT) y[i] = soft_capped(y[i], output.softcap);
    EACH (i, COUNT) y[i] += faults[i];
}

FUNCTION float finished(const product_output &output, float y, float factor) {
    float ys[] = {y}, factors[] = {factor};
    finish_all(output, ys, factors);
    return ys[0];
}

#endif
