/* What follows from an instruction set's primitives: loads, reductions and elementary functions. */
#ifndef INGOT_KERNELS_CPU_VECTOR_H
#define INGOT_KERNELS_CPU_VECTOR_H

#include <math.h>

#include "base/half.h"
#include "base/memory.h"
#include "cpu/kernels.h"

#ifndef VECTOR_REGISTERS
#define VECTOR_REGISTERS 32
#endif

#ifndef PAIRS_PRODUCTS
#define PAIRS_PRODUCTS false
#endif

/* Of codes in a split panel, or 0 to keep panels whole. See panel.h. */
#ifndef MOST_STREAMS
#define MOST_STREAMS 0
#endif
#define SPLITS_PANELS (MOST_STREAMS > 0)

/* Bytes between a weight being read and the one being fetched, or 0 to leave it to the processor.
 */
#ifndef STREAM_AHEAD
#define STREAM_AHEAD 1024
#endif

/* How near that brings it, as __builtin_prefetch takes it. On some processors, fetching into the
 * first cache slows a stream down. */
#ifndef STREAM_LOCALITY
#define STREAM_LOCALITY 2
#endif

/* Whether a block's fetches come a few at a time, between its products. */
#ifndef SPREADS_FETCHES
#define SPREADS_FETCHES false
#endif

/* STREAM_AHEAD for codes of eight bits. */
#ifndef BYTE_STREAM_AHEAD
#define BYTE_STREAM_AHEAD STREAM_AHEAD
#endif

enum {
    PANEL_VECTORS = 2,
    PANEL_ROWS = PANEL_VECTORS * LANES,
    VECTOR_BYTES = 4 * LANES,
    PLANE_BYTES = PANEL_VECTORS * VECTOR_BYTES
};

_Static_assert(!SPLITS_PANELS || PLANE_BYTES % LINE_BYTES == 0, "streams hold whole cache lines");

INLINE int streams_of(int bits) {
    return SPLITS_PANELS ? stream_count(MOST_STREAMS, PANEL_ROWS, bits) : 1;
}

/* Runs a statement for each `row` of a tile and each vector `v` of a panel. */
#define EACH_CELL(rows) \
    UNROLLED for (int row = 0; row < (rows); row++) UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)

/* Adding this to a float below 2^22 leaves the nearest integer in its low bits. */
#define ROUNDER 0x1.8p23f

typedef floats loose_floats __attribute__((aligned(1), may_alias));
typedef uint32_t loose_word __attribute__((aligned(1), may_alias));

INLINE floats load(const void *from) { return *(const loose_floats *)from; }
INLINE void store(void *to, floats values) { *(loose_floats *)to = values; }
INLINE floats splat(float value) { return value - (floats){0}; }
INLINE words splat_word(const void *from) { return *(const loose_word *)from + (words){0}; }
INLINE floats to_floats(ints values) { return __builtin_convertvector(values, floats); }
INLINE floats magnitude(floats x) { return (floats)((words)x & 0x7fffffff); }

INLINE floats choose(ints mask, floats if_set, floats if_clear) {
    return (floats)(((ints)if_set & mask) | ((ints)if_clear & ~mask));
}

static __attribute__((noinline)) floats load_tail(const float *from, int count, float filler) {
    floats values = splat(filler);
    if (count > 0) memcpy(&values, from, (size_t)count * sizeof *from);
    return values;
}

static __attribute__((noinline)) void store_tail(float *to, floats values, int count) {
    if (count > 0) memcpy(to, &values, (size_t)count * sizeof *to);
}

/* These touch only the first `count` floats, which may be more than a vector or fewer than one. */
INLINE floats load_padded(const float *from, int count, float filler) {
    return __builtin_expect(count >= LANES, 1) ? load(from) : load_tail(from, count, filler);
}

INLINE floats load_some(const float *from, int count) { return load_padded(from, count, 0); }

INLINE void store_some(float *to, floats values, int count) {
    if (__builtin_expect(count >= LANES, 1))
        store(to, values);
    else
        store_tail(to, values, count);
}

INLINE void store_shorts(void *to, words values) {
    const half_shorts narrow = __builtin_convertvector(values, half_shorts);
    memcpy(to, &narrow, sizeof narrow);
}

INLINE floats load_kind(float_kind kind, const void *from) {
    if (kind == FLOAT_32 || kind == SHORT_PAIRS) return load(from);
    return kind == FLOAT_16 ? load_halves(from) : (floats)(load_shorts(from) << 16);
}

/* The address may lie outside any object. */
INLINE void fetch(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
}

/* From memory, only as far as the second cache. */
INLINE void fetch_far(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
}

INLINE void fetch_stream(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, STREAM_LOCALITY);
}

