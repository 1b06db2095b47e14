/* The vector types, for an instruction set that has defined LANES. Their operators come from the
 * compiler. The set then defines, in terms of them:
 *
 *   multiply_add(a, b, c)      a × b + c, fused if the processor can
 *   larger(a, b), smaller      b if either is NaN, or NaN
 *   zip_low(a, b), zip_high    a0 b0 a1 b1 ..., from the first or second halves
 *   load_halves, store_halves  LANES of F16
 *   load_shorts, load_bytes    LANES unsigned 16-bit or signed 8-bit numbers, widened
 *   store_bytes                the reverse, for numbers that fit
 *   look_up(table, codes)      each byte, below 16, replaced from a table of 16
 *
 * and one of these ways to multiply levels by signed input, four bytes to a lane (see dot.h):
 *
 *   pair_products(levels, input), widen_pairs(pairs, factor)   through 16-bit sums
 *   dot_bytes(sums, levels, input)                             with HAS_DOT
 *   dot_pair(sums, first, second, input)                       with HAS_PAIR_DOT too
 *   dot_square(sums, levels, upper, lower), join_halves        with HAS_SQUARE_DOT too
 *
 * With HAS_SHORT_DOT, dot_shorts(sums, a, b) adds the products of two 16-bit integers to a lane,
 * and square_root(x) is defined. With HAS_TRANSPOSE, the set has its own transpose_square.
 * With HAS_LOOK_UP_64, look_up_64(table, codes) replaces each byte by its low six bits. */
#ifndef INGOT_KERNELS_CPU_TYPES_H
#define INGOT_KERNELS_CPU_TYPES_H

#include <stdint.h>
#include <string.h>

/* Emulated and sanitized builds are for checking, and unrolling would make them slow to compile. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define INGOT_ROLLED
#endif
#endif
#if defined(INGOT_ROLLED) || defined(__SANITIZE_ADDRESS__)
#define INLINE static inline __attribute__((unused))
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t half_shorts __attribute__((vector_size(2 * LANES)));
typedef uint8_t octets __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));

#endif
