#include "quant/roles.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Matrices that are small and sensitive, or that engines read only as floats. */
static const char *const copied_names[] = {
    "_norm.weight",
    "ffn_gate_inp.weight",
    "position_embd",
    "token_types",
    "attn_rel_b",
    "conv1d",
    "shortconv.conv",
    "conv2d_spatial",
    "conv_dw",
    "_conv.weight",
    "_clip.weight",
    "altup",
    "laurel",
    "per_layer_model_proj",
    "engram_gate",
    "indexer.k_proj",
    "indexer.q_proj",
    "ffn_router_",
    "cca_conv_grp",
    "time_mix_first",
    "time_mix_w0",
    "time_mix_w1",
    "time_mix_w2",
    "time_mix_v0",
    "time_mix_v1",
    "time_mix_v2",
    "time_mix_a0",
    "time_mix_a1",
    "time_mix_a2",
    "time_mix_g1",
    "time_mix_g2",
    "time_mix_decay_w",
    "time_mix_lerp_fused",
    "sam.pos_embd",
    "sam.neck.",
    "sam.net_",
    ".rel_pos",
    ".patch_embd",
    ".patch_merger",
    "rvq.codebook",
    "code_embd",
};

static const struct {
    const char *part;
    quant_role role;
} role_names[] = {
    {"attn_qkv.weight", ROLE_VALUE},
    {"attn_qkv_gate.weight", ROLE_VALUE},
    {"attn_kv_b.weight", ROLE_VALUE},
    {"attn_v.weight", ROLE_VALUE},
    {"attn_k.weight", ROLE_KEY},
    {"attn_q.weight", ROLE_QUERY},
    {"attn_output.weight", ROLE_ATTENTION_OUT},
    {"ffn_up", ROLE_FFN_IN},
    {"ffn_gate", ROLE_FFN_IN},
    {"ffn_down", ROLE_FFN_DOWN},
};

static bool name_has(ingot_text name, const char *part) {
    return memmem(name.data, name.size, part, strlen(part)) != NULL;
}

static bool is_matrix(const ingot_gguf_tensor *tensor) {
    const ingot_type_info *info = ingot_type_describe(tensor->type);
    ingot_text name = tensor->name;
    if (!info->can_decode || ingot_gguf_weight_count(tensor) <= (uint64_t)tensor->shape[0])
        return false;
    if (name.size < 6 || memcmp(name.data + name.size - 6, "weight", 6) != 0) return false;
    for (size_t i = 0; i < COUNT_OF(copied_names); i++)
        if (name_has(name, copied_names[i])) return false;
    return true;
}

static quant_traits traits_from_name(const ingot_gguf_tensor *tensor, bool is_tied) {
    ingot_text name = tensor->name;
    quant_traits traits = {.is_matrix = is_matrix(tensor)};
    traits.is_embedding = ingot_text_is(name, "token_embd.weight") ||
                          ingot_text_is(name, "per_layer_token_embd.weight");
    if (traits.is_embedding) traits.role = is_tied ? ROLE_OUTPUT : ROLE_EMBEDDING;
    if (ingot_text_is(name, "output.weight")) traits.role = ROLE_OUTPUT;
    for (size_t i = 0; traits.role == ROLE_OTHER && i < COUNT_OF(role_names); i++)
        if (name_has(name, role_names[i].part)) traits.role = role_names[i].role;
    if (name_has(name, "_exps.") || name_has(name, "_chexps.")) traits.facts = IS_EXPERTS;
    return traits;
}

typedef struct {
    int64_t layers, experts;
    unsigned facts;
} model_traits;

/* The first layer's, where there is one for each. */
static int64_t model_number(const ingot_gguf *file, ingot_text architecture, const char *suffix,
                            int64_t otherwise) {
    char key[INGOT_GGUF_MAX_NAME];
    snprintf(key, sizeof key, "%.*s.%s", (int)MIN_OF(architecture.size, 256), architecture.data,
             suffix);
    int64_t value;
    bool found = ingot_gguf_integer(ingot_gguf_find(file, key), 0, &value);
    return found && value >= 0 && value <= INT32_MAX ? value : otherwise;
}

