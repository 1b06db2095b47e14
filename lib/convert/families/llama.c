/* Llama, Mistral and Mixtral. */
#include "convert/family.h"

/* transformers turns column i of a head with column i + width / 2. GGUF's llama turns neighbours.
 */
static bool pair_neighbours(converter *c, tensor_plan *plan, int heads) {
    const axis_order order = {.groups = 2, .members = convert_head_width(c) / 2, .unit = 1};
    return convert_reorder(convert_output_axis(plan), order, heads);
}

static bool pair_queries(converter *c, tensor_plan *plan) {
    return pair_neighbours(c, plan, convert_size(c, HEAD_COUNT));
}

static bool pair_keys(converter *c, tensor_plan *plan) {
    return pair_neighbours(c, plan, convert_kv_heads(c));
}

static const tensor_rule rules[] = {
    {"#.self_attn.q_proj", "attn_q", .layout = pair_queries},
    {"#.self_attn.k_proj", "attn_k", .layout = pair_keys},
    {0},
};

static void describe(converter *c, double rope_base) {
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), rope_base);
}

static void describe_window(converter *c) {
    if (convert_count(c, "sliding_window", 0) < convert_size(c, "max_position_embeddings")) {
        convert_describe_windows(c, 0);
    }
}

/* transformers ignores a window in a Llama's config. */
static void describe_llama(converter *c) { describe(c, 1e4); }

static void describe_mistral(converter *c) {
    describe(c, 1e4);
    describe_window(c);
}

static void describe_mixtral(converter *c) {
    describe(c, 1e6);
    describe_window(c);
    convert_describe_experts(c, NULL);
}

const family convert_llama = {
    .name = "llama",
    .classes = "LlamaForCausalLM|LLaMAForCausalLM",
    .defaults = (const config_default[]){{"max_position_embeddings", 2048}, {0}},
    .tables = {rules, convert_decoder_rules},
    .describe = describe_llama,
};

const family convert_mistral = {
    .name = "llama",
    .classes = "MistralForCausalLM|MinistralForCausalLM",
    .defaults =
        (const config_default[]){
            {"max_position_embeddings", 131072}, {"sliding_window", 4096}, {0}},
    .tables = {rules, convert_decoder_rules},
    .describe = describe_mistral,
};

const family convert_mixtral = {
    .name = "llama",
    .classes = "MixtralForCausalLM",
    .defaults = (const config_default[]){{"rms_norm_eps", 1e-5}, {0}},
    .ffn_module = "block_sparse_moe",
    .tables = {rules, convert_expert_rules, convert_decoder_rules},
    .describe = describe_mixtral,
};
