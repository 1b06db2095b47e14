/* DeepSeek V2 and V3: latent attention and routed experts. */
#include <string.h>

#include "convert/family.h"

/* For each head, kv_b has the rows that make its key and then those that make its value. This
 * views `rows` of them from `first` on, a plane for each head. */
static bool take_from_heads(converter *c, tensor_plan *plan, int first, int rows) {
    const int64_t heads = convert_size(c, HEAD_COUNT), width = plan->axes[COLUMNS].size;
    const int64_t per_head =
        (int64_t)convert_size(c, "qk_nope_head_dim") + convert_size(c, "v_head_dim");
    if (plan->rank != 2 || plan->axes[ROWS].size != heads * per_head) return false;
    plan->rank = 3;
    plan->offset = first * width;
    plan->axes[ROWS].size = rows;
    plan->axes[PLANES] = (tensor_axis){.size = heads, .stride = per_head * width};
    return true;
}

/* Transposed, so that it takes a query into the latent space. */
static bool take_keys(converter *c, tensor_plan *plan) {
    return take_from_heads(c, plan, 0, convert_size(c, "qk_nope_head_dim")) &&
           convert_transpose(c, plan);
}

static bool take_values(converter *c, tensor_plan *plan) {
    return take_from_heads(c, plan, convert_size(c, "qk_nope_head_dim"),
                           convert_size(c, "v_head_dim"));
}

static const tensor_rule rules[] = {
    {"#.self_attn.q_a_proj", .target = "attn_q_a"},
    {"#.self_attn.q_a_layernorm", .target = "attn_q_a_norm"},
    {"#.self_attn.q_b_proj", .target = "attn_q_b"},
    {"#.self_attn.kv_a_proj_with_mqa", .target = "attn_kv_a_mqa"},
    {"#.self_attn.kv_a_layernorm", .target = "attn_kv_a_norm"},
    {"#.self_attn.kv_b_proj", "attn_k_b", .layout = take_keys},
    {"#.self_attn.kv_b_proj", "attn_v_b", .layout = take_values},
    {0},
};

/* To the cache, latent attention is one wide head. */
static void describe_attention(converter *c) {
    const int latent = convert_size(c, "kv_lora_rank"),
              turned = convert_size(c, "qk_rope_head_dim");
    convert_expect(c, "rope_interleave", true);
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, turned, 1e4);
    if (convert_setting(c->config, "q_lora_rank")) {
        convert_set_u32(c, "attention.q_lora_rank", convert_size(c, "q_lora_rank"));
    }
    convert_set_u32(c, "attention.kv_lora_rank", latent);
    convert_set_u32(c, "attention.head_count_kv", 1);
    convert_set_u32(c, "attention.key_length", (int64_t)latent + turned);
    convert_set_u32(c, "attention.value_length", latent);
    convert_set_u32(c, "attention.key_length_mla",
                    (int64_t)convert_size(c, "qk_nope_head_dim") + turned);
    convert_set_u32(c, "attention.value_length_mla", convert_size(c, "v_head_dim"));
}

static void describe_v2(converter *c) {
    describe_attention(c);
    convert_expect_word(c, "topk_method", "greedy|group_limited_greedy");
    convert_expect(c, "norm_topk_prob", false); /* DeepSeek's code and transformers differ on it */
    const char *method = convert_json_string(c->config, "topk_method");
    convert_describe_routing(c, false, !strcmp(method, "group_limited_greedy"));
}

static void describe_v3(converter *c) {
    describe_attention(c);
    convert_expect_word(c, "topk_method", "noaux_tc");
    convert_describe_routing(c, true, true);
}

const family convert_deepseek_v2 = {
    .name = "deepseek2",
    .classes = "DeepseekV2ForCausalLM",
    .defaults = (const config_default[]){{"q_lora_rank", 1536}, {"n_shared_experts", 2}, {0}},
    .tables = {rules, convert_expert_rules, convert_decoder_rules},
    .describe = describe_v2,
};

static const config_default v3_defaults[] = {
    {"q_lora_rank", 1536},
    {"n_shared_experts", 1},
    {"n_group", 8},
    {"topk_group", 4},
    {"norm_topk_prob", true},
    {"routed_scaling_factor", 2.5},
    {0},
};

const family convert_deepseek_v3 = {
    .name = "deepseek2",
    .classes = "DeepseekV3ForCausalLM",
    .defaults = v3_defaults,
    .tables = {rules, convert_expert_rules, convert_decoder_rules},
    .describe = describe_v3,
};
