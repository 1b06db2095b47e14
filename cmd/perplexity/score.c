#include "perplexity/score.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "common/reader.h"
#include "common/resolve.h"
#include "perplexity/evaluate.h"

enum { GROUP_RECORDS = 128, MAX_CHOICES = 1024, MAX_SEQUENCES = 32, DEFAULT_CONTEXT = 4096 };
/* Contexts are rounded up to this, so that one session serves many groups. */
enum { CONTEXT_STEP = 64 };

typedef struct {
    json_t *input;
    uint64_t line;
    size_t first_window, window_count; /* none after an error */
    ingot_error error;
} record;

/* A group of records that are evaluated together. Each window owns its tokens. */
typedef struct {
    line_reader reader;
    subject model;
    ingot_tokenizer *tokenizer;
    record records[GROUP_RECORDS];
    window *windows;
    size_t record_count, window_count, window_capacity;
    size_t failures;
} scorer;

/* The first token needs something before it: BOS or else, after an empty context, EOS. */
static bool encode(const scorer *self, bool has_context, ingot_text text, ingot_tokens *tokens,
                   ingot_error *error) {
    int32_t start = ingot_tokenizer_bos(self->tokenizer);
    if (start < 0) start = ingot_tokenizer_eos(self->tokenizer);
    if (!has_context || ingot_tokenizer_adds_bos(self->tokenizer)) {
        if (start < 0)
            return FAIL(error, "the context is empty, and the model has no BOS or EOS token");
        if (!ingot_tokens_append(tokens, &start, 1, error)) return false;
    }
    size_t lost = ingot_tokenizer_lost_bytes(self->tokenizer, text);
    if (lost) return FAIL(error, "the vocabulary has no token for %zu bytes of the text", lost);
    return ingot_tokenize(self->tokenizer, text, 0, tokens, error);
}

/* Every choice is scored from the first token that differs from those of the context alone. */
static bool add_window(scorer *self, record *owner, ingot_text context, const ingot_tokens *known,
                       ingot_text continuation) {
    ingot_error *error = &owner->error;
    ingot_bytes whole = {0};
    ingot_tokens tokens = {0};
    bool ok = ingot_bytes_append(&whole, context.data, context.size, error) &&
              ingot_bytes_append(&whole, continuation.data, continuation.size, error) &&
              encode(self, context.size, text_of_bytes(whole), &tokens, error) &&
              memory_reserve(&self->windows, &self->window_capacity, self->window_count + 1,
                             sizeof *self->windows, error);
    ingot_bytes_free(&whole);
    size_t shared = 0;
    while (ok && shared < MIN_OF(known->count, tokens.count) &&
           known->ids[shared] == tokens.ids[shared])
        shared++;
    if (ok && tokens.count > (size_t)self->model.capacity.context) {
        ok = FAIL(error, "the text has %zu tokens, but the context holds %d; raise -c",
                  tokens.count, self->model.capacity.context);
    } else if (ok && (!shared || shared == tokens.count)) {
        ok = FAIL(
            error,
            shared
                ? "a continuation is empty"
                : "the context merges into the continuation's first token, so nothing precedes it");
    }
    if (!ok) {
        ingot_tokens_free(&tokens);
        return false;
    }
    self->windows[self->window_count++] = (window){.tokens = tokens.ids,
                                                   .length = (int)tokens.count,
                                                   .scored = (int)(tokens.count - shared),
                                                   .first = tokens.ids[0],
                                                   .follows = owner->window_count++ > 0};
    return true;
}

static void drop_windows(scorer *self, size_t first) {
    while (self->window_count > first) free((void *)self->windows[--self->window_count].tokens);
}

