/* NEON with the dot product instructions, which take both operands signed. */
#include <arm_neon.h>

#define LANES 4
#define BLOCK_TILE_ROWS 6
#define FLOAT_TILE_ROWS 12
#define HAS_DOT
#define HAS_PAIR_DOT
#define SIGNED_LEVELS true

#include "cpu/common/types.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats larger(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats smaller(floats a, floats b) { return vminq_f32(a, b); }
INLINE words zip_low(words a, words b) { return vzip1q_u32(a, b); }
INLINE words zip_high(words a, words b) { return vzip2q_u32(a, b); }
INLINE floats load_halves(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }
INLINE void store_halves(void *to, floats values) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(values)); }
INLINE words load_shorts(const void *from) { return vmovl_u16((uint16x4_t)vld1_u8(from)); }

INLINE ints load_bytes(const void *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(bytes))));
}

INLINE void store_bytes(void *to, ints values) {
    int16x4_t narrow = vmovn_s32(values);
    uint32_t bytes = vget_lane_u32((uint32x2_t)vmovn_s16(vcombine_s16(narrow, narrow)), 0);
    memcpy(to, &bytes, sizeof bytes);
}

INLINE words look_up(const uint8_t *table, words codes) {
    return (words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)codes);
}

INLINE words dot_pair(words sums, words first, words second, const uint8_t *input) {
    const int8x8_t eight = vld1_s8((const int8_t *)input);
    const ints partial = vdotq_lane_s32((ints)sums, (int8x16_t)first, eight, 0);
    return (words)vdotq_lane_s32(partial, (int8x16_t)second, eight, 1);
}
