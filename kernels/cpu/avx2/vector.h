/* AVX2 with FMA and F16C, and AVX-VNNI if HAS_DOT is defined. */
#define LANES 8
#define VECTOR_REGISTERS 16
#define BLOCK_TILE_ROWS 6
#define FLOAT_TILE_ROWS 6
#define MOST_STREAMS 5
#define STREAM_AHEAD 2048

#include "cpu/common/types.h"
#include "cpu/common/x86.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm256_min_ps(a, b); }

INLINE words zip_low(words a, words b) {
    return (words)_mm256_permute2x128_si256(_mm256_unpacklo_epi32((__m256i)a, (__m256i)b),
                                            _mm256_unpackhi_epi32((__m256i)a, (__m256i)b), 0x20);
}

INLINE words zip_high(words a, words b) {
    return (words)_mm256_permute2x128_si256(_mm256_unpacklo_epi32((__m256i)a, (__m256i)b),
                                            _mm256_unpackhi_epi32((__m256i)a, (__m256i)b), 0x31);
}

/* Loads join the halves of rows, so that no shuffle has to cross between them. */
#define HAS_TRANSPOSE
INLINE void transpose_square(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride) {
    UNROLLED for (int half = 0; half < 2; half++) {
        __m256i rows[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            const uint8_t *from = in + i * in_stride + 16 * half;
            rows[i] = _mm256_set_m128i(_mm_loadu_si128((const void *)(from + 4 * in_stride)),
                                       _mm_loadu_si128((const void *)from));
        }
        UNROLLED for (int round = 0; round < 2; round++) {
            const __m256i a = rows[0], b = rows[1], c = rows[2], d = rows[3];
            rows[0] = _mm256_unpacklo_epi32(a, c), rows[1] = _mm256_unpackhi_epi32(a, c);
            rows[2] = _mm256_unpacklo_epi32(b, d), rows[3] = _mm256_unpackhi_epi32(b, d);
        }
        UNROLLED for (int i = 0; i < 4; i++)
            _mm256_storeu_si256((void *)(out + (4 * half + i) * out_stride), rows[i]);
    }
}

INLINE floats load_halves(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

INLINE void store_halves(void *to, floats values) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE words load_shorts(const void *from) {
    return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

INLINE ints load_bytes(const void *from) {
    int64_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (ints)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes));
}

INLINE void store_bytes(void *to, ints values) {
    __m128i narrow = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                                     _mm256_extracti128_si256((__m256i)values, 1));
    int64_t bytes = _mm_cvtsi128_si64(_mm_packs_epi16(narrow, narrow));
    memcpy(to, &bytes, sizeof bytes);
}

INLINE words look_up(const uint8_t *table, words codes) {
    __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (words)_mm256_shuffle_epi8(tables, (__m256i)codes);
}

#define HAS_SHORT_DOT

INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }

#ifdef HAS_DOT
INLINE words dot_shorts(words sums, words a, words b) {
    return (words)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}

INLINE words dot_bytes(words sums, words levels, words input) {
    return (words)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)levels, (__m256i)input);
}
#else
INLINE words dot_shorts(words sums, words a, words b) {
    return sums + (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE shorts pair_products(words levels, words input) {
    return (shorts)_mm256_maddubs_epi16((__m256i)levels, (__m256i)input);
}

INLINE words widen_pairs(shorts pairs, int factor) {
    return (words)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16((short)factor));
}
#endif
