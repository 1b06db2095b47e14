#include "bench/runner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/model_options.h"
#include "common/resolve.h"

/* Warming up ends when two runs agree, or when it has taken too long to matter. */
static const double STEADY_CHANGE = 0.02, SHORTEST_WARM_UP = 0.1, LONGEST_WARM_UP = 2;
enum { WARM_UP_TOKENS = 16 };

static void check(const runner *self, bool ok, const ingot_error *error) {
    if (!ok) cli_die("%s: %s", self->setting->model, error->message);
}

static void refuse_fallback(const runner *self) {
    const ingot_model_info *info = ingot_model_describe(self->model);
    const ingot_model_options *options = &self->setting->options;
    if (self->plan->allow_fallback) return;
    if (info->fallback_ops) {
        cli_die(
            "%s: %d ops fell back to the CPU; see ingot-inspect --plan, or give --allow-fallback",
            self->setting->model, info->fallback_ops);
    }
    if (options->gpu_layers > 0 && !strcmp(options->devices, "auto") &&
        !strcmp(info->devices, "cpu")) {
        cli_die(
            "%s: -ngl asks for a GPU, but none is in use; give --device cpu or --allow-fallback",
            self->setting->model);
    }
}

static bool has_logits_on_gpu(const ingot_model *model) {
    const char *name = ingot_model_op(model, ingot_model_op_count(model) - 1).device;
    return strcmp(name, "cpu") && strcmp(name, "ref");
}

void runner_load(runner *self, const bench_plan *plan, const bench_setting *setting,
                 footprint empty) {
    *self = (runner){.plan = plan, .setting = setting, .memory = empty};
    const char *path = cli_resolve_model(setting->model);
    footprint_begin(&self->memory);
    double start = clock_seconds();
    self->model = cli_load_model(path, &setting->options);
    self->load_seconds = clock_seconds() - start;
    footprint_end(&self->memory);
    self->load_peak = self->memory.peak;
    refuse_fallback(self);
    self->picks = plan->picks >= 0 ? plan->picks : has_logits_on_gpu(self->model);

    self->seconds = cli_allocate((size_t)plan->repetitions, sizeof(double));
    self->first_token_seconds = cli_allocate((size_t)plan->repetitions, sizeof(double));
    self->op_seconds = cli_allocate((size_t)ingot_model_op_count(self->model), sizeof(double));
    self->tokens = cli_allocate((size_t)setting->options.capacity.batch, sizeof *self->tokens);
}

void runner_unload(runner *self) {
    free(self->seconds);
    free(self->first_token_seconds);
    free(self->op_seconds);
    free(self->tokens);
    ingot_model_free(self->model);
}

/* Reading the outputs waits for the device, and fails on a logit that is not finite. */
static void step(runner *self, int span_count, int token_count, int output_count) {
    int vocabulary = ingot_model_describe(self->model)->vocabulary;
    for (int i = 0; i < token_count; i++) self->tokens[i] = rand_r(&self->seed) % vocabulary;
    ingot_error error;
    check(self, ingot_session_step(self->session, self->spans, span_count, &error), &error);
    for (int row = 0; row < output_count; row++) {
        ingot_picks picks;
        bool ok = self->picks ? ingot_session_picks(self->session, row, &picks, &error)
                              : ingot_session_logits(self->session, row, &error) != NULL;
        check(self, ok, &error);
    }
}

/* Appends `count` random tokens to each sequence, in full steps, with logits for the last. */
static void feed(runner *self, int count) {
    int batch = ingot_session_capacity(self->session)->batch;
    int span_count = 0, token_count = 0, output_count = 0;
    for (int sequence = 0; sequence < self->test->sequences; sequence++) {
        for (int left = count; left;) {
            int size = MIN_OF(left, batch - token_count);
            left -= size;
            self->spans[span_count++] =
                (ingot_span){sequence, self->tokens + token_count, size, !left, NULL};
            token_count += size;
            output_count += !left;
            if (token_count < batch) continue;
            step(self, span_count, token_count, output_count);
            span_count = token_count = output_count = 0;
        }
    }
    if (span_count) step(self, span_count, token_count, output_count);
}

static bool rewind_all(runner *self, int length) {
    bool reached = true;
    for (int sequence = 0; sequence < self->test->sequences; sequence++) {
        reached &= ingot_session_rewind(self->session, sequence, length) == length;
    }
    return reached;
}

