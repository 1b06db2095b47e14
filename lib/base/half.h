/* F16 and BF16 to and from float. Narrowing rounds to nearest, ties to even, and NaN stays NaN.
 * Choices are made with masks, so that loops over these vectorise. */
#ifndef INGOT_BASE_HALF_H
#define INGOT_BASE_HALF_H

#include <stdint.h>
#include <string.h>

#define HALF_LARGEST 65504.0f

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint32_t bits_select(int condition, uint32_t if_true, uint32_t if_false) {
    return if_false ^ ((if_true ^ if_false) & (0u - (uint32_t)condition));
}

static inline float half_to_float(uint16_t half) {
    int32_t size = half & 0x7fff;
    uint32_t bits = ((uint32_t)size << 13) + bits_select(size >= 0x7c00, 224u << 23, 112u << 23);
    bits = bits_select(size < 0x0400, float_to_bits((float)size * 0x1p-24f), bits);
    return float_from_bits(bits | (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t half_from_float(float value) {
    uint32_t bits = float_to_bits(value), size = bits & 0x7fffffffu;
    uint32_t half = (size - (112u << 23) + 0x0fffu + (size >> 13 & 1)) >> 13;
    /* Floats from 0.5 to 1 are spaced as subnormal halves are, so the addition does the rounding.
     */
    uint32_t subnormal = float_to_bits(float_from_bits(size) + 0.5f) - float_to_bits(0.5f);
    half = bits_select(size < 113u << 23, subnormal, half);
    half = bits_select(size >= 143u << 23, 0x7c00, half);
    half = bits_select(size > 255u << 23, 0x7e00, half);
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

static inline float bf16_to_float(uint16_t bf16) { return float_from_bits((uint32_t)bf16 << 16); }

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_to_bits(value), rounded = bits + 0x7fffu + (bits >> 16 & 1);
    return (uint16_t)(bits_select((bits & 0x7fffffffu) > 255u << 23, bits | 1u << 22, rounded) >>
                      16);
}

#endif
