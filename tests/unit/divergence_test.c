/* The vector arithmetic against its definition in long double, and the logits file's layout. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "ingot.h"

enum { MAX_COUNT = 50001 };

static float base[MAX_COUNT], other[MAX_COUNT];
static unsigned seed = 1;
static ingot_error error;

static float uniform(void) { return (float)rand_r(&seed) / (float)RAND_MAX - 0.5f; }

static long double log_sum_of(const float *logits, int count) {
    long double sum = 0;
    for (int i = 0; i < count; i++) sum += expl(logits[i]);
    return logl(sum);
}

static void check_divergence(int count, float offset, float spread, float noise) {
    for (int i = 0; i < count; i++) {
        base[i] = offset + spread * uniform();
        other[i] = base[i] + 3 + noise * uniform();
    }
    long double base_sum = log_sum_of(base, count), other_sum = log_sum_of(other, count),
                expected = 0;
    for (int i = 0; i < count; i++) {
        expected += expl(base[i] - base_sum) * (base[i] - base_sum - other[i] + other_sum);
    }
    ingot_distribution first = ingot_distribution_of(base, count),
                       second = ingot_distribution_of(other, count);
    for (int i = 0; i < count; i++) assert_true(base[i] <= base[first.top]);
    assert_true(fabsl(first.log_sum - base_sum) < 3e-7);
    assert_true(fabsl(ingot_divergence(&first, &second) - expected) < 3e-7 + 2e-5 * expected);
    assert_true(ingot_divergence(&first, &first) == 0);
}

static void divergence_matches_its_definition(void **state) {
    (void)state;
    const int counts[] = {1, 7, 128, 777, MAX_COUNT};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        check_divergence(counts[i], 0, 20, 0.01f);
        check_divergence(counts[i], -110, 30, 1);
        check_divergence(counts[i], 50, 2000, 50);
    }
}

static void rows_have_llama_cpp_s_layout(void **state) {
    (void)state;
    const float logits[] = {-30, 2, -6};
    const ingot_logits_header header = {8, 3, 2};
    uint8_t row[16];
    assert_int_equal(ingot_logits_row_size(&header), sizeof row);
    assert_int_equal(ingot_logits_row_offset(&header, ingot_logits_row_count(&header)),
                     20 + 2 * 8 * 4 + 2 * 3 * 16);
    ingot_distribution written = ingot_distribution_of(logits, 3), read;
    ingot_logits_row_write(&written, row);
    assert_memory_equal(row + 8, ((uint16_t[]){0, 65535, 32768, 0}), 8);

    float decoded[3];
    assert_true(ingot_logits_row_read(row, 3, decoded, &read, &error));
    assert_int_equal(read.top, 1);
    assert_float_equal(decoded[0], -16.000335f, 1e-5f);
    assert_float_equal(decoded[2], -8.000335f, 2e-4f);
    memset(row, 0, sizeof row);
    assert_false(ingot_logits_row_read(row, 3, decoded, &read, &error));
    memset(row, 0xFF, sizeof row);
    assert_false(ingot_logits_row_read(row, 3, decoded, &read, &error));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(divergence_matches_its_definition),
                                       cmocka_unit_test(rows_have_llama_cpp_s_layout)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
