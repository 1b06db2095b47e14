/* Placing a model on mock GPUs, whose results must be those of `ref` bit for bit:
 *
 *   check_placement ROUTED_MODEL MODEL...
 *
 * The first has four layers with experts in each, and attention only in the last. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../support/mock_gpu.h"
#include "../support/subject.h"
#include "base/memory.h"
#include "graph/place.h"

const backend *const backend_registry[] = {&ref_backend, &mock_backend, NULL};

static char **paths;
static char warning[1024];

static void keep_warning(void *context, const char *message) {
    (void)context;
    snprintf(warning, sizeof warning, "%s", message);
}

static ingot_model_options options_for(const char *devices) {
    ingot_model_options options = subject_options(devices);
    options.capacity = (ingot_capacity){64, 3, 8, 8, INGOT_F16, INGOT_F16};
    options.warnings.function = keep_warning;
    *warning = '\0';
    return options;
}

static ingot_bytes evaluate(const subject *self) {
    ingot_bytes logits = {0}, saved = {0};
    ingot_error error;
    subject_feed(self, (subject_span){0, 0, 2, NULL}, 2);
    assert_true(ingot_session_fork(self->session, 0, 1, &error));
    assert_true(ingot_session_save(self->session, 0, &saved, &error));
    assert_true(
        ingot_session_restore(self->session, 2, (ingot_text){saved.data, saved.size}, &error));
    subject_step(self, (subject_span[]){{0, 0, 1, NULL}, {1, 1, 2, &logits}, {2, 2, 1, &logits}},
                 3);
    ingot_bytes_free(&saved);
    return logits;
}

typedef struct {
    /* A letter for each layer and then the output: "c" for the host, or a GPU's number. */
    char layers[80], experts[80];
    int fallback_ops;
} outcome;

static outcome place(const char *path, const ingot_model_options *options) {
    ingot_model_options plain = *options;
    plain.devices = "ref";
    plain.warnings.function = NULL;
    subject placed = subject_open(path, options), reference = subject_open(path, &plain);
    ingot_bytes found = evaluate(&placed), expected = evaluate(&reference);
    if (!is_part_of(&found, &expected, 0)) fail_msg("%s differs from ref", path);

    outcome result = {.fallback_ops = ingot_model_describe(placed.model)->fallback_ops};
    for (int i = 0; i < ingot_model_op_count(placed.model); i++) {
        const ingot_op_info info = ingot_model_op(placed.model, i);
        const char letter = strcmp(info.device, "ref") ? info.device[strlen("mock:")] : 'c';
        if (!strcmp(info.kind, "MATMUL")) result.layers[MAX_OF(info.layer, 0)] = letter;
        if (!strcmp(info.kind, "EXPERTS")) result.experts[info.layer] = letter;
    }
    ingot_bytes_free(&found);
    ingot_bytes_free(&expected);
    subject_close(&placed);
    subject_close(&reference);
    assert_int_equal(mock_gpu.used_bytes[0] + mock_gpu.used_bytes[1], 0);
    return result;
}

static outcome expect_places(const ingot_model_options *options, const char *layers,
                             const char *experts) {
    const outcome result = place(paths[0], options);
    assert_string_equal(result.layers, layers);
    assert_string_equal(result.experts, experts);
    return result;
}

static void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("'%s' lacks '%s'", text, part);
}

static ingot_error refusal(const ingot_model_options *options) {
    ingot_error error;
    assert_null(ingot_model_load(paths[0], options, &error));
    assert_int_equal(mock_gpu.used_bytes[0], 0);
    return error;
}

/* What the first GPU holds once a session is open. */
static uint64_t bytes_taken(const ingot_model_options *options) {
    subject placed = subject_open(paths[0], options);
    const uint64_t bytes = mock_gpu.used_bytes[0];
    subject_close(&placed);
    return bytes;
}

/* A quarter of a small GPU is kept free. */
static void give_gpu(uint64_t bytes) { mock_gpu.total_bytes[0] = bytes * 4 / 3; }

