/* --check --device: the model on those devices against the same model on ref.
 *
 * First each op alone. After every op the device's result is replaced by ref's, so that the next
 * starts from the same input on both sides: rounding never builds up, and the first op out of
 * tolerance is the faulty one. Then the whole model, as programs run it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/model_options.h"
#include "ingot/divergence.h"
#include "inspect/check.h"

enum { DEFAULT_PROMPT = 72, PROMPT_OUTPUTS = 8, LATER_TOKENS = 4, PICKS = 8, STEP_COUNT = 3 };

/* See ingot-performance(7) for the errors of sound kernels. */
static const double DIVERGENCE_TOLERANCE = 0.1;

typedef struct {
    const char *kind;
    double median_row, any_row;
    bool rounds_for_blocks;
    bool holds_ids; /* so its errors are absolute */
} tolerance;

/* Products with quantized weights round their input to 8 bits, which costs most in the few tokens
 * that have huge activations. Other products, and attention, may keep 16 bits. */
static const tolerance FLOAT_PRODUCT = {NULL, 0.01, 0.05, false, false};
static const tolerance TOLERANCES[] = {{"MATMUL", 0.05, 0.25, .rounds_for_blocks = true},
                                       {"EXPERTS", 0.05, 0.25, .rounds_for_blocks = true},
                                       {"ATTEND", 0.01, 0.05, false, false},
                                       {"ROUTE", 0.01, 0.01, .holds_ids = true},
                                       {"PICK", 0.01, 0.01, .holds_ids = true},
                                       {NULL, 0.002, 0.005, false, false} /* every other op */};

typedef struct {
    const char *name;
    ingot_span spans[2];
    int span_count;
} trial_step;

enum { MEDIAN_ROW = -1 };

typedef struct {
    int op, row;
    const trial_step *step;
    double error, limit;
} op_error;

typedef struct {
    ingot_model *reference, *tested;
    ingot_model_options options;
    bool is_quantized;
    int32_t *tokens;
    trial_step steps[STEP_COUNT];
    const trial_step *step; /* that is running */
    ingot_bytes *expected;  /* ref's result in this step, by op */
    double *usual_lengths;  /* of a row of ref's result in the prompt, by op */
    double *by_row;         /* scratch */
    op_error worst;         /* nearest its limit, or else the first past it */
    ingot_progress progress;
} trial;

static bool has_blocks(const ingot_gguf *file) {
    for (size_t i = 0; i < ingot_gguf_tensor_count(file); i++) {
        if (ingot_type_describe(ingot_gguf_tensor_at(file, i)->type)->block_weights > 1)
            return true;
    }
    return false;
}

static const tolerance *tolerance_of(const trial *self, const char *kind) {
    const tolerance *entry = TOLERANCES;
    while (entry->kind && strcmp(entry->kind, kind)) entry++;
    return entry->rounds_for_blocks && !self->is_quantized ? &FLOAT_PRODUCT : entry;
}

static bool has_failed(const op_error *found) { return !(found->error <= found->limit); }

/* Between two rows, or from zero if `other` is NULL. */
static double distance(const float *row, const float *other, int width) {
    double squares = 0;
    for (int i = 0; i < width; i++) {
        const double step = (double)row[i] - (other ? other[i] : 0);
        squares += step * step;
    }
    return sqrt(squares);
}

static int compare_numbers(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median_of(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_numbers);
    return values[(count - 1) / 2];
}

static double median_length(const trial *self, const ingot_trace *trace) {
    for (int row = 0; row < trace->row_count; row++)
        self->by_row[row] = distance(trace->rows + (size_t)row * trace->width, NULL, trace->width);
    return median_of(self->by_row, trace->row_count);
}

static void consider(trial *self, op_error found) {
    if (has_failed(&self->worst)) return;
    if (!(found.error / found.limit <= self->worst.error / self->worst.limit)) self->worst = found;
}

static void record_op(void *context, const ingot_trace *trace) {
    trial *self = context;
    ingot_bytes *copy = &self->expected[trace->op];
    ingot_error error;
    copy->size = 0;
    const size_t size = sizeof(float) * trace->row_count * trace->width;
    CLI_CHECK(ingot_bytes_append(copy, trace->rows, size, &error), &error);
    if (self->step == self->steps) self->usual_lengths[trace->op] = median_length(self, trace);
    const int ops = ingot_model_op_count(self->reference);
    self->progress.function(self->progress.context,
                            (uint64_t)(self->step - self->steps) * ops + trace->op + 1,
                            (uint64_t)STEP_COUNT * ops);
}

