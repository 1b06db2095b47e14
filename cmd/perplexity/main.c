/* ingot-perplexity: how well models predict a text, alone or against a base. */
#include <stdlib.h>

#include "base/memory.h"
#include "perplexity/corpus.h"
#include "perplexity/score.h"
#include "perplexity/shards.h"

enum { DEFAULT_CONTEXT = 512 };

typedef struct {
    const perplexity_options *options;
    int context, chunks;
    corpus *texts;
    size_t text_count;
    logits_file logits;

    /* The models that are loaded together: all of them against a base model, or else one. */
    evaluation group;
    subject base;
    ingot_tokenizer *tokenizer;
} measurement;

/* A logits file settles the context and brings its own tokens. */
static void read_inputs(measurement *self) {
    const perplexity_options *options = self->options;
    self->context = options->context ? options->context : DEFAULT_CONTEXT;
    self->chunks = options->chunks;
    if (options->logits_out) logits_check_target(options);
    if (options->logits_in) {
        self->logits = logits_open(options->logits_in);
        self->group.logits_in = &self->logits;
        const ingot_logits_header *header = &self->logits.header;
        if (options->context && options->context != header->context) {
            cli_die("%s: was made with -c %d, not %d", self->logits.path, header->context,
                    options->context);
        }
        if (self->chunks > header->chunks)
            cli_warn("%s: has only %d chunks", self->logits.path, header->chunks);
        if (self->chunks <= 0 || self->chunks > header->chunks) self->chunks = header->chunks;
        self->context = header->context;
    }
    if (options->stride >= self->context)
        cli_usage_error("--stride must be less than the context of %d", self->context);

    self->text_count = MAX_OF(options->texts.count, 1);
    self->texts = cli_allocate(self->text_count, sizeof *self->texts);
    for (size_t i = 0; i < options->texts.count; i++)
        self->texts[i] = corpus_read(options->texts.items[i], options->has_ids);
    if (!options->texts.count)
        self->texts[0] = corpus_of_ids(self->logits.path, logits_read_ids(&self->logits));
}

static subject load(const measurement *self, const char *name, ingot_model_options settings) {
    settings.capacity.context = self->context;
    return subject_load(name, settings);
}

/* With token ids, a tokenizer only supplies the BOS and the sizes of tokens. */
static void load_tokenizer(measurement *self, const subject *owner) {
    const ingot_gguf *file = ingot_model_file(owner->model);
    ingot_error error;
    self->tokenizer = ingot_tokenizer_load(file, &error);
    if (self->tokenizer) return;
    if (self->texts->text.data) cli_die("%s", error.message);
    if (ingot_gguf_find(file, "tokenizer.ggml.tokens"))
        cli_warn("%s; chunks get no BOS", error.message);
}

static void check_logits_file(const measurement *self, const subject *model) {
    const logits_file *file = &self->logits;
    if (file->header.vocabulary != subject_vocabulary(model)) {
        cli_die("%s: its vocabulary has %d tokens, but that of %s has %d", model->name,
                subject_vocabulary(model), file->path, file->header.vocabulary);
    }
    ingot_tokens stored = logits_read_ids(file);
    const corpus *text = self->texts;
    for (size_t i = 0; i < text->chunks * (size_t)self->context; i++) {
        if (stored.ids[i] == text->tokens.ids[i]) continue;
        cli_die("%s: was made from another text or vocabulary: token %zu differs from that of %s",
                file->path, i, cli_input_name(text->name));
    }
    ingot_tokens_free(&stored);
}

static void load_group(measurement *self, size_t first) {
    const perplexity_options *options = self->options;
    evaluation *group = &self->group;
    if (options->base) {
        self->base = load(self, options->base, options->base_model);
        group->base = &self->base;
    }
    for (size_t i = 0; i < group->model_count; i++) {
        group->models[i] = load(self, options->models.items[first + i], options->model);
        if (group->base) subject_check_vocabulary(&group->models[i], group->base);
    }
    const subject *leader = group->base ? group->base : group->models;
    load_tokenizer(self, leader);
    for (corpus *text = self->texts; text < self->texts + self->text_count; text++) {
        corpus_tokenize(text, leader, self->tokenizer);
        corpus_cut(text, self->context, self->chunks, self->tokenizer, options);
    }
    if (options->logits_in) check_logits_file(self, leader);
    if (options->logits_out) {
        ingot_logits_header header = {self->context, subject_vocabulary(leader),
                                      (int32_t)self->texts->chunks};
        self->logits = logits_create(options->logits_out, header, self->texts->tokens.ids);
        group->logits_out = &self->logits;
    }
    evaluation_start(group, &group->models->capacity);
}

static void free_group(measurement *self) {
    ingot_tokenizer_free(self->tokenizer);
    for (size_t i = 0; i < self->group.model_count; i++) subject_free(&self->group.models[i]);
    if (self->group.base) subject_free(self->group.base);
}

/* `results` is by model and then by text. */
static void measure_text(const measurement *self, size_t number, result *results) {
    const perplexity_options *options = self->options;
    const corpus *text = &self->texts[number];
    token_score **scores = cli_allocate(self->group.model_count, sizeof *scores);
    for (size_t model = 0; model < self->group.model_count; model++) {
        scores[model] = corpus_new_scores(text, self->tokenizer);
        results[model * self->text_count + number] =
            (result){.model = self->group.models[model].name,
                     .base = options->base ? options->base : options->logits_in,
                     .text = text->name,
                     .text_hash = text->hash,
                     .context = self->context,
                     .stride = options->stride,
                     .chunks = text->chunks,
                     .scores = scores[model],
                     .count = text->score_count};
    }
    evaluation_run(&self->group, text->windows, text->window_count, scores,
                   cli_progress("scoring"));
    free(scores);
}

static bool report(const measurement *self, const result *results, size_t model) {
    const perplexity_options *options = self->options;
    if (options->shard_count) {
        shards_print(results, self->text_count, model, options);
        return true;
    }
    for (size_t i = 0; options->per_token && i < self->text_count; i++) {
        result_print_tokens(&results[i], self->texts[i].tokens.ids, self->tokenizer, options->json);
    }
    return results_print(results, self->text_count, options->models.count > 1, options);
}

static bool measure_group(measurement *self, size_t first) {
    load_group(self, first);
    size_t count = self->group.model_count * self->text_count;
    result *results = cli_allocate(count, sizeof *results);
    for (size_t text = 0; text < self->text_count; text++) measure_text(self, text, results);
    if (self->options->logits_out) logits_close(&self->logits);
    bool passed = true;
    for (size_t model = 0; model < self->group.model_count; model++) {
        passed &= report(self, results + model * self->text_count, first + model);
    }
    for (size_t i = 0; i < count; i++) free(results[i].scores);
    free(results);
    free_group(self);
    return passed;
}

static int measure(const perplexity_options *options) {
    measurement self = {.options = options,
                        .group.model_count = options->base ? options->models.count : 1};
    self.group.models = cli_allocate(self.group.model_count, sizeof *self.group.models);
    read_inputs(&self);
    bool passed = true;
    for (size_t first = 0; first < options->models.count; first += self.group.model_count)
        passed &= measure_group(&self, first);

    if (options->logits_in) logits_close(&self.logits);
    for (size_t i = 0; i < self.text_count; i++) corpus_free(&self.texts[i]);
    free(self.texts);
    free(self.group.models);
    return passed ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

int main(int argc, char **argv) {
    const perplexity_options *options = options_parse(argc, argv);
    if (options->merge) return cli_finish(shards_merge(options));
    return cli_finish(options->score ? score_records(options) : measure(options));
}
