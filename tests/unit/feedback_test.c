/* Error feedback, judged by the outputs that decoded weights give on inputs it has not seen; and
 * the knapsack, against trying every choice. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "quant/budget.h"
#include "quant/feedback/feedback.h"

#include <cmocka.h>

/* Two stretches of columns, and a band of rows with a few over. Inputs have SOURCES strong causes.
 */
enum { WIDTH = 512, ROWS = 67, FEW_ROWS = 3, SOURCES = 16, SEEN = 2048, UNSEEN = 64 };

static float weights[ROWS][WIDTH], decoded[ROWS][WIDTH], inputs[SEEN + UNSEEN][WIDTH];
static uint8_t blocks[2 * ROWS * WIDTH];
static ingot_error error;
static uint32_t seed;

/* Roughly normal, with a deviation of 1. */
static float noise(void) {
    float sum = -3;
    for (int i = 0; i < 3; i++)
        sum += (float)((seed = seed * 1664525u + 1013904223u) >> 8) * 0x1p-23f;
    return sum;
}

static int make_problem(void **unused) {
    (void)unused;
    static float mixing[SOURCES][WIDTH];
    seed = 1;
    for (int i = 0; i < WIDTH; i++) {
        for (int row = 0; row < ROWS; row++) weights[row][i] = 0.02f * noise();
        for (int source = 0; source < SOURCES; source++) mixing[source][i] = noise();
    }
    for (int token = 0; token < SEEN + UNSEEN; token++) {
        for (int i = 0; i < WIDTH; i++) inputs[token][i] = noise();
        for (int source = 0; source < SOURCES; source++) {
            const float strength = noise();
            for (int i = 0; i < WIDTH; i++) inputs[token][i] += strength * mixing[source][i];
        }
    }
    return 0;
}

static float output(const float *row, int token) {
    float sum = 0;
    for (int i = 0; i < WIDTH; i++) sum += row[i] * inputs[token][i];
    return sum;
}

/* The mean squared difference between the outputs of `blocks` and `gain` times the weights'. */
static double unseen_error(ingot_type type, int rows, float gain) {
    ingot_dequantize(type, blocks, decoded[0], (size_t)rows * WIDTH);
    double sum = 0;
    for (int row = 0; row < rows; row++)
        for (int token = SEEN; token < SEEN + UNSEEN; token++)
            sum += pow(output(decoded[row], token) - gain * output(weights[row], token), 2);
    return sum / (rows * UNSEEN);
}

/* The original model's inputs are `gain` times the quantized one's, plus noise. */
static quant_metric measure(int tokens, unsigned runs, bool drifts, float gain, float deviation) {
    quant_covariance sums;
    assert_true(quant_covariance_create(&sums, WIDTH, drifts ? WIDTH : 0, &error));
    for (int half = 0; half < 2; half++) {
        for (int token = half; token < tokens; token += 2) {
            float original[WIDTH];
            for (int i = 0; drifts && i < WIDTH; i++)
                original[i] = gain * inputs[token][i] + deviation * noise();
            quant_covariance_add(&sums, inputs[token], drifts ? original : NULL, inputs[token], 1);
        }
        quant_covariance_end_half(&sums);
    }
    quant_metric metric;
    assert_true(quant_metric_create(&metric, &sums, runs, &error));
    quant_covariance_free(&sums);
    return metric;
}

static double encode(ingot_type type, int rows, const quant_metric *metric, quant_drift drift,
                     int threads) {
    const quant_matrix matrix = {(const uint8_t *)weights,
                                 INGOT_F32,
                                 sizeof weights[0],
                                 rows,
                                 WIDTH,
                                 metric,
                                 drift,
                                 type,
                                 blocks};
    thread_pool *pool = threads_create(threads, &error);
    double loss = 0;
    assert_true(quant_encode_with_feedback(&matrix, pool, &loss, &error));
    threads_free(pool);
    return loss;
}

static bool has_blocks(uint32_t type) {
    const ingot_type_info *info = ingot_type_describe(type);
    return info && info->can_encode && info->block_weights > 1;
}

