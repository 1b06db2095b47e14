/* Rounding to 16-bit integers, for attention and for CODE_SHORT. See short_kernels in kernels.h. */
#include "cpu/common/vector.h"

enum { STEP_VECTORS = SHARE_STEP / LANES };

/* Its root is the least length, and it keeps sums of squares clear of subnormal numbers. */
#define LEAST_SQUARE 1e-30f

INLINE words nearest(floats x, float factor) {
    return (words)multiply_add(x, splat(factor), splat(ROUNDER));
}

static float round_shorts(const float *in, int count, float peak, int16_t *out) {
    floats peaks = {0}, squares = splat(LEAST_SQUARE);
    for (int at = 0; at < count; at += LANES) {
        const floats x = load_some(in + at, count - at);
        peaks = larger(peaks, magnitude(x));
        squares = multiply_add(x, x, squares);
    }
    const float by_length = sqrtf(fold(FOLD_SUM, squares)) / SHORT_NORM;
    const float by_peak = fold(FOLD_LARGEST, peaks) / peak;
    const uint32_t bits = float_to_bits(MAX_OF(by_length, by_peak));
    const float scale = isfinite(by_length) ? float_from_bits((bits + 0xffff) & 0xffff0000) : NAN;
    for (int at = 0; at < count; at += LANES)
        store_shorts(out + at, nearest(load_some(in + at, count - at), 1 / scale));
    return scale;
}

static void read_scales(const uint8_t *keys, float *key_scales, float *value_scales) {
    for (int at = 0; at < SHARE_STEP; at += LANES) {
        words both = {0};
        UNROLLED for (int pair = 0; pair < MARKED_PAIRS; pair++) {
            both |= ((words)load(keys + 4 * (pair * SHARE_STEP + at)) & 0x00010001) << pair;
        }
        store(key_scales + at, (floats)(both << 16));
        store(value_scales + at, (floats)(both & 0xffff0000));
    }
}

static void round_shares(float *shares, int rows, const float *factors, float *row_scales) {
    floats weights[STEP_VECTORS];
    UNROLLED for (int i = 0; i < STEP_VECTORS; i++) weights[i] = load(factors + i * LANES);
    for (int first = 0; first < rows; first += LANES, shares += LANES * FLOAT_STRIDE) {
        const int some = MIN_OF(LANES, rows - first);
        floats squares[LANES];
        UNROLLED for (int row = 0; row < LANES; row++) {
            squares[row] = splat(LEAST_SQUARE);
            UNROLLED for (int i = 0; i < STEP_VECTORS; i++) {
                if (row >= some) break;
                const floats x = load(shares + row * FLOAT_STRIDE + i * LANES) * weights[i];
                squares[row] = multiply_add(x, x, squares[row]);
            }
        }
        const floats scales = square_root(fold_each(FOLD_SUM, squares)) * (1.0f / SHORT_PEAK);
        const floats inverses = 1 / scales;
        store_some(row_scales + first, scales, some);
        for (int row = 0; row < some; row++) {
            float *share = shares + row * FLOAT_STRIDE;
            UNROLLED for (int i = 0; i < STEP_VECTORS; i++) {
                const floats x = load(share + i * LANES) * weights[i];
                store_shorts((int16_t *)share + i * LANES, nearest(x, inverses[row]));
            }
        }
    }
}

static const short_kernels short_set = {round_shorts, read_scales, round_shares};
