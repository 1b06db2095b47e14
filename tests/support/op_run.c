/* Running a case on a device and on `ref`, and judging the difference. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/memory.h"

#include "op_case.h"
#include "run/session.h"
#include "subject.h"

enum { SEQUENCES = 20, MAX_STEPS = 32, MAX_TOKENS = 4096 };

/* "steps=" lists steps between slashes. A step gives each sequence's token count, between plus
 * signs. Every token is an output; after an "l" only the last of each span, after an "n" none. */
#define RAGGED "5/70+1+33/1+1+1+1/0+64+7+2n/60+1+0+65l/1+0+1+1/1"

typedef struct {
    int counts[SEQUENCES];
    char outputs;
} step_plan;

typedef struct {
    int step, sequence, position;
} row_place;

typedef struct {
    op_case test;
    ingot_model *model;
    ingot_session *session;
    step_plan steps[MAX_STEPS];
    int step_count, width;
} trial;

typedef struct {
    ingot_bytes floats, places;
} results;

static ingot_capacity plan_steps(trial *run) {
    ingot_capacity capacity = {.key_type = run->test.key_type, .value_type = run->test.value_type};
    const char *text = case_text(&run->test, "steps", RAGGED);
    int lengths[SEQUENCES] = {0};
    do {
        step_plan *step = &run->steps[run->step_count++];
        int sequence = 0, tokens = 0;
        do {
            char *end;
            tokens += step->counts[sequence] = (int)strtol(text, &end, 10);
            lengths[sequence] += step->counts[sequence];
            capacity.context = MAX_OF(capacity.context, lengths[sequence]);
            text = end;
        } while (++sequence < SEQUENCES && *text == '+' && text++);
        if (*text == 'l' || *text == 'n') step->outputs = *text++;
        capacity.sequences = MAX_OF(capacity.sequences, sequence);
        capacity.outputs = capacity.batch = MAX_OF(capacity.batch, tokens);
    } while (run->step_count < MAX_STEPS && *text++ == '/');
    if (capacity.batch > MAX_TOKENS) GRAPH_FAIL(run->test.g, "a step is too large");
    return capacity;
}

/* The model borrows `devices`; without them it runs on `ref`. */
static bool start(trial *run, const char *line, const device_set *devices, ingot_error *error) {
    run->model = memory_new(1, sizeof *run->model, error);
    if (!run->model) return false;
    if (devices) run->model->devices = *devices;
    run->model->borrows_devices = devices != NULL;
    graph *g = &run->model->graph;
    run->test = (op_case){g, line, .random = crc32_z(0, (const uint8_t *)line, strlen(line)),
                          .is_gpu = devices && devices->count > 1};
    operand result = case_build(&run->test);
    if (!g->failed && !g->values[result.value].per_output) {
        result = graph_add(g, (op){OP_SELECT, .select = {result}});
    }
    graph_add(g, (op){OP_PICK, .pick = {result, MIN_OF(result.width, INGOT_MAX_PICKS)}});
    ingot_model_options options = ingot_default_model_options();
    options.devices = "ref";
    options.threads = 2;
    options.capacity = plan_steps(run);
    case_check_words(&run->test);
    if (g->failed) return FAIL(error, "%s", g->error.message);
    run->width = run->test.picks ? PICK_PAIRS + 2 * run->test.picks : result.width;
    run->model->info = (ingot_model_info){
        .layers = 1, .vocabulary = CASE_VOCABULARY, .trained_context = options.capacity.context};
    if (!model_deploy(run->model, &options, error)) return false;
    if (run->model->info.fallback_ops) {
        return FAIL(error, "%d ops fell back to the CPU", run->model->info.fallback_ops);
    }
    const ingot_session_options settings = {options.capacity, .picks = run->test.picks};
    return (run->session = ingot_session_create(run->model, &settings, error)) != NULL;
}

/* A row that is not finite is read all the same, so that the report can say which column. */
static bool read_row(const trial *run, int row, ingot_bytes *floats, ingot_error *error) {
    if (!run->test.picks) {
        const op *maker = &run->model->graph.ops[run->model->graph.op_count - 2];
        const workspace *space = &run->session->workspaces[maker->device];
        const size_t size = sizeof(float) * run->width, at = floats->size;
        floats->size += size;
        return memory_reserve(&floats->data, &floats->capacity, floats->size, 1, error) &&
               space->device->backend->read(space->device, space->values[maker->out.value].buffer,
                                            size * row, floats->data + at, size, error);
    }
    ingot_picks picks;
    if (!ingot_session_picks(run->session, row, &picks, error)) {
        if (!strstr(error->message, "NaN or infinite")) return false;
        picks = (ingot_picks){.log_sum = NAN};
    }
    float values[PICK_PAIRS + 2 * INGOT_MAX_PICKS] = {picks.log_sum, picks.target_logit};
    for (int i = 0; i < picks.count; i++) {
        /* A tolerance must not blur an id, and these two parts tell any two neighbours apart. */
        values[PICK_PAIRS + 2 * i] = (float)(picks.ids[i] % 1000) + (float)picks.ids[i] / 1000;
        values[PICK_PAIRS + 2 * i + 1] = picks.logits[i];
    }
    return ingot_bytes_append(floats, values, sizeof(float) * run->width, error);
}

