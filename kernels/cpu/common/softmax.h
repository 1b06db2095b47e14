/* The softmax of attention, in segments. Up to LANES rows are folded together. */
#include "cpu/common/vector.h"

enum { SHARE_VECTORS = 4 };

INLINE floats row_peaks(const float *scores, int count) {
    floats peaks[2] = {splat(LOWEST_TOP), splat(LOWEST_TOP)};
    for (int at = 0; at < count; at += SHARE_VECTORS * LANES) {
        UNROLLED for (int i = 0; i < SHARE_VECTORS; i++) {
            peaks[i % 2] = larger(load(scores + at + i * LANES), peaks[i % 2]);
        }
    }
    return larger(peaks[0], peaks[1]);
}

INLINE floats row_shares(float *scores, int count, float top) {
    floats total = {0};
    for (int at = 0; at < count; at += SHARE_VECTORS * LANES) {
        floats shares[SHARE_VECTORS];
        UNROLLED for (int i = 0; i < SHARE_VECTORS; i++) {
            shares[i] = fading(load(scores + at + i * LANES) - top);
        }
        UNROLLED for (int i = 0; i < SHARE_VECTORS; i++) store(scores + at + i * LANES, shares[i]);
        total += (shares[0] + shares[1]) + (shares[2] + shares[3]);
    }
    return total;
}

static void share(float *scores, int rows, int count, const softmax_rows *out) {
    for (int first = 0; first < rows; first += LANES) {
        const int some = MIN_OF(LANES, rows - first);
        float *block = scores + first * FLOAT_STRIDE;
        floats partial[LANES];
        for (int row = 0; row < LANES; row++)
            partial[row] = row < some ? row_peaks(block + row * FLOAT_STRIDE, count) : splat(0);
        const floats tops = fold_each(FOLD_LARGEST, partial);
        for (int row = 0; row < some; row++)
            partial[row] = row_shares(block + row * FLOAT_STRIDE, count, tops[row]);
        store_some(out->tops + first, tops, some);
        store_some(out->totals + first, fold_each(FOLD_SUM, partial), some);
    }
}

static void merge(const softmax_rows *sum, const softmax_rows *more, int rows, int width) {
    for (int first = 0; first < rows; first += LANES) {
        const int some = MIN_OF(LANES, rows - first);
        const floats old_tops = load_some(sum->tops + first, some);
        const floats new_tops = load_some(more->tops + first, some);
        const floats tops = larger(old_tops, new_tops);
        const floats kept = fading(old_tops - tops), added = fading(new_tops - tops);
        const floats totals = load_some(sum->totals + first, some) * kept +
                              load_some(more->totals + first, some) * added;
        store_some(sum->tops + first, tops, some);
        store_some(sum->totals + first, totals, some);
        for (int row = 0; row < some; row++) {
            float *values = sum->values + (first + row) * sum->stride;
            const float *others = more->values + (first + row) * more->stride;
            for (int at = 0; at < width; at += LANES)
                store(values + at, multiply_add(load(others + at), splat(added[row]),
                                                load(values + at) * kept[row]));
        }
    }
}