static void ngl_counts_from_the_output(void **state) {
    (void)state;
    ingot_model_options options = options_for("mock");
    assert_int_equal(expect_places(&options, "00000", "0000").fallback_ops, 0);
    static const struct {
        int gpu_layers;
        const char *layers, *experts;
    } cases[] = {
        {0, "ccccc", "cccc"}, {1, "cccc0", "cccc"}, {3, "cc000", "cc00"}, {99, "00000", "0000"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        options.gpu_layers = cases[i].gpu_layers;
        assert_int_equal(expect_places(&options, cases[i].layers, cases[i].experts).fallback_ops,
                         0);
    }
    options.cpu_experts = true;
    assert_int_equal(expect_places(&options, "00000", "cccc").fallback_ops, 0);
    assert_string_equal(warning, "");
}

static void several_gpus_share_the_layers(void **state) {
    (void)state;
    ingot_model_options options = options_for("mock:0,mock:1");
    expect_places(&options, "00111", "0011");
    mock_gpu.total_bytes[1] = (uint64_t)3 << 30;
    expect_places(&options, "00011", "0001");
    options.shares[0] = 1;
    options.shares[1] = 3;
    expect_places(&options, "01111", "0111");
    options.single_gpu = true;
    options.main_gpu = 1;
    expect_places(&options, "11111", "1111");
    options.main_gpu = 2;
    assert_holds(refusal(&options).message, "-mg 2: there are 2 GPUs");
    options.devices = "mock,mock:0";
    assert_holds(refusal(&options).message, "device mock:0: it is named twice");
    options.devices = "mock:2";
    assert_holds(refusal(&options).message, "device mock:2: not found");
}

static void experts_leave_a_small_gpu_before_layers(void **state) {
    (void)state;
    ingot_model_options options = options_for("mock");
    const uint64_t whole = bytes_taken(&options);
    options.cpu_experts = true;
    const uint64_t dense = bytes_taken(&options);
    options.cpu_experts = false;
    give_gpu(dense + (whole - dense) * 5 / 8);
    assert_true(expect_places(&options, "00000", "cc00").fallback_ops > 0);
    assert_holds(warning, "the CPU runs 0 layers and the experts of 2 more");
    give_gpu(dense * 2 / 3);
    expect_places(&options, "cc000", "cccc");
    give_gpu(64);
    expect_places(&options, "ccccc", "cccc");
}

static void a_shortage_names_the_ngl_that_fits(void **state) {
    (void)state;
    ingot_model_options options = options_for("mock");
    give_gpu(bytes_taken(&options) * 2 / 3);
    options.gpu_layers = 99;
    assert_holds(refusal(&options).message, "mock:0 needs");
    assert_holds(refusal(&options).message, "-ngl 3 would fit");
    options.gpu_layers = 4;
    refusal(&options);
    options.gpu_layers = 3;
    expect_places(&options, "cc000", "cc00");
}

static void a_session_too_large_is_refused_or_fitted(void **state) {
    (void)state;
    ingot_model_options options = options_for("mock");
    mock_gpu.total_bytes[0] = 2 * bytes_taken(&options);
    ingot_error error;
    ingot_model *model = ingot_model_load(paths[0], &options, &error);
    const uint64_t weights = mock_gpu.used_bytes[0];
    ingot_session_options settings = {.capacity = options.capacity};
    settings.capacity.context = 1 << 20;
    assert_null(ingot_session_create(model, &settings, &error));
    assert_holds(error.message, "lower -c");
    assert_int_equal(mock_gpu.used_bytes[0], weights);

    settings.capacity.context = 512;
    ingot_session *session = ingot_session_create(model, &settings, &error);
    assert_non_null(session);
    const uint64_t promised = ingot_model_session_bytes(model, &settings.capacity);
    assert_in_range(mock_gpu.used_bytes[0] - weights, promised, promised + 4096);
    ingot_session_free(session);
    ingot_model_free(model);
}

static void a_full_gpu_differs_from_one_that_reports_no_memory(void **state) {
    (void)state;
    const device host = {.info = {.total_bytes = 8000, .free_bytes = 4000}};
    assert_int_equal(place_budget(&(device){.info.total_bytes = 1000}, &host), 0);
    assert_int_equal(place_budget(&(device){0}, &host), 3000);
}

static void fitting_counts_whole_pages_and_the_scratch_of_a_large_batch(void **state) {
    (void)state;
    const uint64_t mebibyte = 1 << 20;
    const weight stack = {.columns = 2048, .rows = 1024, .count = 9, .row_bytes = 512};
    const expert_part part = {.matrices = &stack};
    op node = {OP_EXPERTS, .out.width = 3072, .experts = {.used = 8, part, part, part}};
    const graph g = {.ops = &node, .op_count = 1, .values = &(value_shape){0}, .value_count = 1};
    ingot_capacity capacity = {64, 1, 512, 1, INGOT_F16, INGOT_F16};
    assert_int_equal(place_gpu_op_bytes(&g, &capacity, &node, 0), 18 * mebibyte);
    assert_int_equal(place_gpu_step_bytes(&g, &capacity), 0);
    capacity.batch = 4096;
    assert_int_equal(place_gpu_step_bytes(&g, &capacity), (1024 - 128) * mebibyte);
}

static void fitting_counts_padded_rows(void **state) {
    (void)state;
    const weight adapter = {.role = WEIGHT_MATRIX, INGOT_F16, 16, 1024, 1, .row_bytes = 32};
    op node = {OP_MATMUL, .matmul = {.part_count = 1, .parts = {{.matrix = &adapter}}}};
    const graph g = {.ops = &node, .op_count = 1};
    const ingot_capacity capacity = {64, 1, 512, 1, INGOT_F16, INGOT_F16};
    assert_int_equal(place_gpu_op_bytes(&g, &capacity, &node, 0), 1024 * 16 * 2);
    assert_int_equal(place_gpu_op_bytes(&g, &capacity, &node, 256), 1024 * 256 * 2);
}

static bool is_fused_product(const op *node) {
    return node->kind == OP_MATMUL &&
           (node->matmul.norm.kind || node->matmul.gated || node->matmul.residual.value);
}

static bool is_attention(const op *node) { return node->kind == OP_ATTEND; }

static void declined_ops_are_split_or_moved(void **state) {
    (void)state;
    const ingot_model_options options = options_for("mock");
    mock_gpu.declines = is_fused_product;
    assert_int_equal(expect_places(&options, "00000", "0000").fallback_ops, 0);
    assert_string_equal(warning, "");
    mock_gpu.declines = is_attention;
    assert_true(expect_places(&options, "00000", "0000").fallback_ops > 0);
    assert_holds(warning, "mock:0 cannot run ATTEND in layer 3");
}

static void a_lost_gpu_empties_the_sequences_in_its_step(void **state) {
    (void)state;
    const ingot_model_options options = options_for("mock");
    subject placed = subject_open(paths[0], &options);
    subject_step(&placed, (subject_span[]){{0, 0, 2, NULL}, {1, 1, 2, NULL}}, 2);
    mock_gpu.is_lost = true;
    ingot_error error;
    assert_false(ingot_session_feed(placed.session, 0, (int32_t[]){1}, 1, &error));
    assert_holds(error.message, "mock:0 is lost");
    assert_int_equal(ingot_session_length(placed.session, 0), 0);
    assert_int_equal(ingot_session_length(placed.session, 1), 2);
    assert_null(ingot_session_logits(placed.session, 0, &error));
    subject_close(&placed);
}

static void every_family_runs_across_three_devices(void **state) {
    (void)state;
    for (char **path = paths; *path; path++) {
        ingot_model_options options = options_for("mock:0,mock:1");
        place(*path, &options);
        options.gpu_layers = 3;
        options.cpu_experts = true;
        place(*path, &options);
    }
}

static int reset_gpus(void **state) {
    (void)state;
    mock_gpu = (mock_settings){.total_bytes = {(uint64_t)8 << 30, (uint64_t)8 << 30}};
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    paths = argv + 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(ngl_counts_from_the_output, reset_gpus),
        cmocka_unit_test_setup(several_gpus_share_the_layers, reset_gpus),
        cmocka_unit_test_setup(experts_leave_a_small_gpu_before_layers, reset_gpus),
        cmocka_unit_test_setup(a_shortage_names_the_ngl_that_fits, reset_gpus),
        cmocka_unit_test_setup(a_session_too_large_is_refused_or_fitted, reset_gpus),
        cmocka_unit_test(a_full_gpu_differs_from_one_that_reports_no_memory),
        cmocka_unit_test(fitting_counts_whole_pages_and_the_scratch_of_a_large_batch),
        cmocka_unit_test(fitting_counts_padded_rows),
        cmocka_unit_test_setup(declined_ops_are_split_or_moved, reset_gpus),
        cmocka_unit_test_setup(a_lost_gpu_empties_the_sequences_in_its_step, reset_gpus),
        cmocka_unit_test_setup(every_family_runs_across_three_devices, reset_gpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