static bool run_step(const trial *run, int index, results *found, ingot_error *error) {
    static int32_t tokens[MAX_TOKENS];
    const step_plan *step = &run->steps[index];
    op_case source = {.random = (uint32_t)index << 20};
    ingot_span spans[SEQUENCES];
    int span_count = 0, used = 0, row = 0;
    for (int i = 0; i < SEQUENCES; i++) {
        const int sequence = index % 2 ? SEQUENCES - 1 - i : i, count = step->counts[sequence];
        if (!count) continue;
        const int outputs = step->outputs ? step->outputs == 'l' : count;
        const bool has_targets = run->test.picks && sequence != 1;
        spans[span_count++] = (ingot_span){sequence, tokens + used, count, outputs,
                                           has_targets ? tokens + used : NULL};
        for (int t = 0; t < count; t++) {
            tokens[used++] = (int32_t)(fabsf(case_random(&source)) * 1e6F) % CASE_VOCABULARY;
        }
    }
    if (!ingot_session_step(run->session, spans, span_count, error)) return false;
    for (const ingot_span *span = spans; span < spans + span_count; span++) {
        const int length = ingot_session_length(run->session, span->sequence);
        for (int position = length - span->outputs; position < length; position++) {
            const row_place place = {index, span->sequence, position};
            if (!read_row(run, row++, &found->floats, error) ||
                !ingot_bytes_append(&found->places, &place, sizeof place, error)) {
                return false;
            }
        }
    }
    return true;
}

static bool run_steps(const trial *run, results *found, ingot_error *error) {
    for (int i = 0; i < ingot_session_capacity(run->session)->sequences; i++) {
        ingot_session_rewind(run->session, i, 0);
    }
    for (int i = 0; i < run->step_count; i++) {
        if (!run_step(run, i, found, error)) return FAIL_WITHIN(error, "step %d", i);
    }
    return true;
}

static double root_mean_square(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)values[i] * values[i];
    return sqrt(sum / (double)count);
}

/* The whole error must be within the tolerance, and no element may stand far out from it. */
static bool compare(const trial *run, double tolerance, const results *expected,
                    const results *found, ingot_error *error) {
    enum { OUTLIER = 6 };
    const float *wanted = (const float *)expected->floats.data;
    const float *given = (const float *)found->floats.data;
    const size_t count = expected->floats.size / sizeof(float), width = run->width;
    if (!count) return FAIL(error, "the case has no outputs");
    const double overall = root_mean_square(wanted, count);
    double squares = 0, size = run->test.magnitude;
    size_t bad = 0, first = 0, last = 0;
    for (size_t i = 0; i < count; i++) {
        if (run->test.magnitude == 0 && i % width == 0) {
            size = fmax(overall, root_mean_square(wanted + i, width));
        }
        const double difference = fabs((double)given[i] - wanted[i]);
        squares += difference * difference;
        if (difference <= OUTLIER * tolerance * (size + fabsf(wanted[i]))) continue;
        if (!bad++) first = i;
        last = i;
    }
    const double relative = sqrt(squares / (double)count) / overall;
    if (!bad && relative <= tolerance) return true;
    const row_place *places = (const row_place *)expected->places.data;
    const row_place *from = &places[first / width], *to = &places[last / width];
    return FAIL(error,
                "error %.2e, allowed %.1e; %zu of %zu x %zu values stand out; first in step %d, "
                "sequence %d, position %d, column %zu: %.7g for %.7g; last in step %d, position "
                "%d, column %zu",
                relative, tolerance, bad, count / width, width, from->step, from->sequence,
                from->position, first % width, given[first], wanted[first], to->step, to->position,
                last % width);
}

static bool shows_spoiling(const trial *run, const results *found, ingot_error *error) {
    const float *values = (const float *)found->floats.data;
    const size_t width = run->width, rows = found->floats.size / sizeof(float) / width;
    for (size_t row = 0; row < rows; row++) {
        size_t finite = 0;
        while (finite < width && isfinite(values[row * width + finite])) finite++;
        if (finite == width) return FAIL(error, "row %zu of the results is all finite", row);
    }
    return rows || FAIL(error, "the case has no outputs");
}

bool case_run(const char *line, const device_set *target, bool *is_broken, ingot_error *error) {
    trial runs[2] = {0}, *reference = &runs[0], *tested = &runs[1];
    results all[3] = {0}, *expected = &all[0], *found = &all[1], *again = &all[2];
    bool ok = start(reference, line, NULL, error) && run_steps(reference, expected, error);
    ok = ok && start(tested, line, target, error);
    const bool is_once = subject_runs_once();
    *is_broken =
        ok && !(run_steps(tested, found, error) && (is_once || run_steps(tested, again, error)));
    ok = ok && !*is_broken;
    const float first = tested->test.first;
    if (!isfinite(first)) {
        ok = ok && shows_spoiling(reference, expected, error) &&
             shows_spoiling(tested, found, error);
    } else if (ok && (isfinite(first * first) || !shows_spoiling(tested, found, error))) {
        ok = compare(tested, tested->test.tolerance, expected, found, error) &&
             (is_once || compare(tested, 0, found, again, error) ||
              FAIL_WITHIN(error, "a second run differs"));
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        ingot_session_free(runs[i].session);
        ingot_model_free(runs[i].model);
    }
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        ingot_bytes_free(&all[i].floats);
        ingot_bytes_free(&all[i].places);
    }
    return ok;
}
