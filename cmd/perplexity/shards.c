#include "perplexity/shards.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "common/reader.h"

enum { FORMAT_VERSION = 1, MAX_PARTS = 1 << 20 };

/* What every shard of one result agrees on. */
#define RUN_FORMAT "{si si si si si so so so ss si si sI si si}"

static json_t *adapters_of(const ingot_model_options *model) {
    json_t *list = json_array();
    for (int i = 0; i < model->adapter_count; i++) {
        const ingot_adapter *adapter = &model->adapters[i];
        cli_json_add(list,
                     json_pack("[of]", cli_json_string(adapter->path), (double)adapter->scale));
    }
    return list;
}

void shards_print(const result *results, size_t count, size_t model,
                  const perplexity_options *options) {
    for (size_t text = 0; text < count; text++) {
        const result *self = &results[text];
        json_t *scores = json_array();
        for (const token_score *score = self->scores; score < self->scores + self->count; score++) {
            json_t *entry =
                json_pack("[IIfffb]", (json_int_t)score->position, (json_int_t)score->size,
                          (double)score->loss, (double)score->base_loss, (double)score->divergence,
                          score->is_top);
            cli_json_add(scores, entry);
        }
        char hash[17];
        snprintf(hash, sizeof hash, "%016" PRIx64, self->text_hash);
        json_t *run = json_pack(
            RUN_FORMAT, "shards", options->shard_count, "models", (int)options->models.count,
            "texts", (int)count, "model_number", (int)model, "text_number", (int)text, "model",
            cli_json_string(self->model), "base", cli_json_string(self->base), "file",
            cli_json_string(self->text), "text_hash", hash, "context", self->context, "stride",
            self->stride, "chunks", (json_int_t)self->chunks, "type_k",
            options->model.capacity.key_type, "type_v", options->model.capacity.value_type);
        cli_json_put(run, "adapters", adapters_of(&options->model));
        cli_print_json(json_pack("{si si so sI so}", "ingot_perplexity_shard", FORMAT_VERSION,
                                 "shard", options->shard, "run", run, "count",
                                 (json_int_t)self->count, "scores", scores));
    }
}

typedef struct {
    int shards, models, texts;
    result *results; /* by model and then by text */
    json_t **runs;   /* which own the results' names */
    size_t *capacities;
    bool *seen; /* by result and then by shard */
} merger;

static bool set_shape(merger *self, int shards, int models, int texts, ingot_error *error) {
    if (self->results) {
        if (shards == self->shards && models == self->models && texts == self->texts) return true;
        return FAIL(error, "comes from another run, with other counts of shards, models or texts");
    }
    if (shards < 1 || models < 1 || texts < 1 || (double)shards * models * texts > MAX_PARTS) {
        return FAIL(error, "shards times models times texts must be from 1 to %d", MAX_PARTS);
    }
    size_t count = (size_t)models * (size_t)texts;
    *self = (merger){shards,
                     models,
                     texts,
                     cli_allocate(count, sizeof *self->results),
                     cli_allocate(count, sizeof *self->runs),
                     cli_allocate(count, sizeof *self->capacities),
                     cli_allocate(count, (size_t)shards)};
    return true;
}

/* Finds the result that a shard belongs to, filling it in the first time. */
static bool place_run(merger *self, json_t *run, size_t *place, ingot_error *error) {
    int shards, models, texts, model, text, key_type, value_type;
    json_t *model_name, *base_name, *text_name;
    const char *hash;
    json_int_t chunks;
    result found = {0};
    if (json_unpack(run, RUN_FORMAT, "shards", &shards, "models", &models, "texts", &texts,
                    "model_number", &model, "text_number", &text, "model", &model_name, "base",
                    &base_name, "file", &text_name, "text_hash", &hash, "context", &found.context,
                    "stride", &found.stride, "chunks", &chunks, "type_k", &key_type, "type_v",
                    &value_type) ||
        !json_is_string(model_name) || model < 0 || model >= models || text < 0 || text >= texts) {
        return FAIL(error, "its description of the run is damaged");
    }
    if (!set_shape(self, shards, models, texts, error)) return false;
    *place = (size_t)model * (size_t)texts + (size_t)text;
    if (self->runs[*place]) {
        return json_equal(run, self->runs[*place]) ||
               FAIL(error, "comes from another run: its model, text or settings differ");
    }
    found.model = json_string_value(model_name);
    found.base = json_string_value(base_name);
    found.text = json_string_value(text_name);
    found.text_hash = strtoull(hash, NULL, 16);
    found.chunks = (size_t)chunks;
    self->results[*place] = found;
    self->runs[*place] = json_incref(run);
    return true;
}