static void compare_op(void *context, const ingot_trace *trace) {
    trial *self = context;
    const ingot_bytes *copy = &self->expected[trace->op];
    if (copy->size != sizeof(float) * trace->row_count * trace->width)
        cli_die("the base is not a model of the same shape");
    const float *expected = *trace->replacement = (const float *)copy->data;
    const tolerance *allowed = tolerance_of(self, ingot_model_op(self->tested, trace->op).kind);
    for (int row = 0; row < trace->row_count; row++) {
        const size_t start = (size_t)row * trace->width;
        double error = distance(trace->rows + start, expected + start, trace->width);
        /* A row whose terms nearly cancel is judged by the length of a usual one. */
        if (error != 0 && !allowed->holds_ids) {
            error /= fmax(distance(expected + start, NULL, trace->width),
                          self->usual_lengths[trace->op]);
        }
        self->by_row[row] = error;
        consider(self, (op_error){trace->op, row, self->step, error, allowed->any_row});
    }
    if (has_failed(&self->worst)) return;
    const double median = median_of(self->by_row, trace->row_count);
    consider(self, (op_error){trace->op, MEDIAN_ROW, self->step, median, allowed->median_row});
}

/* Kernels differ by the number of tokens, so there is a prompt, a small batch and one token. */
static void plan_steps(trial *self, const checkup *state, const char *ids_path) {
    const ingot_model_info *info = ingot_model_describe(state->model);
    ingot_capacity *capacity = &self->options.capacity;
    const int room = (capacity->context ? capacity->context : info->trained_context) - LATER_TOKENS;
    const int wanted = cli_was_given("-b") ? capacity->batch : DEFAULT_PROMPT;
    const int prompt = MAX_OF(MIN_OF(wanted, room), 1), outputs = MIN_OF(prompt, PROMPT_OUTPUTS);
    capacity->context = MAX_OF(capacity->context, prompt + LATER_TOKENS);
    capacity->sequences = 2;
    capacity->batch = MAX_OF(prompt, PROMPT_OUTPUTS);
    capacity->outputs = PROMPT_OUTPUTS;

    ingot_tokens sample = ids_path ? cli_read_tokens(ids_path) : (ingot_tokens){0};
    ingot_error error;
    if (!ids_path && state->tokenizer) {
        CLI_CHECK(ingot_tokenize(state->tokenizer, ingot_text_of(CHECK_SAMPLE_TEXT),
                                 INGOT_ADD_SPECIAL, &sample, &error),
                  &error);
    }
    const int count = prompt + LATER_TOKENS + 1;
    int32_t *tokens = self->tokens = cli_allocate((size_t)count, sizeof *tokens);
    unsigned seed = 1;
    for (int i = 0; i < count; i++)
        tokens[i] = sample.count ? sample.ids[i % sample.count] : rand_r(&seed) % info->vocabulary;
    ingot_tokens_free(&sample);

    const int32_t *rest = tokens + prompt;
    self->steps[0] =
        (trial_step){"the prompt", {{0, tokens, prompt, outputs, rest - outputs + 1}}, 1};
    self->steps[1] = (trial_step){
        "a small batch", {{0, rest, 3, 3, rest + 1}, {1, tokens, 2, 1, tokens + 2}}, 2};
    self->steps[2] = (trial_step){"one token", {{0, rest + 3, 1, 1, rest + 4}}, 1};
}

static ingot_model *load_reference(const trial *self, const char *path, bool unfused) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "ref";
    options.capacity = self->options.capacity;
    options.adapters = self->options.adapters;
    options.adapter_count = self->options.adapter_count;
    options.unfused = unfused;
    return cli_load_model(path, &options);
}

static ingot_session *start(trial *self, ingot_model *model,
                            void (*trace)(void *, const ingot_trace *)) {
    const ingot_session_options options = {self->options.capacity, PICKS, .trace = trace,
                                           .context = self};
    ingot_error error;
    ingot_session *session = ingot_session_create(model, &options, &error);
    CLI_CHECK(session, &error);
    return session;
}

static void advance(const trial *self, ingot_session *session) {
    ingot_error error;
    CLI_CHECK(ingot_session_step(session, self->step->spans, self->step->span_count, &error),
              &error);
}

