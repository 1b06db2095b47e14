/* Compares whole models on a device with `ref`:
 *
 *   compare_devices DEVICE MODEL...
 *
 * Each model runs ragged steps, a fork and a restore, twice. On a GPU it also runs with half of its
 * layers, and with its experts, on the CPU; INGOT_TEST_ONCE=1 leaves only the first run. A failure
 * is followed by the error after each op. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../support/subject.h"
#include "base/memory.h"
#include "run/model.h"

enum { TRACED_TOKENS = 40, TRACED_OPS = 40 };

static ingot_bytes run_steps(const subject *self) {
    static const int counts[][2] = {{1, 0}, {7, 0}, {33, 3}, {1, 1}, {70, 1}, {1, 0}, {2, 2}};
    ingot_bytes logits = {0}, saved = {0};
    for (int i = 0; i < 4; i++) ingot_session_rewind(self->session, i, 0);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const subject_span spans[] = {{0, 0, counts[i][0], &logits}, {1, 1, counts[i][1], &logits}};
        subject_step(self, spans, 2);
    }
    ingot_error error;
    subject_require(
        ingot_session_fork(self->session, 0, 2, &error) &&
            ingot_session_save(self->session, 0, &saved, &error) &&
            ingot_session_restore(self->session, 3, (ingot_text){saved.data, saved.size}, &error),
        &error);
    const subject_span spans[] = {{0, 0, 9, NULL}, {2, 2, 3, &logits}, {3, 3, 3, &logits}};
    subject_step(self, spans, 3);
    subject_feed(self, (subject_span){0, 0, 2, &logits}, 1);
    ingot_bytes_free(&saved);
    return logits;
}

typedef struct {
    ingot_bytes rows[TRACED_OPS];
    int widths[TRACED_OPS];
} traces;

static void keep_trace(void *context, const ingot_trace *trace) {
    traces *kept = context;
    if (trace->op >= TRACED_OPS) return;
    ingot_error error;
    kept->widths[trace->op] = trace->width;
    const size_t size = sizeof(float) * trace->width * trace->row_count;
    subject_require(ingot_bytes_append(&kept->rows[trace->op], trace->rows, size, &error), &error);
}

static void trace_ops(subject self, traces *kept) {
    ingot_error error;
    const ingot_session_options options = {*ingot_session_capacity(self.session),
                                           .trace = keep_trace, .context = kept};
    self.session = ingot_session_create(self.model, &options, &error);
    subject_require(self.session, &error);
    ingot_bytes logits = {0};
    subject_feed(&self, (subject_span){0, 0, TRACED_TOKENS, &logits}, TRACED_TOKENS - 2);
    subject_feed(&self, (subject_span){0, 0, 2, &logits}, 1);
    ingot_bytes_free(&logits);
    ingot_session_free(self.session);
}

static void explain(const subject *reference, const subject *tested) {
    if (ingot_model_op_count(reference->model) != ingot_model_op_count(tested->model)) return;
    traces expected = {0}, found = {0};
    trace_ops(*reference, &expected);
    trace_ops(*tested, &found);
    printf("#  ");
    for (int i = 0; i < TRACED_OPS && expected.widths[i]; i++) {
        printf(" %s %.0e", ingot_model_op(tested->model, i).kind,
               compare_rows(&found.rows[i], &expected.rows[i], expected.widths[i]).worst);
        ingot_bytes_free(&found.rows[i]);
        ingot_bytes_free(&expected.rows[i]);
    }
    printf("\n");
}

typedef struct {
    bool is_quantized, has_halves, is_routed;
} model_traits;

static model_traits traits_of(const ingot_model *model) {
    model_traits traits = {0};
    for (size_t i = 0; i < model->graph.op_count; i++) {
        const weight *weights[OP_MAX_WEIGHTS];
        traits.is_routed |= model->graph.ops[i].kind == OP_ROUTE;
        for (int n = op_weights(&model->graph.ops[i], weights); n--;) {
            traits.is_quantized |= ingot_type_describe(weights[n]->type)->block_weights > 1;
            traits.has_halves |= weights[n]->type == INGOT_F16 || weights[n]->type == INGOT_BF16;
        }
    }
    return traits;
}

static bool check(const char *path, const char *label, const ingot_model_options *options,
                  const subject *reference, const ingot_bytes *expected) {
    subject tested = subject_open(path, options);
    ingot_bytes found = run_steps(&tested), again = {0};
    if (!subject_runs_once()) again = run_steps(&tested);
    const row_errors errors = compare_rows(&found, expected, tested.vocabulary);

    /* Each layer adds the error of 8-bit activations, of a GPU's F16 operands, or of floats. Where
     * a router nearly ties, that error may change a token's experts, and its row with them. */
    const ingot_model_info *info = ingot_model_describe(tested.model);
    const model_traits traits = traits_of(tested.model);
    const bool is_exact =
        !traits.is_quantized && !traits.has_halves && tested.model->devices.count == 1;
    const double each = traits.is_quantized ? 4e-2 : is_exact ? 1e-5 : 4e-3;
    const double allowed = each * sqrt(info->layers) * (traits.is_routed ? 1.5 : 1);
    const double allowed_worst = traits.is_routed && !is_exact ? 1.5 : 6 * allowed;
    const bool repeats = subject_runs_once() || is_part_of(&again, &found, 0);
    const bool ok =
        errors.median <= allowed && errors.worst <= allowed_worst && repeats && !info->fallback_ops;
    printf("%s %s on %s%s: median error %.1e of %.1e allowed, worst %.1e in row %d%s%s\n",
           ok ? "ok" : "not ok", path, info->devices, label, errors.median, allowed, errors.worst,
           errors.worst_row, repeats ? "" : "; a second run differs",
           info->fallback_ops ? "; ops fell back to the CPU" : "");
    if (!ok && !*label) explain(reference, &tested);
    fflush(stdout);
    ingot_bytes_free(&found);
    ingot_bytes_free(&again);
    subject_close(&tested);
    return ok;
}

static bool check_model(const char *path, const char *device_name, bool is_also_split) {
    ingot_model_options options = subject_options("ref");
    subject reference = subject_open(path, &options);
    ingot_bytes expected = run_steps(&reference);
    const model_traits traits = traits_of(reference.model);
    options.devices = device_name;
    if (traits.is_quantized) options.capacity.key_type = options.capacity.value_type = INGOT_F16;
    bool ok = check(path, "", &options, &reference, &expected);
    if (is_also_split) {
        options.gpu_layers = ingot_model_describe(reference.model)->layers / 2 + 1;
        ok &= check(path, " with half of the layers", &options, &reference, &expected);
    }
    if (is_also_split && traits.is_routed) {
        options.gpu_layers = -1;
        options.cpu_experts = true;
        ok &= check(path, " with experts on the CPU", &options, &reference, &expected);
    }
    ingot_bytes_free(&expected);
    subject_close(&reference);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: compare_devices DEVICE MODEL...\n", stderr);
        return 2;
    }
    /* Held open, so that a driver keeps its context from model to model. */
    const ingot_model_options options = subject_options(argv[1]);
    device_set held;
    ingot_error error;
    subject_require(devices_open(&options, &held, &error), &error);
    bool ok = true;
    const bool is_also_split = held.count > 1 && !subject_runs_once();
    for (int i = 2; i < argc; i++) ok &= check_model(argv[i], argv[1], is_also_split);
    devices_close(&held);
    return !ok;
}
