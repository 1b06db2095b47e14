/* The architecture's keys: setting one, and the groups that families share. */
#include <stdio.h>
#include <string.h>

#include "convert/family.h"
#include "gguf/format.h"

static const char *full_key(const converter *c, const char *key, char *room) {
    snprintf(room, CONVERT_NAME_LIMIT, "%s.%s", c->family->name, key);
    return room;
}
#define FULL_KEY(c, key) full_key(c, key, (char[CONVERT_NAME_LIMIT]){0})

void convert_set_u32(converter *c, const char *key, int64_t value) {
    if (value < 0 || value > INT32_MAX) convert_fail(c, "config.json: %s is out of range", key);
    ingot_gguf_set_u32(c->writer, FULL_KEY(c, key), (uint32_t)value);
}

void convert_set_f32(converter *c, const char *key, double value) {
    if (!isfinite((float)value)) convert_fail(c, "config.json: %s is out of range", key);
    ingot_gguf_set_f32(c->writer, FULL_KEY(c, key), (float)value);
}

void convert_set_bool(converter *c, const char *key, bool value) {
    ingot_gguf_set_bool(c->writer, FULL_KEY(c, key), value);
}

void convert_set_string(converter *c, const char *key, const char *value) {
    ingot_gguf_set_string(c->writer, FULL_KEY(c, key), ingot_text_of(value));
}

void convert_set_array(converter *c, const char *key, ingot_gguf_kind kind, const void *items,
                       int count) {
    ingot_gguf_set_array(c->writer, FULL_KEY(c, key), kind, items, (size_t)count);
}

int convert_head_width(converter *c) {
    if (convert_setting(c->config, "head_dim")) return convert_size(c, "head_dim");
    return convert_size(c, WIDTH) / convert_size(c, HEAD_COUNT);
}

int convert_kv_heads(converter *c) { return convert_size(c, "num_key_value_heads|" HEAD_COUNT); }

void convert_describe_decoder(converter *c, const char *activations) {
    convert_expect_word(c, "hidden_activation|hidden_act", activations);
    convert_expect(c, "is_causal", true);
    convert_set_u32(c, "context_length", convert_size(c, "max_position_embeddings"));
    if (convert_setting(c->config, "intermediate_size")) {
        convert_set_u32(c, "feed_forward_length", convert_size(c, "intermediate_size"));
    }
    convert_set_u32(c, "attention.head_count", convert_size(c, HEAD_COUNT));
    convert_set_u32(c, "attention.head_count_kv", convert_kv_heads(c));
    convert_set_u32(c, "attention.key_length", convert_head_width(c));
    convert_set_u32(c, "attention.value_length", convert_head_width(c));
    convert_set_f32(c, "attention.layer_norm_rms_epsilon", convert_number(c, "rms_norm_eps", 1e-6));
}

void convert_describe_experts(converter *c, const char *width) {
    convert_set_u32(c, "expert_count", convert_size(c, EXPERT_COUNT));
    convert_set_u32(c, "expert_used_count",
                    convert_size(c, "num_experts_per_tok|experts_per_token|top_k_experts"));
    if (width) convert_set_u32(c, "expert_feed_forward_length", convert_size(c, width));
}

static int leading_dense_layers(const converter *c) {
    int count = 0;
    char name[CONVERT_NAME_LIMIT];
    for (; count < c->layers; count++) {
        snprintf(name, sizeof name, "blk.%d.ffn_gate_inp.weight", count);
        if (convert_find_plan(c, name)) break;
    }
    return count;
}

void convert_describe_routing(converter *c, bool is_sigmoid, bool has_groups) {
    convert_describe_experts(c, "moe_intermediate_size");
    convert_expect_word(c, "scoring_func", is_sigmoid ? "sigmoid" : "softmax");
    convert_expect(c, "moe_layer_freq", 1);
    convert_set_u32(c, "leading_dense_block_count", leading_dense_layers(c));
    convert_set_u32(c, "expert_gating_func",
                    is_sigmoid ? GGUF_GATING_SIGMOID : GGUF_GATING_SOFTMAX);
    convert_set_u32(c, "expert_shared_count",
                    convert_count(c, "num_shared_experts|n_shared_experts", 0));
    convert_set_f32(c, "expert_weights_scale", convert_number(c, "routed_scaling_factor", 1));
    convert_set_bool(c, "expert_weights_norm", convert_count(c, "norm_topk_prob", false));
    if (!has_groups) return;
    convert_set_u32(c, "expert_group_count", convert_size(c, "n_group"));
    convert_set_u32(c, "expert_group_used_count", convert_size(c, "topk_group"));
}

void convert_mark_layers(converter *c, const char *kind, int period,
                         bool marks[static CONVERT_LAYER_LIMIT]) {
    const json_t *kinds = convert_setting(c->config, "layer_types");
    for (int layer = 0; layer < c->layers; layer++) {
        const char *found = json_string_value(json_array_get(kinds, (size_t)layer));
        marks[layer] = found ? !strcmp(found, kind) : !period || (layer + 1) % period;
        if (kinds && (!found || (!marks[layer] && strcmp(found, "full_attention") != 0))) {
            convert_fail(c, "config.json: layer_types has %.100s for layer %d",
                         found ? found : "nothing", layer);
        }
    }
}

void convert_describe_windows(converter *c, int period) {
    const int window = convert_count(c, "sliding_window", 0);
    bool is_local[CONVERT_LAYER_LIMIT];
    convert_mark_layers(c, "sliding_attention", period, is_local);
    if (!window) return;
    convert_set_u32(c, "attention.sliding_window", window);
    convert_set_array(c, "attention.sliding_window_pattern", INGOT_GGUF_BOOL, is_local, c->layers);
}