/* Keeps ref's logits, the last but one of its results, for the test of the whole model. */
static void compare_ops(trial *self, ingot_bytes *logits) {
    const int ops = ingot_model_op_count(self->reference);
    if (ops != ingot_model_op_count(self->tested))
        cli_die("the base is not a model of the same shape");
    self->expected = cli_allocate((size_t)ops, sizeof *self->expected);
    self->usual_lengths = cli_allocate((size_t)ops, sizeof *self->usual_lengths);
    self->by_row = cli_allocate((size_t)self->options.capacity.batch, sizeof *self->by_row);
    self->progress = cli_progress("running ref");
    ingot_session *reference = start(self, self->reference, record_op);
    ingot_session *tested = start(self, self->tested, compare_op);
    for (int i = 0; i < STEP_COUNT && !has_failed(&self->worst); i++) {
        self->step = &self->steps[i];
        advance(self, reference);
        advance(self, tested);
        const ingot_bytes *rows = &self->expected[ops - 2];
        ingot_error error;
        CLI_CHECK(ingot_bytes_append(logits, rows->data, rows->size, &error), &error);
    }
    ingot_session_free(tested);
    ingot_session_free(reference);
    for (int i = 0; i < ops; i++) ingot_bytes_free(&self->expected[i]);
    free(self->expected);
    free(self->by_row);
    free(self->usual_lengths);
}

static void report_ops(checkup *state, const trial *self) {
    const op_error *worst = &self->worst;
    const ingot_op_info op = ingot_model_op(self->tested, worst->op);
    char name[256], row[32] = "the median row";
    if (worst->row != MEDIAN_ROW) snprintf(row, sizeof row, "row %d", worst->row);
    snprintf(name, sizeof name, "op %d (%s%s%s, layer %d) on %s", worst->op, op.kind,
             *op.weight ? " " : "", op.weight, op.layer, op.device);
    if (has_failed(worst)) {
        check_note(state, VERDICT_FAILED,
                   "%s is the first to differ from ref: an error of %.3g, above %g, in %s of %s",
                   name, worst->error, worst->limit, row, worst->step->name);
    } else {
        check_note(state, VERDICT_OK,
                   "%d ops agree with ref; nearest its limit is %s, %s of %s: %.3g of %g",
                   ingot_model_op_count(self->tested), name, row, worst->step->name, worst->error,
                   worst->limit);
    }
}

static void compare_logits(checkup *state, trial *self, const float *expected) {
    const ingot_model_info *info = ingot_model_describe(self->tested);
    ingot_session *session = start(self, self->tested, NULL);
    double total = 0;
    int count = 0;
    for (self->step = self->steps; self->step < self->steps + STEP_COUNT; self->step++) {
        advance(self, session);
        const int rows = self->step->spans[0].outputs + self->step->spans[1].outputs;
        for (int row = 0; row < rows; row++, count++, expected += info->vocabulary) {
            ingot_error error;
            const float *logits = ingot_session_logits(session, row, &error);
            if (!logits) total = NAN;
            if (!logits) continue;
            const ingot_distribution base = ingot_distribution_of(expected, info->vocabulary);
            const ingot_distribution own = ingot_distribution_of(logits, info->vocabulary);
            total += fmax(ingot_divergence(&base, &own), 0);
        }
    }
    ingot_session_free(session);
    check_note(state, total / count <= DIVERGENCE_TOLERANCE ? VERDICT_OK : VERDICT_FAILED,
               "the whole model on %s has a KL divergence from ref of %.3g; %g is allowed",
               info->devices, total / count, DIVERGENCE_TOLERANCE);
}

static void reload_tested(trial *self, const char *path, bool unfused) {
    ingot_model_free(self->tested);
    self->options.unfused = unfused;
    self->tested = cli_load_model(path, &self->options);
    self->options.warnings = (ingot_warnings){0};
}

void check_devices(checkup *state, const device_check *request) {
    const char *path = state->subject->path;
    trial self = {.options = state->subject->options,
                  .is_quantized = has_blocks(state->subject->file),
                  .worst = {.limit = 1}};
    plan_steps(&self, state, request->ids_path);
    reload_tested(&self, path, false);
    /* Where a device has split some ops, both sides split them all, to keep their numbers alike. */
    const bool is_split = ingot_model_op_count(self.tested) != ingot_model_op_count(state->model);
    if (is_split) reload_tested(&self, path, true);
    self.reference = load_reference(&self, request->base_path, is_split);

    ingot_bytes logits = {0};
    compare_ops(&self, &logits);
    report_ops(state, &self);
    if (!has_failed(&self.worst)) {
        if (is_split) reload_tested(&self, path, false);
        compare_logits(state, &self, (const float *)logits.data);
    }
    ingot_bytes_free(&logits);
    ingot_model_free(self.reference);
    ingot_model_free(self.tested);
    free(self.tokens);
}
