/* The steps of a conversion. Everything is checked and planned before the output is begun. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "convert/family.h"
#include "convert/tokenizer/vocabulary.h"
#include "gguf/format.h"

static const family *const families[] = {
    &convert_llama,  &convert_mistral,   &convert_mixtral,     &convert_gpt2,
    &convert_phi3,   &convert_qwen2,     &convert_qwen3,       &convert_qwen3moe,
    &convert_qwen35, &convert_qwen35moe, &convert_deepseek_v2, &convert_deepseek_v3,
    &convert_mamba,  &convert_jamba,     &convert_exaone4,     &convert_exaone_moe,
    &convert_gemma2, &convert_gemma3,    &convert_gemma4,      &convert_gpt_oss,
};

/* The value of general.file_type, or -1 for a type that we do not write. */
static int file_type(ingot_type type) {
    switch (type) {
    case INGOT_F32: return 0;
    case INGOT_F16: return 1;
    case INGOT_Q8_0: return 7;
    case INGOT_BF16: return 32;
    default: return -1;
    }
}

static bool choose_family(converter *c) {
    const char *class =
        json_string_value(json_array_get(json_object_get(c->config, "architectures"), 0));
    if (!class) return convert_fail(c, "config.json: architectures is missing");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (convert_is_one_of(class, families[i]->classes)) c->family = families[i];
    }
    return c->family ||
           convert_fail(
               c, "config.json: architecture %.100s is not supported; see ingot-convert(1)", class);
}

/* Lays a multimodal model's text settings over the outer ones, and the defaults under both. */
static bool complete_config(converter *c) {
    const bool is_tied = json_is_true(json_object_get(c->config, "tie_word_embeddings"));
    json_t *text = json_incref(json_object_get(c->config, "text_config"));
    bool ok = !json_is_object(text) || !json_object_update(c->config, text);
    json_decref(text);
    if (is_tied) ok = ok && !json_object_set_new(c->config, "tie_word_embeddings", json_true());
    for (const config_default *item = c->family->defaults; ok && item && item->name; item++) {
        ok = json_object_get(c->config, item->name) ||
             !json_object_set_new(c->config, item->name, json_real(item->value));
    }
    return ok || convert_fail(c, "out of memory");
}

static bool refuse_quantized(converter *c) {
    const json_t *settings = convert_setting(c->config, "quantization_config|quantization");
    const char *method = convert_json_string(settings, "quant_method");
    if (!settings || (c->family == &convert_gpt_oss && !strcmp(method, "mxfp4"))) return true;
    return convert_fail(c, "is already quantized (%.100s); convert the unquantized model",
                        *method ? method : "by an unnamed method");
}

static bool read_config(converter *c) {
    struct stat status;
    if (stat(c->folder, &status) != 0) return convert_fail(c, "no such folder");
    if (!S_ISDIR(status.st_mode)) return convert_fail(c, "is a file; name the model's folder");
    if (!(c->config = convert_read_json(c, "config.json"))) {
        return convert_fail(c, "has no config.json, so it is not a Hugging Face model folder");
    }
    if (!choose_family(c) || !complete_config(c) || !refuse_quantized(c)) return false;
    c->layers = convert_size(c, "num_hidden_layers|n_layer");
    if (c->layers > CONVERT_LAYER_LIMIT) {
        convert_fail(c, "config.json: more than %d layers", CONVERT_LAYER_LIMIT);
    }
    return !c->failed;
}

static bool describe_model(converter *c) {
    char path[PATH_MAX];
    const char *name = c->options->name;
    if (!name) name = realpath(c->folder, path) ? strrchr(path, '/') + 1 : c->folder;
    ingot_gguf_set_string(c->writer, "general.architecture", ingot_text_of(c->family->name));
    ingot_gguf_set_string(c->writer, "general.type", ingot_text_of("model"));
    ingot_gguf_set_string(c->writer, "general.name", ingot_text_of(name));
    ingot_gguf_set_u32(c->writer, "general.file_type", (uint32_t)file_type(c->options->type));
    ingot_gguf_set_u32(c->writer, "general.quantization_version", GGUF_QUANTIZATION_VERSION);

    const int64_t tokens = convert_find_plan(c, "token_embd.weight")->axes[ROWS].size;
    convert_set_u32(c, "block_count", c->layers);
    convert_set_u32(c, "embedding_length", convert_size(c, WIDTH));
    convert_set_u32(c, "vocab_size", tokens);
    c->family->describe(c);
    return !c->failed && convert_tokenizer(c, (size_t)tokens);
}

bool ingot_convert(const char *folder, const char *output, const ingot_convert_options *options,
                   ingot_error *error) {
    if (file_type(options->type) < 0) return FAIL(error, "the type must be f32, f16, bf16 or q8_0");
    converter c = {.folder = folder, .output = output, .options = options, .error = error};
    const bool ok = (c.writer = ingot_gguf_writer_create(error)) && read_config(&c) &&
                    convert_read_sources(&c) && convert_sort_sources(&c) &&
                    convert_plan_tensors(&c) && describe_model(&c) && convert_write(&c);
    for (size_t i = 0; i < c.plan_count; i++) free(c.plans[i].computed);
    for (size_t i = 0; i < c.shard_count; i++) file_unmap(&c.shards[i]);
    free(c.plans);
    free(c.sources);
    free(c.shards);
    json_decref(c.config);
    ingot_gguf_writer_free(c.writer);
    return ok;
}
