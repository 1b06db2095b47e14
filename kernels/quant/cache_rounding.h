/* How every backend rounds 32 values into a Q8_0 or Q4_0 block of the KV cache: no search, and
 * nothing that depends on the order of a reduction. Include a dialect first.
 *
 * The block stores the unit as F16. Codes come from rounding_inverse of the unit before that. */
#ifndef INGOT_KERNELS_CACHE_ROUNDING_H
#define INGOT_KERNELS_CACHE_ROUNDING_H

/* Zero for a unit far below F16's range, whose inverse might overflow. */
UNPACKER float rounding_inverse(float unit) {
    return unit > 1e-20f || unit < -1e-20f ? 1.0f / unit : 0.0f;
}

UNPACKER float q8_0_unit(float largest_magnitude) { return largest_magnitude / 127.0f; }

/* In [-127, 127], with halves rounded away from zero. The constant is the float just below 0.5. */
UNPACKER int q8_0_code(float value, float inverse) {
    float scaled = value * inverse;
    return TO_INT(scaled + (scaled < 0.0f ? -0.49999997f : 0.49999997f));
}

/* The value farthest from zero gets code 0, which stands for -8. */
UNPACKER float q4_0_unit(float lowest, float highest) {
    return (-lowest > highest ? lowest : highest) * -0.125f;
}

/* In [0, 15]. */
UNPACKER int q4_0_code(float value, float inverse) {
    int code = TO_INT(value * inverse + 8.5f);
    return code < 15 ? code : 15;
}

#endif
