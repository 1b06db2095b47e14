/* What every encoder minimises: the sum of cost × (weight - decoded weight)². */
#ifndef INGOT_QUANT_OBJECTIVE_H
#define INGOT_QUANT_OBJECTIVE_H

#include <math.h>

#include "base/half.h"
#include "base/memory.h"
#include "quant/scalar.h"
#include "quant/vector.h"

/* Keeps every square and sum finite. */
INLINED float bounded_weight(float weight) { return clamped(weight, -HALF_LARGEST, HALF_LARGEST); }

/* `importance` is relative to the block's mean, and has a floor so that a column which
 * calibration never saw is not given up. Large weights count for more than their columns say,
 * because clipping them is an error of one sign, which adds up along a row. */
INLINED float error_cost(float importance, float square_over_mean) {
    return (importance + 1e-6f) * sqrtf(1 + square_over_mean);
}

/* The nearest F16 that is finite, and is zero only for a value far below its range. */
INLINED float storable_unit(float unit) {
    float size = fabsf(unit) > 1e-12f ? clamped(fabsf(unit), 0x1p-24f, HALF_LARGEST) : 0;
    return half_to_float(half_from_float(copysignf(size, unit)));
}

/* Pads a format's levels to 16. Level k is the nearest from borders[k] up. */
INLINED void list_uneven_levels(const quant_format *format, float *levels, float *borders) {
    for (int k = 0; k < 16; k++) {
        levels[k] = format->levels[MIN_OF(k, format->level_count - 1)];
        borders[k] = 0.5f * (levels[MAX_OF(k - 1, 0)] + levels[k]);
    }
}

/* With all 16 written out, the choice is a chain of vector selections. */
INLINED float nearest_uneven(float value, const float *levels, const float *borders) {
    float level = levels[0];
#pragma GCC unroll 16
    for (int k = 1; k < 16; k++) {
        float next = levels[k];
        level = value > borders[k] ? next : level;
    }
    return level;
}

/* How far past an outer level try `index` of `tries` puts an extreme weight. */
INLINED float overshoot(const quant_format *format, int index, int tries) {
    float span = format->search.inside + format->search.outside;
    return span * (float)index / (float)MAX_OF(tries - 1, 1) - format->search.inside;
}

#endif
