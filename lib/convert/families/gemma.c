/* Gemma 2 and 3, and Gemma 4's text model. */
#include "convert/family.h"

/* Before Gemma 4, a norm multiplies by one plus its weight. */
static const tensor_rule rules[] = {
    {"norm", "output_norm", .values = VALUES_PLUS_ONE},
    {"#.input_layernorm", "attn_norm", .values = VALUES_PLUS_ONE},
    {"#.self_attn.q_norm", "attn_q_norm", .values = VALUES_PLUS_ONE},
    {"#.self_attn.k_norm", "attn_k_norm", .values = VALUES_PLUS_ONE},
    {"#.post_attention_layernorm", "post_attention_norm", .values = VALUES_PLUS_ONE},
    {"#.pre_feedforward_layernorm", "ffn_norm", .values = VALUES_PLUS_ONE},
    {"#.post_feedforward_layernorm", "post_ffw_norm", .values = VALUES_PLUS_ONE},
    {0},
};

static const tensor_rule gemma4_rules[] = {
    {"embed_tokens_per_layer", .target = "per_layer_token_embd"},
    {"per_layer_model_projection", .target = "per_layer_model_proj"},
    {"per_layer_projection_norm", .target = "per_layer_proj_norm"},
    {"#.post_attention_layernorm", .target = "post_attention_norm"},
    {"#.pre_feedforward_layernorm", .target = "ffn_norm"},
    {"#.post_feedforward_layernorm", .target = "post_ffw_norm"},
    {"#.post_feedforward_layernorm_1", .target = "post_ffw_norm_1"},
    {"#.pre_feedforward_layernorm_2", .target = "pre_ffw_norm_2"},
    {"#.post_feedforward_layernorm_2", .target = "post_ffw_norm_2"},
    {"#.router.proj", .target = "ffn_gate_inp"},
    {"#.router.scale", .target = "ffn_gate_inp.scale"},
    {"#.router.per_expert_scale", .target = "ffn_down_exps.scale"},
    {"#.experts.gate_up_proj", .target = "ffn_gate_up_exps.weight"},
    {"#.experts.down_proj", .target = "ffn_down_exps.weight"},
    {"#.experts.#.gate_proj", .target = "ffn_gate_exps"},
    {"#.experts.#.up_proj", .target = "ffn_up_exps"},
    {"#.experts.#.down_proj", .target = "ffn_down_exps"},
    {"#.per_layer_input_gate", .target = "inp_gate"},
    {"#.per_layer_projection", .target = "proj"},
    {"#.post_per_layer_input_norm", .target = "post_norm"},
    {"#.layer_scalar", .target = "layer_output_scale.weight"},
    {0},
};

static void describe_common(converter *c, int window_period) {
    convert_describe_decoder(c, "gelu_pytorch_tanh");
    convert_describe_windows(c, window_period);
    const double softcap = convert_number(c, "final_logit_softcapping", 0);
    if (softcap != 0) convert_set_f32(c, "final_logit_softcapping", softcap);
}

static void describe_scale(converter *c) {
    convert_expect(c, "use_bidirectional_attention", false);
    convert_set_f32(c, "attention.scale",
                    1 / sqrt(convert_number(c, "query_pre_attn_scalar", 256)));
}

static void describe_local_rope(converter *c) {
    const json_t *settings = convert_rope_settings(c, "sliding_attention");
    if (!convert_is_one_of(convert_json_string(settings, "rope_type"), "|default") ||
        convert_number_in(c, settings, "partial_rotary_factor", 1) != 1) {
        convert_fail(c, "config.json: only the default rope is supported in sliding layers");
    }
    convert_set_f32(c, "rope.freq_base_swa",
                    convert_number_in(c, settings, "rope_theta",
                                      convert_number(c, "rope_local_base_freq", 1e4)));
}

static void describe_gemma2(converter *c) {
    describe_common(c, 2);
    describe_scale(c);
    convert_describe_rope(c, convert_head_width(c), 1e4);
    convert_set_f32(c, "attn_logit_softcapping",
                    convert_number(c, "attn_logit_softcapping", REQUIRED));
}

static void describe_gemma3(converter *c) {
    describe_common(c, convert_count(c, "sliding_window_pattern|_sliding_window_pattern", 6));
    describe_scale(c);
    convert_expect(c, "attn_logit_softcapping", 0);
    convert_describe_rope(c, convert_head_width(c), 1e6);
    describe_local_rope(c);
}

