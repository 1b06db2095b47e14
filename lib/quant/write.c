/* A plan's output file: its keys, its recipe and its tensors. */
#include "base/file.h"
#include "base/memory.h"
#include "gguf/format.h"
#include "quant/imatrix.h"
#include "quant/mixes.h"
#include "quant/stream.h"

enum { RECIPE_VERSION = 1 };

/* Keys that describe one quantization, and so must not pass from the input to the output. */
static const char *const recipe_keys[] = {
    "ingot.quantize.method", "quantize.imatrix.file", "quantize.imatrix.dataset",
    "quantize.imatrix.entries_count", "quantize.imatrix.chunks_count"};

/* Only the last parts of paths are kept, since the output may be published. */
static void set_importance_keys(ingot_gguf_writer *writer, const ingot_importance *importance) {
    if (importance->path)
        ingot_gguf_set_string(writer, "quantize.imatrix.file",
                              ingot_text_of(file_base_name(importance->path)));
    if (importance->dataset)
        ingot_gguf_set_string(writer, "quantize.imatrix.dataset",
                              ingot_text_of(file_base_name(importance->dataset)));
    ingot_gguf_set_u32(writer, "quantize.imatrix.entries_count", (uint32_t)importance->count);
    if (importance->chunk_count > 0)
        ingot_gguf_set_u32(writer, "quantize.imatrix.chunks_count", importance->chunk_count);
}

static bool append(ingot_bytes *recipe, const char *string, ingot_error *error) {
    return ingot_bytes_append(recipe, string, strlen(string), error);
}

static bool append_type(ingot_bytes *recipe, const char *before, const ingot_type *type,
                        ingot_error *error) {
    return !type || (append(recipe, before, error) &&
                     append(recipe, ingot_type_describe(*type)->name, error));
}

/* The options that shaped the output, as ingot-quantize spells them. */
static bool spell_recipe(const ingot_quantize_plan *plan, ingot_bytes *recipe, ingot_error *error) {
    const ingot_quantize_options *options = &plan->options;
    bool ok = append(recipe, plan->is_fitted ? "fitted" : options->mix, error) &&
              append(recipe, options->pure ? " --pure" : "", error) &&
              append(recipe, options->allow_requantize ? " --allow-requantize" : "", error) &&
              append(recipe, options->leave_output ? " --leave-output-tensor" : "", error) &&
              append_type(recipe, " --output-tensor-type ", options->output_type, error) &&
              append_type(recipe, " --token-embedding-type ", options->embedding_type, error);
    for (size_t i = 0; ok && i < options->rule_count; i++) {
        ok = append(recipe, " --tensor-type ", error) &&
             append(recipe, options->rules[i].pattern, error) &&
             append_type(recipe, "=", &options->rules[i].type, error);
    }
    return ok;
}

static void set_keys(ingot_gguf_writer *writer, const ingot_quantize_plan *plan,
                     ingot_text recipe) {
    ingot_gguf_set_all(writer, plan->input);
    for (size_t i = 0; i < COUNT_OF(recipe_keys); i++) ingot_gguf_unset(writer, recipe_keys[i]);
    ingot_gguf_set_u32(writer, "general.quantization_version", GGUF_QUANTIZATION_VERSION);
    ingot_gguf_set_u32(writer, "general.file_type", quant_mix_named(plan->options.mix)->file_type);
    ingot_gguf_set_u32(writer, "ingot.quantize.version", RECIPE_VERSION);
    ingot_gguf_set_string(writer, "ingot.quantize.release", ingot_text_of(INGOT_VERSION));
    ingot_gguf_set_string(writer, "ingot.quantize.recipe", recipe);
    if (plan->method)
        ingot_gguf_set_string(writer, "ingot.quantize.method", ingot_text_of(plan->method));
    if (plan->options.importance) set_importance_keys(writer, plan->options.importance);
}

static void declare_tensors(ingot_gguf_writer *writer, const ingot_quantize_plan *plan) {
    int shard = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const ingot_gguf_tensor *source = plan->tensors[i].source;
        for (; plan->options.keep_split && shard < source->shard; shard++)
            ingot_gguf_next_shard(writer);
        ingot_gguf_declare(writer, source->name, plan->tensors[i].type, source->rank,
                           source->shape);
    }
}

static ingot_gguf_writer *prepare_writer(const ingot_quantize_plan *plan, ingot_error *error) {
    ingot_bytes recipe = {0};
    ingot_gguf_writer *writer =
        spell_recipe(plan, &recipe, error) ? ingot_gguf_writer_create(error) : NULL;
    if (writer) {
        set_keys(writer, plan, (ingot_text){recipe.data, recipe.size});
        declare_tensors(writer, plan);
    }
    ingot_bytes_free(&recipe);
    return writer;
}

bool ingot_quantize_size(const ingot_quantize_plan *plan, uint64_t *size, ingot_error *error) {
    ingot_gguf_writer *writer = prepare_writer(plan, error);
    const bool ok = writer && ingot_gguf_writer_check(writer, error);
    if (ok) *size = ingot_gguf_writer_size(writer);
    ingot_gguf_writer_free(writer);
    return ok;
}

bool ingot_quantize_write(ingot_quantize_plan *plan, const char *path, ingot_error *error) {
    const ingot_importance *importance = plan->options.importance;
    if (importance && importance->path && file_is_same(importance->path, path))
        return FAIL(error, "%s: the output would replace the importance matrix", path);
    ingot_gguf_writer *writer = prepare_writer(plan, error);
    bool ok = writer && ingot_gguf_begin(writer, path, plan->input, error) &&
              quant_stream_tensors(plan, writer, error) && ingot_gguf_finish(writer, error);
    ingot_gguf_writer_free(writer);
    return ok;
}

bool ingot_quantize_file(const char *input_path, const char *output_path,
                         const ingot_quantize_options *options, ingot_error *error) {
    ingot_gguf *input = ingot_gguf_open(input_path, 0, error);
    ingot_quantize_plan *plan = input ? ingot_quantize_plan_create(input, options, error) : NULL;
    bool ok = plan && ingot_quantize_write(plan, output_path, error);
    ingot_quantize_plan_free(plan);
    ingot_gguf_close(input);
    return ok;
}
