/* AVX-512 VNNI and VBMI on AMD's cores, which have two vector adders beside their two multipliers,
 * and read memory fastest in one stream. */
#define HAS_DOT
#define PAIRS_PRODUCTS true
#define MOST_STREAMS 0
#define HAS_LOOK_UP_64
#include "cpu/avx512/vector.h"

INLINE words look_up_64(const uint8_t *table, words codes) {
    return (words)_mm512_permutexvar_epi8((__m512i)codes, _mm512_loadu_si512(table));
}
