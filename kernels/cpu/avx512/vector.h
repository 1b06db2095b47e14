/* AVX-512 F, BW, DQ and VL, and VNNI if HAS_DOT is defined. */
#define LANES 16
#define BLOCK_TILE_ROWS 6
#define FLOAT_TILE_ROWS 12
#define SHORT_TILE_ROWS 8
/* Ice Lake reads fastest with a stream for each line of a block, fetched into its first cache. */
#ifndef MOST_STREAMS
#define MOST_STREAMS 16
#define STREAM_AHEAD 2048
#define STREAM_LOCALITY 3
#endif

#include "cpu/common/types.h"
#include "cpu/common/x86.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm512_min_ps(a, b); }

INLINE words zip_from(words a, words b, uint32_t first) {
    words order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return (words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(order + first), (__m512i)b);
}

INLINE words zip_low(words a, words b) { return zip_from(a, b, 0); }
INLINE words zip_high(words a, words b) { return zip_from(a, b, LANES / 2); }

INLINE floats load_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }

INLINE void store_halves(void *to, floats values) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE words load_shorts(const void *from) {
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

INLINE ints load_bytes(const void *from) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE void store_bytes(void *to, ints values) {
    _mm_storeu_si128(to, _mm512_cvtsepi32_epi8((__m512i)values));
}

INLINE words look_up(const uint8_t *table, words codes) {
    __m512i tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (words)_mm512_shuffle_epi8(tables, (__m512i)codes);
}

#ifdef HAS_DOT
#define HAS_SHORT_DOT

INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }

INLINE words dot_shorts(words sums, words a, words b) {
    return (words)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE words dot_bytes(words sums, words levels, words input) {
    return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)levels, (__m512i)input);
}
#else
INLINE shorts pair_products(words levels, words input) {
    return (shorts)_mm512_maddubs_epi16((__m512i)levels, (__m512i)input);
}

INLINE words widen_pairs(shorts pairs, int factor) {
    return (words)_mm512_madd_epi16((__m512i)pairs, _mm512_set1_epi16((short)factor));
}
#endif
