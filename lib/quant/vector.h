/* Help for loops that the compiler vectorises. Each lane sums alone and in order, so the vector
 * width never shows in a result. */
#ifndef INGOT_QUANT_VECTOR_H
#define INGOT_QUANT_VECTOR_H

enum { LANES = 16 };

#define FOR_LANES(lane) _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++) /* NOLINT */

/* Compiles a static function once for each vector width, to be chosen when the program loads.
 * That is before the thread sanitizer can run. Define QUANT_ONE_TARGET to test one width alone. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(QUANT_ONE_TARGET)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

/* For what such a function calls in its loops. */
#define INLINED static inline __attribute__((always_inline))

/* NaN gives `low`. */
INLINED float clamped(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* The nearest whole number in [low, high]. Floats near the constant are spaced by 1. */
INLINED float nearest_within(float value, float low, float high) {
    return (clamped(value, low, high) + 0x1.8p23f) - 0x1.8p23f;
}

/* Zero where the divisor is so small that the result might overflow. */
INLINED float ratio_or_zero(float dividend, float divisor) {
    return __builtin_fabsf(divisor) > 1e-24f ? dividend / divisor : 0;
}

#endif
