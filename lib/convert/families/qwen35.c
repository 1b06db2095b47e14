/* Qwen 3.5: gated delta net layers among attention layers. */
#include "convert/family.h"

/* transformers groups the value heads by their key head. In GGUF, value head i belongs to key head
 * i modulo their count. */
static bool tile_heads(converter *c, tensor_axis *axis, int64_t first, int head_width) {
    const int keys = convert_size(c, "linear_num_key_heads");
    const int values = convert_size(c, "linear_num_value_heads");
    return convert_reorder(axis, (axis_order){first, keys, values / keys, head_width}, 1);
}

static bool tile_scalars(converter *c, tensor_plan *plan) {
    return tile_heads(c, convert_output_axis(plan), 0, 1);
}

static bool tile_rows(converter *c, tensor_plan *plan) {
    return tile_heads(c, &plan->axes[ROWS], 0, convert_size(c, "linear_value_head_dim"));
}

static bool tile_columns(converter *c, tensor_plan *plan) {
    return tile_heads(c, &plan->axes[COLUMNS], 0, convert_size(c, "linear_value_head_dim"));
}

static bool tile_after_keys(converter *c, tensor_plan *plan) {
    const int64_t keys =
        (int64_t)convert_size(c, "linear_num_key_heads") * convert_size(c, "linear_key_head_dim");
    return convert_squeeze(c, plan) &&
           tile_heads(c, &plan->axes[ROWS], 2 * keys, convert_size(c, "linear_value_head_dim"));
}

static const tensor_rule rules[] = {
    {"norm", "output_norm", .values = VALUES_PLUS_ONE},
    {"#.input_layernorm", "attn_norm", .values = VALUES_PLUS_ONE},
    {"#.post_attention_layernorm", "post_attention_norm", .values = VALUES_PLUS_ONE},
    {"#.self_attn.q_norm", "attn_q_norm", .values = VALUES_PLUS_ONE},
    {"#.self_attn.k_norm", "attn_k_norm", .values = VALUES_PLUS_ONE},
    {"#.linear_attn.in_proj_qkv", "attn_qkv", .layout = tile_after_keys},
    {"#.linear_attn.in_proj_z", "attn_gate", .layout = tile_rows},
    {"#.linear_attn.in_proj_a", "ssm_alpha", .layout = tile_scalars},
    {"#.linear_attn.in_proj_b", "ssm_beta", .layout = tile_scalars},
    {"#.linear_attn.conv1d", "ssm_conv1d", .layout = tile_after_keys},
    {"#.linear_attn.dt_bias", "ssm_dt.bias", .layout = tile_scalars},
    {"#.linear_attn.A_log", "ssm_a", tile_scalars, VALUES_NEGATIVE_EXP},
    {"#.linear_attn.norm", .target = "ssm_norm"},
    {"#.linear_attn.out_proj", "ssm_out", .layout = tile_columns},
    {"#.mlp.shared_expert_gate", .target = "ffn_gate_inp_shexp"},
    {"#.mlp.shared_expert.gate_proj", .target = "ffn_gate_shexp"},
    {"#.mlp.shared_expert.up_proj", .target = "ffn_up_shexp"},
    {"#.mlp.shared_expert.down_proj", .target = "ffn_down_shexp"},
    {0},
};

/* How the frequencies are shared among an image's axes. Text turns them all alike. */
static void describe_sections(converter *c) {
    const json_t *list =
        convert_setting(convert_rope_settings(c, "full_attention"), "mrope_section");
    int32_t sections[4] = {11, 11, 10, 0};
    for (size_t i = 0; i < json_array_size(list) && i < COUNT_OF(sections); i++) {
        sections[i] = (int32_t)convert_json_count(json_array_get(list, i), INT32_MAX);
    }
    convert_set_array(c, "rope.dimension_sections", INGOT_GGUF_I32, sections, COUNT_OF(sections));
}

static void describe(converter *c) {
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), 1e4);
    describe_sections(c);
    const int head_width = convert_size(c, "linear_key_head_dim");
    const int value_heads = convert_size(c, "linear_num_value_heads");
    convert_expect(c, "linear_value_head_dim", head_width);
    convert_set_u32(c, "ssm.conv_kernel", convert_count(c, "linear_conv_kernel_dim", 4));
    convert_set_u32(c, "ssm.state_size", head_width);
    convert_set_u32(c, "ssm.group_count", convert_size(c, "linear_num_key_heads"));
    convert_set_u32(c, "ssm.time_step_rank", value_heads);
    convert_set_u32(c, "ssm.inner_size", (int64_t)head_width * value_heads);

    const int period = convert_count(c, "full_attention_interval", 4);
    bool is_recurrent[CONVERT_LAYER_LIMIT];
    convert_mark_layers(c, "linear_attention", period, is_recurrent);
    convert_set_u32(c, "full_attention_interval", period);
    convert_set_array(c, "attention.recurrent_layers", INGOT_GGUF_BOOL, is_recurrent, c->layers);
}

static void describe_with_experts(converter *c) {
    describe(c);
    convert_describe_experts(c, "moe_intermediate_size");
    convert_set_u32(c, "expert_shared_feed_forward_length",
                    convert_size(c, "shared_expert_intermediate_size"));
}

static const config_default defaults[] = {{"head_dim", 256}, {"partial_rotary_factor", 0.25}, {0}};

const family convert_qwen35 = {
    .name = "qwen35",
    .classes = "Qwen3_5ForCausalLM|Qwen3_5ForConditionalGeneration",
    .defaults = defaults,
    .tables = {rules, convert_decoder_rules},
    .describe = describe,
};

const family convert_qwen35moe = {
    .name = "qwen35moe",
    .classes = "Qwen3_5MoeForCausalLM|Qwen3_5MoeForConditionalGeneration",
    .defaults = defaults,
    .tables = {rules, convert_expert_rules, convert_decoder_rules},
    .describe = describe_with_experts,
};