static bool check_fields(const json_t *input, ingot_error *error) {
    const json_t *context = json_object_get(input, "context"),
                 *choices = cli_json_member(input, "choices");
    const json_t *continuation = cli_json_member(input, "continuation");
    if (!json_is_string(context)) return FAIL(error, "\"context\" must be a string");
    if (!choices == !continuation)
        return FAIL(error, "give either \"continuation\" or \"choices\"");
    if (continuation)
        return json_is_string(continuation) || FAIL(error, "\"continuation\" must be a string");
    size_t count = json_array_size(choices), strings = 0;
    for (size_t i = 0; i < count; i++) strings += json_is_string(json_array_get(choices, i));
    if (count && count <= MAX_CHOICES && strings == count) return true;
    return FAIL(error, "\"choices\" must be an array of 1 to %d strings", MAX_CHOICES);
}

static bool add_windows(scorer *self, record *owner) {
    if (!check_fields(owner->input, &owner->error)) return false;
    const json_t *choices = cli_json_member(owner->input, "choices");
    ingot_text context = text_of_json(json_object_get(owner->input, "context")), stem = context;
    /* A final space belongs to the next word, whether or not a given choice's token takes it. */
    while (stem.size > 1 && stem.data[stem.size - 1] == ' ') stem.size--;
    ingot_tokens known = {0};
    bool ok = encode(self, context.size, stem, &known, &owner->error);
    for (size_t i = 0; ok && i < MAX_OF(json_array_size(choices), 1); i++) {
        ingot_text continuation = text_of_json(
            choices ? json_array_get(choices, i) : cli_json_member(owner->input, "continuation"));
        ok = continuation.size ? add_window(self, owner, context, &known, continuation)
                               : FAIL(&owner->error, "a continuation is empty");
    }
    ingot_tokens_free(&known);
    return ok;
}

static void add_record(scorer *self, const input_line *line) {
    record *added = &self->records[self->record_count++];
    *added = (record){.line = line->number, .first_window = self->window_count};
    added->input = reader_parse_object(line, &added->error);
    if (added->input && add_windows(self, added)) return;
    drop_windows(self, added->first_window);
    added->window_count = 0;
    self->failures++;
}

static double log_probability(const window *part, const token_score *scores, bool *is_greedy) {
    double sum = 0;
    *is_greedy = true;
    for (int i = 0; i < part->scored; i++) {
        sum -= scores[part->first_score + (size_t)i].loss;
        *is_greedy &= scores[part->first_score + (size_t)i].is_top;
    }
    return sum;
}

static json_t *describe_choices(const json_t *choices, const window *windows,
                                const token_score *scores) {
    json_t *sums = json_array(), *counts = json_array();
    size_t best = 0, best_per_byte = 0;
    double highest = -INFINITY, highest_per_byte = -INFINITY;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        bool is_greedy;
        double sum = log_probability(&windows[i], scores, &is_greedy);
        double per_byte = sum / (double)json_string_length(json_array_get(choices, i));
        if (sum > highest) highest = sum, best = i;
        if (per_byte > highest_per_byte) highest_per_byte = per_byte, best_per_byte = i;
        cli_json_add(sums, json_real(sum));
        cli_json_add(counts, json_integer(windows[i].scored));
    }
    return json_pack("{si sO si so so}", "best", (int)best, "choice", json_array_get(choices, best),
                     "best_per_byte", (int)best_per_byte, "logprobs", sums, "tokens", counts);
}

static json_t *describe(const scorer *self, const record *done, const token_score *scores) {
    if (!done->window_count) {
        return json_pack("{sI so}", "line", (json_int_t)done->line, "error",
                         cli_json_string(done->error.message));
    }
    const window *windows = self->windows + done->first_window;
    const json_t *choices = cli_json_member(done->input, "choices");
    if (choices) return describe_choices(choices, windows, scores);
    bool is_greedy;
    double sum = log_probability(windows, scores, &is_greedy);
    return json_pack("{sf si sb}", "logprob", sum, "tokens", windows->scored, "is_greedy",
                     is_greedy);
}

