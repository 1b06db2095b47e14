/* The scalar types' levels, search ranges and packing. kernels/quant has their diagrams. */
#include "quant/bits.h"
#include "quant/scalar.h"

static void pack_four_bits(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_fields(block + 2, codes, 32, 0, 4, 16);
}

static void pack_q4_1(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_half(block + 2, scales->min_unit);
    store_fields(block + 4, codes, 32, 0, 4, 16);
}

static void store_five_bit_codes(uint8_t *bytes, const uint8_t *codes) {
    for (int i = 0; i < 4; i++) {
        uint64_t eight;
        memcpy(&eight, codes + 8 * i, sizeof eight);
        /* The product gathers one bit of each byte in its top byte. */
        bytes[i] = (uint8_t)((eight >> 4 & 0x0101010101010101u) * 0x0102040810204080u >> 56);
    }
    store_fields(bytes + 4, codes, 32, 0, 4, 16);
}

static void pack_q5_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_five_bit_codes(block + 2, codes);
}

static void pack_q5_1(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_half(block + 2, scales->min_unit);
    store_five_bit_codes(block + 4, codes);
}

static void pack_q8_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)(codes[i] - 127);
}

static void pack_q1_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_fields(block + 2, codes, 128, 0, 1, 1);
}

static void pack_q2_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_half(block, scales->unit);
    store_fields(block + 2, codes, 64, 0, 2, 1);
}

/* Each of `run` bytes is the smallest fraction of 256 whose base-3 digits are its codes. */
static void store_ternary(uint8_t *bytes, const uint8_t *codes, int run, int digits) {
    for (int i = 0; i < run; i++) {
        int number = 0;
        for (int n = 0; n < 5; n++) number = 3 * number + (n < digits ? codes[n * run + i] : 0);
        bytes[i] = (uint8_t)((number * 256 + 242) / 243);
    }
}

static void pack_tq1_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_ternary(block, codes, 32, 5);
    store_ternary(block + 32, codes + 160, 16, 5);
    store_ternary(block + 48, codes + 240, 4, 4);
    store_half(block + 52, scales->unit);
}

static void pack_tq2_0(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_fields(block, codes, 256, 0, 2, 32);
    store_half(block + 64, scales->unit);
}

static void pack_q2_k(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    for (int i = 0; i < 16; i++) block[i] = (uint8_t)(scales->scale[i] | scales->min[i] << 4);
    store_fields(block + 16, codes, 256, 0, 2, 32);
    store_half(block + 80, scales->unit);
    store_half(block + 82, scales->min_unit);
}

static void pack_q3_k(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    uint8_t biased[16];
    for (int i = 0; i < 16; i++) biased[i] = (uint8_t)(scales->scale[i] + 32);
    store_fields(block, codes, 256, 2, 1, 32);
    store_fields(block + 32, codes, 256, 0, 2, 32);
    store_fields(block + 96, biased, 16, 0, 4, 8);
    store_fields(block + 104, biased, 16, 4, 2, 4);
    store_half(block + 108, scales->unit);
}

static void store_k_scales(uint8_t *block, const quant_scales *scales) {
    const int8_t *scale = scales->scale, *min = scales->min;
    store_half(block, scales->unit);
    store_half(block + 2, scales->min_unit);
    for (int i = 0; i < 4; i++) {
        block[4 + i] = (uint8_t)(scale[i] | (scale[i + 4] >> 4) << 6);
        block[8 + i] = (uint8_t)(min[i] | (min[i + 4] >> 4) << 6);
        block[12 + i] = (uint8_t)((scale[i + 4] & 15) | (min[i + 4] & 15) << 4);
    }
}

static void pack_q4_k(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_k_scales(block, scales);
    store_fields(block + 16, codes, 256, 0, 4, 32);
}

static void pack_q5_k(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_k_scales(block, scales);
    store_fields(block + 16, codes, 256, 4, 1, 32);
    store_fields(block + 48, codes, 256, 0, 4, 32);
}

static void pack_q6_k(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    store_fields(block, codes, 256, 0, 4, 64);
    store_fields(block + 128, codes, 256, 4, 2, 32);
    memcpy(block + 192, scales->scale, 16);
    store_half(block + 208, scales->unit);
}