static model_traits model_traits_of(const ingot_gguf *file) {
    ingot_text name;
    if (!ingot_gguf_string(ingot_gguf_find(file, "general.architecture"), &name))
        name = ingot_text_of("");
    int64_t heads = model_number(file, name, "attention.head_count", 0);
    int64_t kv_heads = model_number(file, name, "attention.head_count_kv", heads);
    model_traits model = {model_number(file, name, "block_count", 0),
                          model_number(file, name, "expert_count", 0), 0};
    if (kv_heads > 0 && heads / kv_heads >= 4) model.facts |= WIDELY_SHARED_KV;
    if (model.layers == 80 && heads != kv_heads) model.facts |= LIKE_LLAMA_70B;
    if (model.experts >= 4) model.facts |= FOUR_OR_MORE_EXPERTS;
    if (model.experts == 8) model.facts |= EIGHT_EXPERTS;
    if (ingot_text_is(name, "falcon")) model.facts |= IS_FALCON;
    return model;
}

static unsigned facts_of_place(int64_t place, int64_t count) {
    bool in_middle = place >= count / 8 && place < 7 * count / 8;
    return (place < 2 ? IN_FIRST_TWO : 0) | (place < 4 ? IN_FIRST_FOUR : 0) |
           (place < count / 16 ? IN_FIRST_SIXTEENTH : 0) |
           (place < count / 8 ? IN_FIRST_EIGHTH : 0) | (in_middle ? IN_MIDDLE : 0) |
           (!in_middle || (place - count / 8) % 3 == 2 ? AT_ENDS_OR_THIRD : 0);
}

typedef struct {
    int layer; /* -1 outside the layers */
    size_t index;
    ingot_text name;
} ordered_tensor;

static int layer_of(ingot_text name) {
    if (name.size < 4 || memcmp(name.data, "blk.", 4) != 0) return -1;
    int layer = 0;
    for (size_t i = 4; i < MIN_OF(name.size, 12) && isdigit((unsigned char)name.data[i]); i++)
        layer = 10 * layer + (name.data[i] - '0');
    return layer;
}

static int compare_tensors(const void *first, const void *second) {
    const ordered_tensor *a = first, *b = second;
    if (a->layer != b->layer) return a->layer < b->layer ? -1 : 1;
    int order = memcmp(a->name.data, b->name.data, MIN_OF(a->name.size, b->name.size));
    return order ? order : (int)a->name.size - (int)b->name.size;
}

static void add_places(const model_traits *model, ordered_tensor *order, size_t count,
                       quant_traits *all) {
    int64_t values = 0, seen[ROLE_COUNT] = {0};
    for (size_t i = 0; i < count; i++) values += all[i].role == ROLE_VALUE;
    qsort(order, count, sizeof *order, compare_tensors);
    for (size_t i = 0; i < count; i++) {
        quant_traits *traits = &all[order[i].index];
        if (!traits->is_matrix) continue;
        int64_t ordinal = seen[traits->role]++;
        bool by_layer =
            traits->role == ROLE_FFN_IN || (traits->role == ROLE_FFN_DOWN && model->experts > 1);
        traits->facts |=
            model->facts | facts_of_place(by_layer ? order[i].layer : ordinal,
                                          traits->role == ROLE_VALUE ? values : model->layers);
        if (ordinal < model->layers / 8) traits->facts |= IN_FIRST_EIGHTH_BY_COUNT;
    }
}

quant_traits *quant_traits_of(const ingot_gguf *file, ingot_error *error) {
    size_t count = ingot_gguf_tensor_count(file);
    ordered_tensor *order = memory_new(count, sizeof *order, error);
    quant_traits *all = order ? memory_new(count, sizeof *all, error) : NULL;
    if (all) {
        bool is_tied = !ingot_gguf_find_tensor(file, "output.weight");
        for (size_t i = 0; i < count; i++) {
            const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
            all[i] = traits_from_name(tensor, is_tied);
            order[i] = (ordered_tensor){layer_of(tensor->name), i, tensor->name};
        }
        model_traits model = model_traits_of(file);
        add_places(&model, order, count, all);
    }
    free(order);
    return all;
}