/* A setting of the full-attention layers, as newer configs give it: by layer, the same for all. */
static double global_setting(converter *c, const char *name, double fallback) {
    json_t *layers = convert_setting(c->config, "per_layer_config"), *settings;
    const char *layer;
    double value = NAN;
    json_object_foreach(layers, layer, settings) {
        if (!convert_setting(settings, name)) continue;
        const double found = convert_number_in(c, settings, name, REQUIRED);
        if (!isnan(value) && found != value) {
            convert_fail(c, "config.json: %s differs among the full-attention layers", name);
        }
        value = found;
    }
    return isnan(value) ? fallback : value;
}

static void describe_gemma4_heads(converter *c, const bool *is_local) {
    const bool is_by_layer = convert_setting(c->config, "per_layer_config");
    const int local_width = convert_head_width(c), local_heads = convert_kv_heads(c);
    const int width = convert_count(c, "global_head_dim",
                                    global_setting(c, "head_dim", is_by_layer ? local_width : 512));
    const int heads = is_by_layer || convert_count(c, "attention_k_eq_v", false)
                          ? convert_count(c, "num_global_key_value_heads",
                                          global_setting(c, "num_key_value_heads", local_heads))
                          : local_heads;
    int32_t kv_heads[CONVERT_LAYER_LIMIT];
    for (int i = 0; i < c->layers; i++) kv_heads[i] = is_local[i] ? local_heads : heads;
    if (heads != local_heads) {
        convert_set_array(c, "attention.head_count_kv", INGOT_GGUF_I32, kv_heads, c->layers);
    }
    convert_set_u32(c, "attention.key_length", width);
    convert_set_u32(c, "attention.value_length", width);
    convert_set_u32(c, "attention.key_length_swa", local_width);
    convert_set_u32(c, "attention.value_length_swa", local_width);
    convert_set_u32(c, "rope.dimension_count_swa", local_width);
    convert_describe_rope(c, width, 1e6);
    describe_local_rope(c);
}

static void describe_gemma4(converter *c) {
    if (!convert_rope_settings(c, "full_attention") || !convert_setting(c->config, "layer_types")) {
        convert_fail(c, "config.json: rope_parameters or layer_types is missing");
    }
    convert_expect_word(c, "use_bidirectional_attention", "vision");
    describe_common(c, 6);
    bool is_local[CONVERT_LAYER_LIMIT];
    convert_mark_layers(c, "sliding_attention", 6, is_local);
    describe_gemma4_heads(c, is_local);

    const int sharing = convert_count(c, "num_kv_shared_layers", 0);
    convert_set_u32(c, "attention.shared_kv_layers", sharing);
    convert_set_u32(c, "embedding_length_per_layer_input",
                    convert_count(c, "hidden_size_per_layer_input", 0));
    if (convert_count(c, "use_double_wide_mlp", false)) {
        const uint32_t width = (uint32_t)convert_size(c, "intermediate_size");
        uint32_t widths[CONVERT_LAYER_LIMIT];
        for (int i = 0; i < c->layers; i++) widths[i] = i < c->layers - sharing ? width : 2 * width;
        convert_set_array(c, "feed_forward_length", INGOT_GGUF_U32, widths, c->layers);
    }
    if (convert_count(c, "enable_moe_block", false)) {
        convert_describe_experts(c, "moe_intermediate_size|expert_intermediate_size");
    }
}

static const config_default gemma2_defaults[] = {
    {"head_dim", 256},
    {"sliding_window", 4096},
    {"attn_logit_softcapping", 50},
    {"final_logit_softcapping", 30},
    {0},
};

/* A multimodal config holds only the text settings that differ from these. */
static const config_default gemma3_defaults[] = {
    {"hidden_size", 2304},      {"intermediate_size", 9216},         {"num_hidden_layers", 26},
    {"num_attention_heads", 8}, {"num_key_value_heads", 4},          {"head_dim", 256},
    {"sliding_window", 4096},   {"max_position_embeddings", 131072}, {0},
};

static const config_default gemma4_defaults[] = {
    {"head_dim", 256},
    {"sliding_window", 512},
    {"hidden_size_per_layer_input", 256},
    {0},
};

const family convert_gemma2 = {
    .name = "gemma2",
    .classes = "Gemma2ForCausalLM",
    .defaults = gemma2_defaults,
    .tables = {rules, convert_decoder_rules},
    .describe = describe_gemma2,
};

const family convert_gemma3 = {
    .name = "gemma3",
    .classes = "Gemma3ForCausalLM|Gemma3ForConditionalGeneration",
    .defaults = gemma3_defaults,
    .tables = {rules, convert_decoder_rules},
    .describe = describe_gemma3,
};

const family convert_gemma4 = {
    .name = "gemma4",
    .classes = "Gemma4ForCausalLM|Gemma4ForConditionalGeneration",
    .defaults = gemma4_defaults,
    .tables = {gemma4_rules, convert_decoder_rules},
    .describe = describe_gemma4,
};