static unsigned runs_of_every_type(void) {
    unsigned runs = 0;
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++)
        runs |= has_blocks(type) ? quant_runs_of(type) : 0;
    return runs;
}

static void feedback_halves_the_output_error_of_every_type(void **unused) {
    (void)unused;
    quant_metric metric = measure(SEEN, runs_of_every_type(), false, 1, 0);
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        if (!has_blocks(type)) continue;
        encode(type, FEW_ROWS, NULL, DRIFT_NONE, 1);
        const double plain = unseen_error(type, FEW_ROWS, 1);
        encode(type, FEW_ROWS, &metric, DRIFT_NONE, 1);
        const double ratio = unseen_error(type, FEW_ROWS, 1) / plain;
        if (!(ratio < 0.5)) fail_msg("%s: %g", ingot_type_describe(type)->name, ratio);
    }
    quant_metric_free(&metric);
}

static void threads_change_no_byte(void **unused) {
    (void)unused;
    static uint8_t alone[sizeof blocks];
    quant_metric metric = measure(SEEN, quant_runs_of(INGOT_Q4_K), false, 1, 0);
    const double loss = encode(INGOT_Q4_K, ROWS, &metric, DRIFT_NONE, 1);
    memcpy(alone, blocks, sizeof blocks);
    memset(blocks, 0, ingot_type_bytes(INGOT_Q4_K, ROWS * WIDTH));
    assert_true(encode(INGOT_Q4_K, ROWS, &metric, DRIFT_NONE, 3) == loss);
    assert_memory_equal(alone, blocks, sizeof blocks);
    quant_metric_free(&metric);
}

static double error_after_drift(float gain, float deviation, quant_drift drift) {
    quant_metric metric = measure(SEEN, quant_runs_of(INGOT_Q8_0), true, gain, deviation);
    encode(INGOT_Q8_0, ROWS, &metric, drift, 1);
    quant_metric_free(&metric);
    return unseen_error(INGOT_Q8_0, ROWS, gain);
}

static void a_real_drift_is_cancelled_and_noise_is_not_fitted(void **unused) {
    (void)unused;
    assert_true(error_after_drift(1.1f, 0, DRIFT_OF_INPUTS) <
                0.1 * error_after_drift(1.1f, 0, DRIFT_NONE));
    /* Least squares would take in WIDTH / SEEN of the noise. */
    const double noise_in_outputs = 0.02 * 0.02 * WIDTH;
    assert_true(error_after_drift(1, 1, DRIFT_OF_INPUTS) < 0.02 * noise_in_outputs * WIDTH / SEEN);
}

static void a_matrix_never_used_is_rounded_as_well_as_without_feedback(void **unused) {
    (void)unused;
    quant_metric metric = measure(0, runs_of_every_type(), true, 1, 0);
    static const ingot_type types[] = {INGOT_Q4_0, INGOT_Q4_1, INGOT_Q3_K, INGOT_Q4_K, INGOT_IQ3_S};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const double plain = encode(types[i], FEW_ROWS, NULL, DRIFT_NONE, 1);
        encode(types[i], FEW_ROWS, &metric, DRIFT_OF_INPUTS, 1);
        ingot_dequantize(types[i], blocks, decoded[0], FEW_ROWS * WIDTH);
        double sum = 0;
        for (int row = 0; row < FEW_ROWS; row++)
            for (int k = 0; k < WIDTH; k++) sum += pow(decoded[row][k] - weights[row][k], 2);
        assert_true(sum < 1.02 * plain);
    }
    quant_metric_free(&metric);
}

/* The sample has each column twice, and other text need not. There, undamped feedback gives the
 * second of a pair the error of the first as well as its own: 1.5 times the error in all. */
