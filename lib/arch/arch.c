/* The registry of families, and what is the same for all: the output, and the count of tensors. */
#include "arch/arch.h"

#include <stdio.h>
#include <string.h>

#include "arch/blocks.h"
#include "arch/lora.h"
#include "base/memory.h"
#include "gguf/format.h"
#include "ingot/session.h"

enum { MAX_LAYERS = 1024 };

typedef struct {
    const char *name;
    family_function *build;
} family;

static const family families[] = {
    {"deepseek2", family_deepseek2}, {"exaone-moe", family_exaone_moe},
    {"exaone4", family_exaone4},     {"gemma2", family_gemma2},
    {"gemma3", family_gemma3},       {"gemma4", family_gemma4},
    {"gpt-oss", family_gpt_oss},     {"gpt2", family_gpt2},
    {"jamba", family_jamba},         {"llama", family_llama},
    {"mamba", family_mamba},         {"phi3", family_phi3},
    {"qwen2", family_qwen2},         {"qwen3", family_qwen3},
    {"qwen35", family_qwen35},       {"qwen35moe", family_qwen35},
    {"qwen3moe", family_qwen3},
};

static const family *find_family(const ingot_gguf *file, ingot_error *error) {
    ingot_text name, type = ingot_text_of("model");
    ingot_gguf_string(ingot_gguf_find(file, "general.type"), &type);
    if (!ingot_text_is(type, "model")) {
        error_set(error, "this file is not a model: its type is '%.*s'%s", TEXT_ARGS(type),
                  ingot_text_is(type, "adapter") ? "; give it to --lora" : "");
        return NULL;
    }
    if (!ingot_gguf_string(ingot_gguf_find(file, "general.architecture"), &name)) {
        error_set(error, "this file is not a model: it has no general.architecture");
        return NULL;
    }
    char known[512], *end = known;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (ingot_text_is(name, families[i].name)) return &families[i];
        end = stpcpy(stpcpy(end, " "), families[i].name);
    }
    error_set(error, "unknown architecture '%.*s'; ingot runs%s", TEXT_ARGS(name), known);
    return NULL;
}

/* Settings that change a model's results, and that no tensor would give away. */
static void refuse_unsupported(builder *b) {
    if (!key_int_or(b, "attention.causal", true)) {
        GRAPH_FAIL(b->graph, "its attention is not causal, and ingot runs only causal models");
    }
    if (ingot_gguf_find(b->file, "prism.hadamard.version")) {
        GRAPH_FAIL(b->graph, "its weights are rotated (prism.hadamard), which is not supported");
    }
    /* The specification defines these, though no family here is converted with them. */
    static const struct {
        const char *key;
        float harmless;
    } unused[] = {{"attention.clamp_kqv", 0}, {"rope.scale", 1}};
    for (size_t i = 0; i < COUNT_OF(unused); i++) {
        if (key_float_or(b, unused[i].key, unused[i].harmless) != unused[i].harmless)
            GRAPH_FAIL(b->graph, "key %s.%s is not supported", b->architecture, unused[i].key);
    }
    ingot_text layout = ingot_text_of("reference");
    ingot_gguf_string(key_find(b, "tensor_data_layout"), &layout);
    if (!ingot_text_is(layout, "reference") && !ingot_text_is(layout, "Meta AI original pth"))
        GRAPH_FAIL(b->graph, "its tensors have the unknown layout '%.*s'", TEXT_ARGS(layout));
    if (key_int_or(b, "use_parallel_residual", false))
        GRAPH_FAIL(b->graph, "its residuals are parallel, which is not supported");
    int64_t version = 0;
    if (ingot_gguf_integer(ingot_gguf_find(b->file, "general.quantization_version"), 0, &version) &&
        version > GGUF_QUANTIZATION_VERSION) {
        GRAPH_FAIL(b->graph, "its quantization version is %lld, and ingot knows %d",
                   (long long)version, GGUF_QUANTIZATION_VERSION);
    }
}

static void add_output(builder *b, operand x) {
    b->graph->layer = b->layers;
    matmul_op product = {x, tensor_norm(b, "output_norm", b->width), 1, .fine_input = true};
    const char *stem = tensor_has_weight(b, "output") ? "output" : "token_embd";
    product.parts[0] = tensor_linear(b, stem, b->width, b->vocabulary);
    product.softcap = key_float_or(b, "final_logit_softcapping", 0);
    const pick_op pick = {graph_add(b->graph, (op){OP_MATMUL, .matmul = product}),
                          MIN_OF(b->vocabulary, INGOT_MAX_PICKS)};
    graph_add(b->graph, (op){OP_PICK, .pick = pick});
}

/* Layers past the model's own predict further tokens, which only some engines use. */
static bool is_prediction_tensor(const builder *b, ingot_text name, int stored_layers) {
    char text[32] = "", prefix[32];
    memcpy(text, name.data, MIN_OF(name.size, sizeof text - 1));
    for (int layer = b->layers; layer < stored_layers; layer++) {
        if (!strncmp(text, prefix, snprintf(prefix, sizeof prefix, "blk.%d.", layer))) return true;
    }
    return strstr(text, "nextn.") != NULL;
}

static void count_tensors(builder *b, int stored_layers, ingot_model_info *info) {
    for (size_t i = 0; !b->graph->failed && i < ingot_gguf_tensor_count(b->file); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(b->file, i);
        if (b->is_used[i]) {
            info->parameters += tensor->shape[0] * tensor->shape[1] * tensor->shape[2];
            info->weight_bytes += tensor->size;
        } else if (!is_prediction_tensor(b, tensor->name, stored_layers)) {
            GRAPH_FAIL(b->graph, "tensor %.*s has no use in a %s model, so results would be wrong",
                       TEXT_ARGS(tensor->name), b->architecture);
        }
    }
}

bool arch_compile(const ingot_gguf *file, const ingot_model_options *options, graph *g,
                  ingot_model_info *info, ingot_error *error) {
    const family *chosen = find_family(file, error);
    if (!chosen) return false;
    g->layer = -1;
    builder b = {g, file, chosen->name,
                 .is_used = graph_allocate(g, ingot_gguf_tensor_count(file), sizeof(bool))};
    if (!ingot_gguf_tensor_count(file)) GRAPH_FAIL(g, "this file holds no tensors");
    const int stored_layers = key_int(&b, "block_count"), trained = key_int(&b, "context_length");
    b.layers = stored_layers - key_int_or(&b, "nextn_predict_layers", 0);
    b.width = width_of(&b, key_int(&b, "embedding_length"), 1);
    b.context = options->capacity.context ? options->capacity.context : trained;
    b.norm = (norm_spec){NORM_RMS,
                         .epsilon = key_float_or(&b, "attention.layer_norm_rms_epsilon", 1e-5F)};
    if (b.layers < 1 || stored_layers > MAX_LAYERS) {
        GRAPH_FAIL(g, "the model has %d layers, and ingot takes 1 to %d", b.layers, MAX_LAYERS);
    }
    refuse_unsupported(&b);
    if (!g->failed) add_output(&b, chosen->build(&b));
    *info = (ingot_model_info){chosen->name, .layers = b.layers, .width = b.width,
                               .vocabulary = b.vocabulary, .trained_context = trained};
    count_tensors(&b, stored_layers, info);
    for (int i = 0; i < options->adapter_count; i++) lora_apply(&b, &options->adapters[i]);
    if (g->failed) *error = g->error;
    return !g->failed;
}
