/* Decoders against llama.cpp's, and what every encoder promises. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/half.h"
#include "base/memory.h"
#include "ingot/quantize.h"
#include "quant/scalar.h"
#include "quant/simple.h"

#include <cmocka.h>

enum { BLOCKS = 64, WEIGHTS = 4096, WIDTH = 256 };

static float weights[WEIGHTS], importance[WEIGHTS], decoded[BLOCKS * 256];
static uint8_t blocks[4 * WEIGHTS];

/* make_quant_expected.py makes the same inputs. */
static int next_word(uint32_t *state) {
    *state = *state * 1664525u + 1013904223u;
    return (int)(*state >> 16);
}

static int make_weights(void **unused) {
    (void)unused;
    uint32_t state = 1;
    for (int i = 0; i < WEIGHTS; i++) {
        int sum = -98304, factor = 1 + i % WIDTH * 7 % 13;
        for (int term = 0; term < 3; term++) sum += next_word(&state);
        int spread = next_word(&state) / 1024 + 32;
        weights[i] = (float)(sum * spread) * 0x1p-27f;
        importance[i] = (float)(factor * factor);
    }
    return 0;
}

static bool is_encoded_in_blocks(uint32_t type) {
    const ingot_type_info *info = ingot_type_describe(type);
    return info && info->can_encode && info->block_weights > 1;
}

static double round_trip_error(ingot_type type, const float *values, const float *factors,
                               size_t count) {
    ingot_quantize(type, values, factors, blocks, count);
    ingot_dequantize(type, blocks, decoded, count);
    double error = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        assert_true(isfinite(decoded[i]));
        error += importance[i] * pow((double)values[i] - decoded[i], 2);
        total += importance[i] * pow(values[i], 2);
    }
    return total > 0 ? error / total : error;
}

static unsigned long crc_of_random_blocks(ingot_type type) {
    size_t count = BLOCKS * (size_t)ingot_type_describe(type)->block_weights;
    uint32_t state = 1;
    for (size_t i = 0; i < ingot_type_bytes(type, count); i++)
        blocks[i] = (uint8_t)(next_word(&state) >> 8);
    ingot_dequantize(type, blocks, decoded, count);
    for (size_t i = 0; i < count; i++) decoded[i] = isnan(decoded[i]) ? 12345 : decoded[i];
    return crc32_z(0, (const uint8_t *)decoded, count * sizeof *decoded);
}

static void decodes_as_llama_cpp_and_encodes_as_well(void **unused) {
    (void)unused;
    FILE *file = fopen("tests/data/quant_types.txt", "r");
    assert_non_null(file);
    char name[16], crc[16], peer_error[16];
    int seen = 0;
    for (; fscanf(file, "%15s %15s %15s", name, crc, peer_error) == 3; seen++) {
        ingot_type type;
        assert_true(ingot_type_find(name, &type));
        if (crc_of_random_blocks(type) != strtoul(crc, NULL, 16))
            fail_msg("%s decodes wrongly", name);
        if (!is_encoded_in_blocks(type)) continue;
        double ratio =
            round_trip_error(type, weights, importance, WEIGHTS) / strtod(peer_error, NULL);
        if (ratio > 1.02) fail_msg("%s has %.3f times llama.cpp's error", name, ratio);
    }
    fclose(file);
    assert_int_equal(seen, 26);
}

/* Sanitizer builds run this as scalar code, and other machines with other vectors. A change to an
 * encoder changes the number. */
static void bytes_are_the_same_everywhere(void **unused) {
    (void)unused;
    unsigned long crc = 0;
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        for (int use = 0; is_encoded_in_blocks(type) && use < 2; use++) {
            ingot_quantize(type, weights, use ? importance : NULL, blocks, 768);
            crc = crc32_z(crc, blocks, ingot_type_bytes(type, 768));
        }
    }
    assert_int_equal(crc, 0x99759a4e);
}

static void degenerate_blocks_stay_finite(void **unused) {
    (void)unused;
    static const float constants[] = {0, 1e-30f, -1e-42f, 0.25f, -3, 60000, 3e38f};
    static const float factors[] = {0, 1e-40f, 1, 3e38f};
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        for (size_t i = 0;
             is_encoded_in_blocks(type) && i < COUNT_OF(constants) * COUNT_OF(factors); i++) {
            float values[WIDTH], same[WIDTH], value = constants[i / COUNT_OF(factors)];
            for (int j = 0; j < WIDTH; j++)
                values[j] = value, same[j] = factors[i % COUNT_OF(factors)];
            double error = round_trip_error(type, values, same, WIDTH);
            bool is_ordinary = fabsf(value) > 0.1f && fabsf(value) < 10;
            if (error > (value == 0 ? 0 : is_ordinary ? 0.2 : 1.0001))
                fail_msg("%s: error %g for %g", ingot_type_describe(type)->name, error,
                         (double)value);
        }
    }
}

