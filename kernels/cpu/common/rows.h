/* Kernels on single rows of floats, and conversions between layouts. */
#ifndef INGOT_KERNELS_CPU_ROWS_H
#define INGOT_KERNELS_CPU_ROWS_H

#include "cpu/common/vector.h"

enum { CHAINS = 4 }; /* independent sums, which hide the latency of an addition */

INLINE float fold_chains(fold_kind kind, const floats chains[CHAINS]) {
    if (kind == FOLD_SUM) return fold(kind, (chains[0] + chains[1]) + (chains[2] + chains[3]));
    return fold(kind, larger(larger(chains[0], chains[1]), larger(chains[2], chains[3])));
}

/* Runs a statement for each vector of a row, with `at` its start and `chain` its turn. */
#define EACH_VECTOR(count)                                        \
    for (int first = 0; first < (count); first += CHAINS * LANES) \
    UNROLLED for (int chain = 0, at = first; chain < CHAINS; chain++, at += LANES) if (at < (count))

static float dot(const float *a, const float *b, int count) {
    floats sums[CHAINS] = {0};
    EACH_VECTOR(count) {
        sums[chain] =
            multiply_add(load_some(a + at, count - at), load_some(b + at, count - at), sums[chain]);
    }
    return fold_chains(FOLD_SUM, sums);
}

static float largest(const float *in, int count) {
    floats peaks[CHAINS];
    UNROLLED for (int chain = 0; chain < CHAINS; chain++) peaks[chain] = splat(-INFINITY);
    EACH_VECTOR(count)
    peaks[chain] = larger(load_padded(in + at, count - at, -INFINITY), peaks[chain]);
    return fold_chains(FOLD_LARGEST, peaks);
}

static void normalise(const norm_spec *norm, const float *in, float *out, int count) {
    if (norm->kind == NORM_NONE) {
        memmove(out, in, (size_t)count * sizeof *out);
        return;
    }
    if (norm->kind == NORM_LAYER) {
        floats sums[CHAINS] = {0};
        EACH_VECTOR(count) sums[chain] += load_some(in + at, count - at);
        const float mean = fold_chains(FOLD_SUM, sums) / (float)count;
        for (int at = 0; at < count; at += LANES)
            store_some(out + at, load_some(in + at, count - at) - mean, count - at);
        in = out;
    }
    const float scale = norm_multiplier(dot(in, in, count) / (float)count + norm->epsilon);
    const float *gain = norm->gain ? (const float *)norm->gain->data : NULL;
    const float *bias = norm->bias ? (const float *)norm->bias->data : NULL;
    for (int at = 0; at < count; at += LANES) {
        floats x = load_some(in + at, count - at) * scale;
        if (gain) x *= load_some(gain + at, count - at);
        if (bias) x += load_some(bias + at, count - at);
        store_some(out + at, x, count - at);
    }
}

static void map(activation act, float softcap, const float *in, const float *factor,
                const float *addend, float *out, int count) {
    for (int at = 0; at < count; at += LANES) {
        floats x = soften(activate(act, load_some(in + at, count - at)), softcap);
        if (factor) x *= load_some(factor + at, count - at);
        if (addend) x += load_some(addend + at, count - at);
        store_some(out + at, x, count - at);
    }
}

static void blend(const float *a, float a_scale, const float *b, float b_scale, float *out,
                  int count) {
    for (int at = 0; at < count; at += LANES) {
        floats x = load_some(a + at, count - at) * a_scale;
        if (b) x = multiply_add(load_some(b + at, count - at), splat(b_scale), x);
        store_some(out + at, x, count - at);
    }
}

static float exponentials(const float *in, float shift, int count) {
    floats sums[CHAINS] = {0};
    EACH_VECTOR(count) sums[chain] += fading(load_padded(in + at, count - at, -INFINITY) - shift);
    return fold_chains(FOLD_SUM, sums);
}

static void rotate(float *x, const float *cosines, const float *sines, int width, bool halves) {
    typedef uint64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    const int count = halves ? width / 2 : width;
    for (int at = 0; at < count; at += LANES) {
        const int left = count - at;
        floats first = load_some(x + at, left), sine = load_some(sines + at, left);
        floats cosine = load_some(cosines + at, left);
        floats second = halves ? load_some(x + count + at, left)
                               : (floats)((pairs)first << 32 | (pairs)first >> 32);
        store_some(x + at, multiply_add(second, sine, first * cosine), left);
        if (halves) store_some(x + count + at, multiply_add(-first, sine, second * cosine), left);
    }
}

#ifndef HAS_TRANSPOSE
INLINE void transpose_square(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride) {
    words rows[LANES], zipped[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = (words)load(in + i * in_stride);
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + LANES / 2]);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) store(out + i * out_stride, (floats)rows[i]);
}
#endif

static void transpose(const void *in, size_t in_stride, int rows, int columns, void *out,
                      size_t out_stride) {
    for (int row = 0; row < rows; row += LANES) {
        for (int column = 0; column < columns; column += LANES) {
            const uint8_t *from = (const uint8_t *)in + row * in_stride + 4 * column;
            uint8_t *to = (uint8_t *)out + column * out_stride + 4 * row;
            if (row + LANES <= rows && column + LANES <= columns) {
                transpose_square(from, in_stride, to, out_stride);
                continue;
            }
            for (int r = 0; r < MIN_OF(LANES, rows - row); r++)
                for (int c = 0; c < MIN_OF(LANES, columns - column); c++)
                    *(loose_word *)(to + c * out_stride + 4 * r) =
                        *(const loose_word *)(from + r * in_stride + 4 * c);
        }
    }
}

static void decode_blocks(bool is_q8, const uint8_t *block, float *out, int count) {
    for (int first = 0; first < count; first += BLOCK_COLUMNS, block += is_q8 ? 34 : 18) {
        const float unit = half_to_float(block[0] | block[1] << 8);
        UNROLLED for (int at = 0; at < BLOCK_COLUMNS; at += LANES) {
            ints codes = is_q8 ? load_bytes(block + 2 + at)
                               : (load_bytes(block + 2 + at % 16) >> at / 16 * 4 & 15) - 8;
            store(out + first + at, to_floats(codes) * unit);
        }
    }
}

static void decode(ingot_type type, const uint8_t *blocks, float *out, int count) {
    if (type == INGOT_F32) {
        memcpy(out, blocks, (size_t)count * sizeof *out);
    } else if (type == INGOT_F16) {
        int at = 0;
        for (; at + LANES <= count; at += LANES) store(out + at, load_halves(blocks + 2 * at));
        for (; at < count; at++) out[at] = half_to_float(blocks[2 * at] | blocks[2 * at + 1] << 8);
    } else {
        decode_blocks(type == INGOT_Q8_0, blocks, out, count);
    }
}

static void to_halves(const float *in, uint8_t *out, int count) {
    int at = 0;
    for (; at + LANES <= count; at += LANES) store_halves(out + 2 * at, load(in + at));
    for (; at < count; at++) memcpy(out + 2 * at, &(uint16_t){half_from_float(in[at])}, 2);
}

static uint32_t stream(const uint8_t *bytes, size_t size, int count, int ahead) {
    words sum = {0};
    for (size_t at = 0; at < size; at += LINE_BYTES) {
        for (int run = 0; run < count; run++) {
            if (ahead) fetch_stream(bytes + run * size + at, ahead);
            sum += (words)load(bytes + run * size + at);
        }
    }
    return sum[0];
}

#endif