static bool add_scores(result *merged, size_t *capacity, json_t *scores, ingot_error *error) {
    size_t count = json_array_size(scores);
    if (!memory_reserve(&merged->scores, capacity, merged->count + count + 1,
                        sizeof *merged->scores, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        json_int_t position, size;
        double loss, base_loss, divergence;
        int is_top;
        if (json_unpack(json_array_get(scores, i), "[IIFFFb!]", &position, &size, &loss, &base_loss,
                        &divergence, &is_top) ||
            !isfinite((float)(fabs(loss) + fabs(base_loss) + fabs(divergence)))) {
            return FAIL(error, "score %zu is damaged", i + 1);
        }
        merged->scores[merged->count++] =
            (token_score){(float)loss,        (float)base_loss, (float)divergence,
                          (uint32_t)position, (uint32_t)size,   is_top};
    }
    return true;
}

static bool add_shard(merger *self, json_t *object, ingot_error *error) {
    int version, shard;
    json_int_t count;
    json_t *run, *scores;
    if (json_unpack(object, "{si}", "ingot_perplexity_shard", &version))
        return FAIL(error, "not the output of --shard");
    if (version != FORMAT_VERSION)
        return FAIL(error, "has format %d, and this version reads %d", version, FORMAT_VERSION);
    if (json_unpack(object, "{si so sI so}", "shard", &shard, "run", &run, "count", &count,
                    "scores", &scores) ||
        (size_t)count != json_array_size(scores)) {
        return FAIL(error, "the shard is damaged");
    }
    size_t place;
    if (!place_run(self, run, &place, error)) return false;
    if (shard < 0 || shard >= self->shards)
        return FAIL(error, "there is no shard %d/%d", shard, self->shards);
    bool *seen = &self->seen[place * (size_t)self->shards + (size_t)shard];
    if (*seen) return FAIL(error, "shard %d/%d is given twice", shard, self->shards);
    *seen = true;
    return add_scores(&self->results[place], &self->capacities[place], scores, error);
}

static void add_file(merger *self, const char *path) {
    static line_reader reader;
    reader_open(&reader, path);
    reader.longest = CLI_MAX_TEXT_BYTES;
    for (input_line line; reader_next(&reader, true, false, &line) == READER_LINE;) {
        ingot_error error;
        json_t *object = reader_parse_object(&line, &error);
        if (!(object ? add_shard(self, object, &error)
                     : FAIL_WITHIN(&error, "not the whole output of --shard"))) {
            cli_die("%s: line %" PRIu64 ": %s", reader.name, line.number, error.message);
        }
        json_decref(object);
    }
    reader_check(&reader);
    reader_close(&reader);
}

static int by_position(const void *first, const void *second) {
    uint32_t a = ((const token_score *)first)->position,
             b = ((const token_score *)second)->position;
    return (a > b) - (a < b);
}

static void complete(merger *self, size_t place, const perplexity_options *options) {
    for (int shard = 0; shard < self->shards; shard++) {
        if (self->seen[place * (size_t)self->shards + (size_t)shard]) continue;
        cli_die("shard %d/%d is missing or unfinished; run it again", shard, self->shards);
    }
    result *merged = &self->results[place];
    if (!merged->count) cli_die("the shards hold no scores");
    if (options->max_divergence >= 0 && !merged->base)
        cli_usage_error("--max-kld needs shards made with --base");
    qsort(merged->scores, merged->count, sizeof *merged->scores, by_position);
}

int shards_merge(const perplexity_options *options) {
    merger self = {0};
    for (size_t i = 0; i < options->models.count; i++) add_file(&self, options->models.items[i]);
    if (!self.results) cli_die("the input holds no shards");
    size_t texts = (size_t)self.texts, count = (size_t)self.models * texts;
    for (size_t place = 0; place < count; place++) complete(&self, place, options);

    bool passed = true;
    for (size_t first = 0; first < count; first += texts) {
        passed &= results_print(self.results + first, texts, self.models > 1, options);
    }
    for (size_t place = 0; place < count; place++) {
        free(self.results[place].scores);
        json_decref(self.runs[place]);
    }
    free(self.results);
    free(self.runs);
    free(self.capacities);
    free(self.seen);
    return passed ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
