/* Mamba, and Jamba, which mixes its layers with attention and experts. */
#include "convert/family.h"

static const tensor_rule mamba_rules[] = {
    {"embeddings", .target = "token_embd"},
    {"norm_f", .target = "output_norm"},
    {"lm_head", .target = "output"},
    {"#.norm", .target = "attn_norm"},
    {"#.mixer.in_proj", .target = "ssm_in"},
    {"#.mixer.conv1d", "ssm_conv1d", .layout = convert_squeeze},
    {"#.mixer.x_proj", .target = "ssm_x"},
    {"#.mixer.dt_proj", .target = "ssm_dt"},
    {"#.mixer.A_log", "ssm_a", .values = VALUES_NEGATIVE_EXP},
    {"#.mixer.D", .target = "ssm_d"},
    {"#.mixer.out_proj", .target = "ssm_out"},
    {0},
};

static const tensor_rule jamba_rules[] = {
    {"final_layernorm", .target = "output_norm"},
    {"#.pre_ff_layernorm", .target = "ffn_norm"},
    {"#.mamba.in_proj", .target = "ssm_in"},
    {"#.mamba.conv1d", "ssm_conv1d", .layout = convert_squeeze},
    {"#.mamba.x_proj", .target = "ssm_x"},
    {"#.mamba.dt_layernorm", .target = "ssm_dt_norm"},
    {"#.mamba.b_layernorm", .target = "ssm_b_norm"},
    {"#.mamba.c_layernorm", .target = "ssm_c_norm"},
    {"#.mamba.dt_proj", .target = "ssm_dt"},
    {"#.mamba.A_log", "ssm_a", .values = VALUES_NEGATIVE_EXP},
    {"#.mamba.D", .target = "ssm_d"},
    {"#.mamba.out_proj", .target = "ssm_out"},
    {0},
};

static void describe_state_space(converter *c) {
    const int width = convert_size(c, WIDTH), automatic_rank = DIVIDE_UP(width, 16);
    const char *rank = "time_step_rank|mamba_dt_rank";
    const bool is_automatic = json_is_string(convert_setting(c->config, rank));
    convert_expect(c, "use_bias|mamba_proj_bias", false);
    convert_expect(c, "use_conv_bias|mamba_conv_bias", true);
    convert_set_u32(c, "ssm.conv_kernel", convert_count(c, "conv_kernel|mamba_d_conv", 4));
    convert_set_u32(c, "ssm.inner_size",
                    (int64_t)width * convert_count(c, "expand|mamba_expand", 2));
    convert_set_u32(c, "ssm.state_size", convert_count(c, "state_size|mamba_d_state", 16));
    convert_set_u32(c, "ssm.time_step_rank",
                    is_automatic ? automatic_rank : convert_count(c, rank, automatic_rank));
}

static void describe_mamba(converter *c) {
    convert_expect_word(c, "hidden_act", "silu");
    describe_state_space(c);
    convert_set_u32(c, "context_length", 1 << 20); /* it has no limit, but the key is required */
    convert_set_u32(c, "feed_forward_length", 0);
    convert_set_u32(c, "attention.head_count", 0);
    convert_set_f32(c, "attention.layer_norm_rms_epsilon",
                    convert_number(c, "layer_norm_epsilon", 1e-5));
    convert_set_bool(c, "ssm.dt_b_c_rms", false);
}

/* A layer with no key heads is a Mamba layer. */
static void describe_jamba(converter *c) {
    convert_expect(c, "sliding_window", 0);
    convert_describe_decoder(c, "silu");
    convert_describe_experts(c, NULL);
    describe_state_space(c);
    const int period = convert_size(c, "attn_layer_period");
    const int offset = convert_count(c, "attn_layer_offset", REQUIRED);
    int32_t kv_heads[CONVERT_LAYER_LIMIT];
    for (int layer = 0; layer < c->layers; layer++) {
        kv_heads[layer] = layer % period == offset ? convert_kv_heads(c) : 0;
    }
    convert_set_array(c, "attention.head_count_kv", INGOT_GGUF_I32, kv_heads, c->layers);
}

const family convert_mamba = {
    .name = "mamba",
    .classes = "MambaForCausalLM",
    .tables = {mamba_rules},
    .describe = describe_mamba,
};

const family convert_jamba = {
    .name = "jamba",
    .classes = "JambaForCausalLM",
    .ffn_module = "feed_forward",
    .tables = {jamba_rules, convert_expert_rules, convert_decoder_rules},
    .describe = describe_jamba,
};
