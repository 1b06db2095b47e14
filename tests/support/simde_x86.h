/* The x86 intrinsics of the CPU kernels in portable C: SIMDe's, and the few that it lacks. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

#include "base/half.h"

#define EMULATED static inline __attribute__((unused))

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

#undef _mm256_dpwssd_avx_epi32
#undef _mm512_dpwssd_epi32
#define _mm256_dpwssd_avx_epi32(sums, a, b) \
    simde_mm256_add_epi32(sums, simde_mm256_madd_epi16(a, b))
#define _mm512_dpwssd_epi32(sums, a, b) simde_mm512_add_epi32(sums, simde_mm512_madd_epi16(a, b))

#define CONVERSION(name, from_vector, from_type, to_vector, to_type, convert) \
    EMULATED to_vector name(from_vector vector) {                             \
        from_type from[16];                                                   \
        to_type to[16];                                                       \
        memcpy(from, &vector, sizeof from);                                   \
        for (int i = 0; i < 16; i++) to[i] = convert(from[i]);                \
        to_vector result;                                                     \
        memcpy(&result, to, sizeof to);                                       \
        return result;                                                        \
    }
CONVERSION(emulated_bytes, simde__m128i, int8_t, simde__m512i, int32_t, +)
CONVERSION(emulated_shorts, simde__m256i, uint16_t, simde__m512i, int32_t, +)
CONVERSION(emulated_halves, simde__m256i, uint16_t, simde__m512, float, half_to_float)
CONVERSION(emulated_to_halves, simde__m512, float, simde__m256i, uint16_t, half_from_float)

#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtepi8_epi32 emulated_bytes
#define _mm512_cvtepu16_epi32 emulated_shorts
#define _mm512_cvtph_ps emulated_halves
#define _mm512_cvtps_ph(values, rounding) emulated_to_halves(values)

/* SIMDe 0.7.4 gives this alias the arguments of the masked form. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