static void errors_are_not_piled_up_where_the_sample_is_quiet(void **unused) {
    for (int token = 0; token < SEEN + UNSEEN; token++)
        for (int i = 0; i < WIDTH; i++)
            inputs[token][i] = token < SEEN && i % 2 ? inputs[token][i - 1] : noise();
    quant_metric metric = measure(SEEN, quant_runs_of(INGOT_Q5_0), false, 1, 0);
    encode(INGOT_Q5_0, ROWS, NULL, DRIFT_NONE, 1);
    const double plain = unseen_error(INGOT_Q5_0, ROWS, 1);
    encode(INGOT_Q5_0, ROWS, &metric, DRIFT_NONE, 1);
    const double ratio = unseen_error(INGOT_Q5_0, ROWS, 1) / plain;
    quant_metric_free(&metric);
    make_problem(unused);
    if (!(ratio < 1.25)) fail_msg("%g times the error of plain rounding", ratio);
}

static void degenerate_rows_stay_finite(void **unused) {
    quant_metric metric = measure(SEEN / 8, runs_of_every_type(), true, 1.1f, 0.1f);
    const float values[FEW_ROWS] = {0, 1e-30f, 60000};
    for (int row = 0; row < FEW_ROWS; row++)
        for (int i = 0; i < WIDTH; i++) weights[row][i] = values[row];
    for (uint32_t type = 0; type < INGOT_TYPE_LIMIT; type++) {
        if (!has_blocks(type)) continue;
        assert_true(isfinite(encode(type, FEW_ROWS, &metric, DRIFT_OF_INPUTS, 1)));
        assert_true(isfinite(unseen_error(type, FEW_ROWS, 1)));
    }
    quant_metric_free(&metric);
    make_problem(unused);
}

enum { ITEMS = 6, CHOICES = 4, SELECTIONS = 1 << 2 * ITEMS };

/* Two bits of `selection` choose for each item. */
static budget_choice total_of(const budget_item *items, int selection) {
    budget_choice sum = {0};
    for (int i = 0; i < ITEMS; i++) {
        sum.bytes += items[i].choices[selection >> 2 * i & 3].bytes;
        sum.harm += items[i].choices[selection >> 2 * i & 3].harm;
    }
    return sum;
}

static void the_budget_is_spent_as_trying_everything_would(void **unused) {
    (void)unused;
    for (int round = 0; round < 10; round++) {
        budget_item items[ITEMS + 1] = {0};
        for (int i = 0; i < ITEMS; i++) {
            items[i].count = CHOICES;
            const uint64_t size = 300 + (uint64_t)(90 * noise() + 270);
            for (int k = 0; k < CHOICES; k++)
                items[i].choices[k] = (budget_choice){0, size * (k + 2), exp((double)noise() - k)};
        }
        const uint64_t most = total_of(items, 0).bytes + 1000 * round, least = most - most / 100;
        double best = INFINITY, best_near = INFINITY;
        for (int selection = 0; selection < SELECTIONS; selection++) {
            const budget_choice sum = total_of(items, selection);
            if (sum.bytes <= most) best = fmin(best, sum.harm);
            if (sum.bytes <= most && sum.bytes >= least) best_near = fmin(best_near, sum.harm);
        }
        assert_true(budget_spend(items, ITEMS + 1, least, most, &error));
        int selection = 0;
        for (int i = 0; i < ITEMS; i++) selection |= items[i].chosen << 2 * i;
        assert_true(total_of(items, selection).bytes <= most);
        assert_true(total_of(items, selection).harm == (isfinite(best_near) ? best_near : best));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(feedback_halves_the_output_error_of_every_type),
        cmocka_unit_test(threads_change_no_byte),
        cmocka_unit_test(a_real_drift_is_cancelled_and_noise_is_not_fitted),
        cmocka_unit_test(a_matrix_never_used_is_rounded_as_well_as_without_feedback),
        cmocka_unit_test(errors_are_not_piled_up_where_the_sample_is_quiet),
        cmocka_unit_test(degenerate_rows_stay_finite),
        cmocka_unit_test(the_budget_is_spent_as_trying_everything_would),
    };
    return cmocka_run_group_tests(tests, make_problem, NULL);
}
