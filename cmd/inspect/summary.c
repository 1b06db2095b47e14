/* The default report. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "ingot/quantize.h"
#include "inspect/inspect.h"
#include "inspect/show.h"

typedef struct {
    uint32_t type;
    uint64_t tensors, weights, bytes;
} type_total;

typedef struct {
    ingot_text architecture, name;
    const char *mix; /* NULL unless the file names a known one */
    uint64_t file_bytes;
    type_total all, types[INGOT_TYPE_LIMIT + 1]; /* largest first; unknown types share one */
    bool has_unknown_type;
    ingot_model *model; /* NULL, with `failure`, for a file that ingot cannot run */
    ingot_error failure;
    int context;
    uint64_t session_bytes;
} summary;

ingot_model *inspection_compile(const inspection *self, ingot_error *error) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "cpu";
    options.threads = 1;
    options.capacity = self->options.capacity;
    options.plan_only = true;
    return ingot_model_load(self->path, &options, error);
}

static int compare_totals(const void *first, const void *second) {
    const type_total *a = first, *b = second;
    if (a->weights != b->weights) return a->weights < b->weights ? 1 : -1;
    return (a->type > b->type) - (a->type < b->type);
}

static void add_tensor(type_total *total, const ingot_gguf_tensor *tensor) {
    total->tensors++;
    total->weights += ingot_gguf_weight_count(tensor);
    total->bytes += tensor->size;
}

static void total_types(const ingot_gguf *file, summary *result) {
    for (size_t i = 0; i < ingot_gguf_tensor_count(file); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
        const uint32_t type = ingot_type_describe(tensor->type) ? tensor->type : INGOT_TYPE_LIMIT;
        result->has_unknown_type |= type == INGOT_TYPE_LIMIT;
        result->types[type].type = type;
        add_tensor(&result->types[type], tensor);
        add_tensor(&result->all, tensor);
    }
    qsort(result->types, COUNT_OF(result->types), sizeof *result->types, compare_totals);
}

static void summarize(const inspection *self, summary *result) {
    const ingot_gguf *file = self->file;
    ingot_gguf_string(ingot_gguf_find(file, "general.architecture"), &result->architecture);
    ingot_gguf_string(ingot_gguf_find(file, "general.name"), &result->name);
    int64_t file_type = 0;
    if (ingot_gguf_integer(ingot_gguf_find(file, "general.file_type"), 0, &file_type)) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, file_type);
        result->mix = ingot_mix_find(number);
    }
    for (int i = 0; i < ingot_gguf_shard_count(file); i++)
        result->file_bytes += ingot_gguf_shard_at(file, i).size;
    total_types(file, result);

    result->model = inspection_compile(self, &result->failure);
    if (!result->model) return;
    ingot_capacity capacity = self->options.capacity;
    if (!capacity.context) capacity.context = ingot_model_describe(result->model)->trained_context;
    result->context = capacity.context;
    result->session_bytes = ingot_model_session_bytes(result->model, &self->options.capacity);
}

static double bits_per_weight(const summary *facts) {
    return facts->has_unknown_type ? NAN
                                   : 8 * (double)facts->all.bytes / (double)facts->all.weights;
}

static double share_of(const summary *facts, const type_total *total) {
    return (double)total->weights / (double)MAX_OF(facts->all.weights, 1);
}

static const char *type_name(const type_total *total) {
    return total->type == INGOT_TYPE_LIMIT ? "unknown" : ingot_type_describe(total->type)->name;
}

static void print_model(const summary *facts) {
    if (!facts->model) {
        show_line("cannot run    %s", facts->failure.message);
        return;
    }
    const ingot_model_info *info = ingot_model_describe(facts->model);
    show_line("shape         %d layers, width %d, vocabulary %d, trained context %d", info->layers,
              info->width, info->vocabulary, info->trained_context);
    show_line("memory        %s at a context of %d: weights %s, cache and activations %s",
              show_bytes(info->weight_bytes + facts->session_bytes).text, facts->context,
              show_bytes(info->weight_bytes).text, show_bytes(facts->session_bytes).text);
}