static void zero_importance_counts_columns_equally(void **unused) {
    (void)unused;
    static const float zeros[WIDTH];
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        if (!is_encoded_in_blocks(type)) continue;
        double plain = round_trip_error(type, weights, NULL, WIDTH);
        assert_true(round_trip_error(type, weights, zeros, WIDTH) <= 1.05 * plain);
    }
}

static void ternary_weights_are_kept_exactly(void **unused) {
    (void)unused;
    float values[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        values[i] = 0.375f * (float)((weights[i] > 0.01f) - (weights[i] < -0.01f));
    static const ingot_type types[] = {INGOT_TQ1_0, INGOT_TQ2_0, INGOT_Q2_0, INGOT_MXFP4};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_true(round_trip_error(types[i], values, NULL, WIDTH) == 0);
}

static void the_three_steps_give_the_encoders_block(void **unused) {
    (void)unused;
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        const quant_format *format = quant_format_of(type);
        if (!format) continue;
        round_trip_error(type, weights, importance, WEIGHTS);
        quant_scales scales;
        uint8_t codes[QUANT_MAX_BLOCK], block[QUANT_MAX_BLOCK];
        quant_choose_scales(format, weights, importance, 1, &scales);
        for (int i = 0; i < format->block_weights; i++) {
            codes[i] = quant_round(format, &scales, i, weights[i]);
            assert_true(quant_restore(format, &scales, i, codes[i]) == decoded[i]);
        }
        format->pack(&scales, codes, block);
        assert_memory_equal(block, blocks, ingot_type_describe(type)->block_bytes);
    }
}

static void halves_round_to_nearest_even(void **unused) {
    (void)unused;
    for (uint16_t half = 0; half < 0x7c00; half++) {
        int exponent = half >> 10;
        float value =
            ldexpf((float)((half & 1023) | (exponent ? 1024 : 0)), MAX_OF(exponent, 1) - 25);
        float midway = value + ldexpf(1, MAX_OF(exponent, 1) - 26);
        assert_true(half_to_float(half) == value && half_from_float(-value) == (half | 0x8000));
        assert_int_equal(half_from_float(midway), half + (half & 1));
        assert_int_equal(half_from_float(nextafterf(midway, 0)), half);
        assert_int_equal(half_from_float(nextafterf(midway, INFINITY)), half + 1);
    }
    assert_true(isnan(half_to_float(half_from_float(NAN))) && isinf(half_to_float(0x7c00)));
    assert_int_equal(bf16_from_float(1 + 0x1p-8f), 0x3f80);
    assert_int_equal(bf16_from_float(1 + 0x3p-8f), 0x3f82);
    assert_true(isnan(bf16_to_float(bf16_from_float(float_from_bits(0x7f800001)))));
}

static void cache_rounding_follows_the_extreme_and_keeps_nan(void **unused) {
    (void)unused;
    float values[64] = {-4, 1.2f, 4, [32] = NAN};
    quant_round_simply(INGOT_Q4_0, values, blocks, 64);
    ingot_dequantize(INGOT_Q4_0, blocks, decoded, 64);
    assert_true(decoded[0] == -3.5f && decoded[1] == 1 && decoded[2] == 4 && isnan(decoded[32]));
}

/* The first line of that file has every mix of llama-quantize but F32, as NAME=checksum. */
static void the_mixes_listed_are_llama_cpps(void **unused) {
    (void)unused;
    char line[1024];
    FILE *file = fopen("tests/data/quant_mixes.txt", "r");
    assert_true(file && fgets(line, sizeof line, file));
    fclose(file);
    size_t count = 0;
    for (char *rest = strrchr(line, '|') + 1, *word; (word = strsep(&rest, " ")); count++) {
        assert_non_null(ingot_mix_at(count));
        assert_string_equal(ingot_mix_at(count), strsep(&word, "="));
        assert_ptr_equal(ingot_mix_find(ingot_mix_at(count)), ingot_mix_at(count));
    }
    assert_string_equal(ingot_mix_at(count), "F32");
    assert_null(ingot_mix_at(count + 1));
    assert_null(ingot_mix_at(SIZE_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_as_llama_cpp_and_encodes_as_well),
        cmocka_unit_test(bytes_are_the_same_everywhere),
        cmocka_unit_test(degenerate_blocks_stay_finite),
        cmocka_unit_test(zero_importance_counts_columns_equally),
        cmocka_unit_test(ternary_weights_are_kept_exactly),
        cmocka_unit_test(the_three_steps_give_the_encoders_block),
        cmocka_unit_test(halves_round_to_nearest_even),
        cmocka_unit_test(cache_rounding_follows_the_extreme_and_keeps_nan),
        cmocka_unit_test(the_mixes_listed_are_llama_cpps),
    };
    return cmocka_run_group_tests(tests, make_weights, NULL);
}
