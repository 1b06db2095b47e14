/* What every encoder minimises: the sum of cost × (weight - decoded weight)². */
#ifndef INGOT_QUANT_OBJECTIVE_H
#define INGOT_QUANT_OBJECTIVE_H

#include <math.h>

#include "base/half.h"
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

#endif