static bool suits(const ingot_session *session, const ingot_capacity *shape) {
    const ingot_capacity *held = session ? ingot_session_capacity(session) : NULL;
    return held && held->context >= shape->context && 2 * held->sequences > shape->sequences;
}

/* The session fits the group: the shorter its texts, the more run at once. */
static token_score *evaluate_group(scorer *self) {
    if (!self->window_count) return NULL;
    ingot_capacity shape = self->model.capacity;
    int room = shape.context * shape.sequences;
    size_t count = 0;
    shape.context = 1;
    for (window *part = self->windows; part < self->windows + self->window_count; part++) {
        part->first_score = count;
        count += (size_t)part->scored;
        shape.context = MAX_OF(shape.context, part->length);
    }
    shape.context = MIN_OF(ROUND_UP(shape.context, CONTEXT_STEP), self->model.capacity.context);
    shape.sequences = MIN_OF(MIN_OF(room / shape.context, MAX_SEQUENCES), shape.outputs);
    token_score *scores = cli_allocate(count, sizeof *scores);
    const evaluation setup = {.models = &self->model, .model_count = 1};
    if (!suits(self->model.session, &shape)) evaluation_start(&setup, &shape);
    evaluation_run(&setup, self->windows, self->window_count, &scores, (ingot_progress){0});
    return scores;
}

static void finish_group(scorer *self) {
    token_score *scores = evaluate_group(self);
    for (const record *done = self->records; done < self->records + self->record_count; done++) {
        json_t *output = json_pack("{sO*}", "id", json_object_get(done->input, "id"));
        if (json_object_update_new(output, describe(self, done, scores))) cli_die("out of memory");
        cli_print_json(output);
        json_decref(done->input);
    }
    cli_flush();
    free(scores);
    drop_windows(self, 0);
    self->record_count = 0;
}

static int default_context(const char *name, ingot_model_options options) {
    options.plan_only = true;
    options.warnings = (ingot_warnings){0};
    options.capacity.context = 1;
    ingot_error error;
    ingot_model *model = ingot_model_load(cli_resolve_model(name), &options, &error);
    CLI_CHECK(model, &error);
    int trained = ingot_model_describe(model)->trained_context;
    ingot_model_free(model);
    return trained > 0 ? MIN_OF(trained, DEFAULT_CONTEXT) : DEFAULT_CONTEXT;
}

/* A group ends where the input pauses, so that a coprocess gets its answers. */
static void score_input(scorer *self, const perplexity_options *options) {
    const ingot_progress progress = cli_progress("records");
    const size_t shards = (size_t)MAX_OF(options->shard_count, 1);
    size_t number = 0;
    for (reader_status status = READER_LINE; status != READER_END;) {
        input_line line;
        status = reader_next(&self->reader, !self->record_count, true, &line);
        if (status == READER_LINE && number++ % shards == (size_t)options->shard) {
            add_record(self, &line);
        }
        if (status == READER_LINE && self->record_count < GROUP_RECORDS) continue;
        finish_group(self);
        if (!isatty(self->reader.descriptor)) progress.function(progress.context, number, 0);
    }
    reader_check(&self->reader);
}

int score_records(const perplexity_options *options) {
    scorer *self = cli_allocate(1, sizeof *self);
    reader_open(&self->reader, options->texts.items[0]);
    const char *name = options->models.items[0];
    ingot_model_options settings = options->model;
    if (!options->context) settings.capacity.context = default_context(name, settings);
    self->model = subject_load(name, settings);
    ingot_error error;
    self->tokenizer = ingot_tokenizer_load(ingot_model_file(self->model.model), &error);
    CLI_CHECK(self->tokenizer, &error);

    score_input(self, options);

    size_t failures = self->failures;
    if (failures)
        cli_warn("%zu records could not be scored; their lines have an \"error\"", failures);
    ingot_tokenizer_free(self->tokenizer);
    subject_free(&self->model);
    free(self->windows);
    reader_close(&self->reader);
    free(self);
    return failures ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}