/* Sequences are filled one by one, not forked: shared pages would flatter the processor's caches.
 */
static void go_to_depth(runner *self) {
    const bench_test *test = self->test;
    if (self->has_depth && rewind_all(self, test->depth)) return;
    bool is_saved = self->states[0].size;
    if (!is_saved) {
        rewind_all(self, 0);
        feed(self, test->depth);
    }
    /* A sliding window shows itself only once a rewind has failed. */
    bool cannot_rewind = self->has_depth || ingot_model_describe(self->model)->is_recurrent;
    self->has_depth = true;
    for (int sequence = 0; test->depth && cannot_rewind && sequence < test->sequences; sequence++) {
        ingot_bytes *state = &self->states[sequence];
        ingot_error error;
        bool ok = is_saved ? ingot_session_restore(self->session, sequence,
                                                   (ingot_text){state->data, state->size}, &error)
                           : ingot_session_save(self->session, sequence, state, &error);
        check(self, ok, &error);
    }
}

/* From the test's depth. Returns the seconds taken, and gives those until the first logits. */
static double run(runner *self, int generated, double *first_token_seconds) {
    double start = clock_seconds();
    feed(self, self->test->prompt ? self->test->prompt : 1);
    *first_token_seconds = clock_seconds() - start;
    for (int done = !self->test->prompt; done < generated; done++) feed(self, 1);
    return clock_seconds() - start;
}

static void warm_up(runner *self, double shortest, double longest) {
    double total = 0, previous = 0, unused;
    for (int runs = 1;; runs++) {
        go_to_depth(self);
        double seconds = run(self, MIN_OF(self->test->generated, WARM_UP_TOKENS), &unused);
        /* A first run may go to work done only once: compiling, packing, committing memory. */
        if (runs > 1) total += seconds;
        bool is_steady = fabs(seconds - previous) < STEADY_CHANGE * seconds;
        if ((is_steady && total >= shortest) || total >= longest) {
            cli_detail("%s: warmed up for %d runs, %.2f s", self->setting->model, runs, total);
            return;
        }
        previous = seconds;
    }
}

static void create_session(runner *self, bool profile) {
    const bench_test *test = self->test;
    ingot_session_options options = {
        .capacity = self->setting->options.capacity, .picks = self->picks, .profile = profile};
    options.capacity.context = MAX_OF(self->plan->context, plan_test_length(test));
    options.capacity.sequences = test->sequences;
    ingot_error error;
    self->session = ingot_session_create(self->model, &options, &error);
    check(self, self->session, &error);
    self->spans = cli_allocate((size_t)test->sequences, sizeof *self->spans);
    self->states = cli_allocate((size_t)test->sequences, sizeof *self->states);
    self->has_depth = false;
    self->seed = 1;
}

static void free_session(runner *self) {
    for (int i = 0; i < self->test->sequences; i++) ingot_bytes_free(&self->states[i]);
    free(self->states);
    free(self->spans);
    ingot_session_free(self->session);
}

void runner_open(runner *self, const bench_test *test) {
    self->test = test;
    ingot_error error;
    if (!test->prompt && !self->bandwidth &&
        !ingot_model_bandwidth(self->model, &self->bandwidth, &error)) {
        cli_warn("%s: %s", self->setting->model, error.message);
        self->bandwidth = NAN;
    }
    self->memory.peak = self->load_peak;
    footprint_begin(&self->memory);
    create_session(self, false);
    if (self->plan->warm_up) warm_up(self, SHORTEST_WARM_UP, LONGEST_WARM_UP);
    footprint_end(&self->memory);
}

void runner_time(runner *self, int repetition) {
    footprint_begin(&self->memory);
    go_to_depth(self);
    self->seconds[repetition] =
        run(self, self->test->generated, &self->first_token_seconds[repetition]);
    footprint_end(&self->memory);
}

void runner_close(runner *self) {
    footprint_begin(&self->memory);
    free_session(self);
    footprint_end(&self->memory);
}

void runner_profile(runner *self) {
    create_session(self, true);
    warm_up(self, 0, 0);
    go_to_depth(self);
    int count = ingot_model_op_count(self->model);
    for (int op = 0; op < count; op++)
        self->op_seconds[op] = -ingot_session_op_seconds(self->session, op);
    double unused;
    run(self, self->test->generated, &unused);
    for (int op = 0; op < count; op++)
        self->op_seconds[op] += ingot_session_op_seconds(self->session, op);
    free_session(self);
}