static void pack_iq4_xs(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    uint8_t biased[8];
    for (int i = 0; i < 8; i++) biased[i] = (uint8_t)(scales->scale[i] + 32);
    store_half(block, scales->unit);
    store_fields(block + 2, biased, 8, 4, 2, 1);
    store_fields(block + 4, biased, 8, 0, 4, 1);
    store_fields(block + 8, codes, 256, 0, 4, 16);
}

static void pack_mxfp4(const quant_scales *scales, const uint8_t *codes, uint8_t *block) {
    uint8_t signed_codes[32];
    for (int i = 0; i < 32; i++) signed_codes[i] = codes[i] < 7 ? 15 - codes[i] : codes[i] - 7;
    block[0] = (uint8_t)((float_to_bits(scales->unit) >> 23) + 1);
    store_fields(block + 1, signed_codes, 32, 0, 4, 16);
}

static const float sign_levels[] = {-1, 1};
static const float iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
static const float fp4_levels[] = {-12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12};

#define EVEN(low, high) low, high, NULL, (high) - (low) + 1
#define NONE QUANT_NO_OFFSET
#define FREE QUANT_FREE_OFFSET
#define MINS QUANT_MINIMUMS

/* clang-format off */
static const quant_format formats[INGOT_TYPE_LIMIT] = {
    /*                 block group levels                   scales   offset 2^n    search */
    [INGOT_Q1_0]   = {128, 128, -1, 1, sign_levels, 2,      0,   0, NONE, false, {0, 0, 1},      pack_q1_0},
    [INGOT_TQ1_0]  = {256, 256, EVEN(-1, 1),                0,   0, NONE, false, {0, 3, 7},      pack_tq1_0},
    [INGOT_TQ2_0]  = {256, 256, EVEN(-1, 1),                0,   0, NONE, false, {0, 3, 7},      pack_tq2_0},
    [INGOT_Q2_0]   = { 64,  64, EVEN(-1, 2),                0,   0, NONE, false, {0, 2, 7},      pack_q2_0},
    [INGOT_Q4_0]   = { 32,  32, EVEN(-8, 7),                0,   0, NONE, false, {1.2f, 1.2f, 13}, pack_four_bits},
    [INGOT_Q4_1]   = { 32,  32, EVEN(0, 15),                0,   0, FREE, false, {0.5f, 0.75f, 6}, pack_q4_1},
    [INGOT_Q5_0]   = { 32,  32, EVEN(-16, 15),              0,   0, NONE, false, {1.5f, 0.75f, 7}, pack_q5_0},
    [INGOT_Q5_1]   = { 32,  32, EVEN(0, 31),                0,   0, FREE, false, {0.75f, 0.5f, 6}, pack_q5_1},
    [INGOT_Q8_0]   = { 32,  32, EVEN(-127, 127),            0,   0, NONE, false, {7.5f, 0, 16},  pack_q8_0},
    [INGOT_Q2_K]   = {256,  16, EVEN(0, 3),                 0,  15, MINS, false, {0.25f, 0.75f, 5}, pack_q2_k},
    [INGOT_Q3_K]   = {256,  16, EVEN(-4, 3),              -32,  31, NONE, false, {0.8f, 1.2f, 11}, pack_q3_k},
    [INGOT_Q4_K]   = {256,  32, EVEN(0, 15),                0,  63, MINS, false, {0.35f, 0.7f, 4}, pack_q4_k},
    [INGOT_Q5_K]   = {256,  32, EVEN(0, 31),                0,  63, MINS, false, {0.6f, 0.6f, 5}, pack_q5_k},
    [INGOT_Q6_K]   = {256,  16, EVEN(-32, 31),           -128, 127, NONE, false, {3.5f, 0.5f, 9}, pack_q6_k},
    [INGOT_IQ4_NL] = { 32,  32, -127, 113, iq4_levels, 16,  0,   0, NONE, false, {24, 24, 13},   pack_four_bits},
    [INGOT_IQ4_XS] = {256,  32, -127, 113, iq4_levels, 16, -32, 31, NONE, false, {24, 24, 13},   pack_iq4_xs},
    [INGOT_MXFP4]  = { 32,  32, -12, 12, fp4_levels, 15,    0,   0, NONE, true,  {0, 0, 0},      pack_mxfp4},
};
/* clang-format on */

const quant_format *quant_format_of(ingot_type type) {
    return formats[type].pack ? &formats[type] : NULL;
}