/* Fetches what lies `ahead`, unless that is 0, of `size` bytes that are being read. */
INLINE void fetch_ahead(const uint8_t *bytes, int size, int ahead) {
    if (!ahead) return;
    UNROLLED for (int at = 0; at < size; at += LINE_BYTES) fetch_stream(bytes + at, ahead);
}

typedef enum { FOLD_SUM, FOLD_LARGEST, FOLD_WORD_SUM } fold_kind;

/* Even lanes get half as many partial results of a, and odd lanes those of b. */
INLINE floats fold_pair(fold_kind kind, floats a, floats b) {
    words low = zip_low((words)a, (words)b), high = zip_high((words)a, (words)b);
    if (kind == FOLD_WORD_SUM) return (floats)(low + high);
    return kind == FOLD_SUM ? (floats)low + (floats)high : larger((floats)low, (floats)high);
}

INLINE float fold(fold_kind kind, floats x) {
    UNROLLED for (int count = LANES; count > 1; count /= 2) x = fold_pair(kind, x, x);
    return x[0];
}

/* Lane i of the result is the fold of vectors[i], all LANES of which are overwritten. */
INLINE floats fold_each(fold_kind kind, floats *vectors) {
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED for (int i = 0; i < half; i++) {
            vectors[i] = fold_pair(kind, vectors[i], vectors[i + half]);
        }
    }
    return vectors[0];
}

/* exp(x) = power × (1 + result). Below -87.7 the power is 0, and above 88.4 it is infinite. */
INLINE floats exp_parts(floats x, floats *power) {
    x = smaller(splat(89), larger(splat(-88), x));
    floats rounded = multiply_add(x, splat(1.44269504f), splat(ROUNDER + 127));
    floats n = rounded - (ROUNDER + 127);
    floats r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    *power = (floats)((words)rounded << 23);
    floats series = multiply_add(r, splat(1.39336440e-3f), splat(8.36914849e-3f));
    series = multiply_add(series, r, splat(4.16664650e-2f));
    series = multiply_add(series, r, splat(1.66665053e-1f));
    series = multiply_add(series, r, splat(0.5f));
    return multiply_add(series * r, r, r);
}

INLINE floats exponential(floats x) {
    floats power, rest = exp_parts(x, &power);
    return (rest + 1) * power;
}

/* exp(x) for x <= 0, in fewer steps. Its error grows with -x, as the result's weight in a sum
 * shrinks. It is exactly 1 at 0, and 0 below -87.7. */
INLINE floats fading(floats x) {
    x = larger(splat(-88), x);
    const floats rounded = multiply_add(x, splat(1.44269504f), splat(ROUNDER + 127));
    const floats r = multiply_add(x, splat(1.44269504f), (ROUNDER + 127) - rounded);
    floats series = multiply_add(r, splat(1.32647273e-03f), splat(9.67151305e-03f));
    series = multiply_add(series, r, splat(5.55073375e-02f));
    series = multiply_add(series, r, splat(2.40222421e-01f));
    series = multiply_add(series, r, splat(6.93146978e-01f));
    return multiply_add(series, r, splat(1)) * (floats)((words)rounded << 23);
}

INLINE floats sigmoid(floats x) { return 1 / (1 + exponential(-x)); }
INLINE floats silu(floats x) { return x / (1 + exponential(-x)); }

/* Through exp(x) - 1, which keeps its precision near 0. */
INLINE floats hyperbolic_tangent(floats x) {
    floats power, rest = exp_parts(magnitude(x) * -2, &power);
    floats less_one = multiply_add(rest, power, power - 1);
    return (floats)((words)magnitude(less_one / (less_one + 2)) | ((words)x & 0x80000000));
}

/* max(x, 0) + log(1 + e) with e = exp(-|x|), the logarithm as 2 atanh(e / (2 + e)). */
INLINE floats softplus(floats x) {
    floats e = exponential(-magnitude(x)), z = e / (e + 2), series = splat(2.0f / 15);
    UNROLLED for (int odd = 13; odd > 0; odd -= 2) {
        series = multiply_add(series, z * z, splat(2.0f / (float)odd));
    }
    return multiply_add(series, z, larger(splat(0), x));
}

INLINE floats activate(activation act, floats x) {
    switch (act) {
    case ACT_SILU: return silu(x);
    case ACT_SIGMOID: return sigmoid(x);
    case ACT_GELU:
        return x * sigmoid(x * multiply_add(x * x, splat(0.0713548163f), splat(1.59576912f)));
    case ACT_CLAMPED_SWIGLU: x = smaller(splat(7), x); return x * sigmoid(x * 1.702f);
    default: return x;
    }
}

INLINE floats soften(floats x, float cap) {
    return cap != 0 ? hyperbolic_tangent(x / cap) * cap : x;
}

#endif
