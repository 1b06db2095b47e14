/* AVX-512 VNNI and VBMI on AMD's cores, which have two vector adders beside their two multipliers.
 */
#define HAS_DOT
#define PAIRS_PRODUCTS true
#define SPLITS_PANELS false
#define PACKS_TRIPLES true
#define STREAM_AHEAD 0
#define BYTE_STREAM_AHEAD 1024
#include "cpu/avx512/vector.h"

INLINE words look_up_64(const uint8_t *table, words codes) {
    return (words)_mm512_permutexvar_epi8((__m512i)codes, _mm512_loadu_si512(table));
}

/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels zen4_kernels = KERNEL_SET("zen4");