static void print_summary(const inspection *self, const summary *facts) {
    const int shards = ingot_gguf_shard_count(self->file);
    show_line("file          %s", self->path);
    show_line("format        GGUF version %d, %s in %d %s",
              ingot_gguf_shard_at(self->file, 0).version, show_bytes(facts->file_bytes).text,
              shards, shards > 1 ? "shards" : "file");
    if (facts->name.size) show_line("name          %.*s", TEXT_ARGS(facts->name));
    if (facts->architecture.size) show_line("architecture  %.*s", TEXT_ARGS(facts->architecture));
    const bool is_large = facts->all.weights >= 1000000000;
    show_line("parameters    %.2f %s (%" PRIu64 ") in %" PRIu64 " tensors",
              (double)facts->all.weights / (is_large ? 1e9 : 1e6), is_large ? "B" : "M",
              facts->all.weights, facts->all.tensors);
    if (isfinite(bits_per_weight(facts))) {
        show_line("precision     %.2f bits per weight%s%s", bits_per_weight(facts),
                  facts->mix ? ", labelled " : "", facts->mix ? facts->mix : "");
    }
    for (size_t i = 0; i < COUNT_OF(facts->types); i++) {
        const type_total *total = &facts->types[i];
        if (!total->tensors) continue;
        show_line("%-13s %-8s %5.1f%% of the weights, in %" PRIu64 " tensors", i ? "" : "types",
                  type_name(total), 100 * share_of(facts, total), total->tensors);
    }
    print_model(facts);
    for (size_t i = 0; i < ingot_gguf_value_count(self->file); i++) {
        const ingot_gguf_value *value = ingot_gguf_value_at(self->file, i);
        if (!i) putchar('\n');
        cli_print_escaped(stdout, value->key);
        printf("%*s %-14s ", 44 - (int)MIN_OF(value->key.size, 44), "", show_kind(value).text);
        show_brief_value(value);
        putchar('\n');
    }
}

static json_t *types_to_json(const summary *facts) {
    json_t *types = json_array();
    for (size_t i = 0; i < COUNT_OF(facts->types); i++) {
        const type_total *total = &facts->types[i];
        if (!total->tensors) continue;
        cli_json_add(types,
                     json_pack("{s:s, s:I, s:I, s:I, s:f}", "type", type_name(total), "tensors",
                               (json_int_t)total->tensors, "weights", (json_int_t)total->weights,
                               "bytes", (json_int_t)total->bytes, "share", share_of(facts, total)));
    }
    return types;
}

static json_t *model_to_json(const summary *facts) {
    if (!facts->model) return json_pack("{s:o}", "error", cli_json_string(facts->failure.message));
    const ingot_model_info *info = ingot_model_describe(facts->model);
    return json_pack("{s:i, s:i, s:i, s:i, s:{s:i, s:I, s:I, s:I}}", "layers", info->layers,
                     "width", info->width, "vocabulary", info->vocabulary, "trained_context",
                     info->trained_context, "memory", "context", facts->context, "weights",
                     (json_int_t)info->weight_bytes, "session", (json_int_t)facts->session_bytes,
                     "total", (json_int_t)info->weight_bytes + (json_int_t)facts->session_bytes);
}

static json_t *keys_to_json(const ingot_gguf *file) {
    json_t *keys = json_object();
    for (size_t i = 0; i < ingot_gguf_value_count(file); i++) {
        const ingot_gguf_value *value = ingot_gguf_value_at(file, i);
        json_t *key = cli_json_text(value->key);
        cli_json_put(keys, json_string_value(key), value_to_brief_json(value));
        json_decref(key);
    }
    return keys;
}

static json_t *text_or_null(ingot_text text) {
    return text.data ? cli_json_text(text) : json_null();
}

static void add_summary(const inspection *self, const summary *facts) {
    json_t *json = self->json;
    cli_json_put(json, "version", json_integer(ingot_gguf_shard_at(self->file, 0).version));
    cli_json_put(json, "shards", json_integer(ingot_gguf_shard_count(self->file)));
    cli_json_put(json, "size", json_integer((json_int_t)facts->file_bytes));
    cli_json_put(json, "name", text_or_null(facts->name));
    cli_json_put(json, "architecture", text_or_null(facts->architecture));
    cli_json_put(json, "file_type", facts->mix ? json_string(facts->mix) : json_null());
    cli_json_put(json, "parameters", json_integer((json_int_t)facts->all.weights));
    cli_json_put(json, "tensor_count", json_integer((json_int_t)facts->all.tensors));
    cli_json_put(json, "bits_per_weight", cli_json_number(bits_per_weight(facts)));
    cli_json_put(json, "types", types_to_json(facts));
    if (json_object_update_new(json, model_to_json(facts))) cli_die("out of memory");
    cli_json_put(json, "metadata", keys_to_json(self->file));
}

void report_summary(const inspection *self) {
    summary facts = {0};
    summarize(self, &facts);
    (self->json ? add_summary : print_summary)(self, &facts);
    ingot_model_free(facts.model);
}
