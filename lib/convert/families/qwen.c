/* Qwen 2, 2.5 and 3, dense and with experts. */
#include "convert/family.h"

static void describe(converter *c) {
    convert_expect(c, "use_sliding_window", false);
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), 1e4);
}

static void describe_with_experts(converter *c) {
    describe(c);
    convert_expect(c, "norm_topk_prob", true);
    convert_describe_experts(c, "moe_intermediate_size");
}

const family convert_qwen2 = {
    .name = "qwen2",
    .classes = "Qwen2ForCausalLM",
    .tables = {convert_decoder_rules},
    .describe = describe,
};

const family convert_qwen3 = {
    .name = "qwen3",
    .classes = "Qwen3ForCausalLM",
    .defaults = (const config_default[]){{"head_dim", 128}, {0}},
    .tables = {convert_decoder_rules},
    .describe = describe,
};

const family convert_qwen3moe = {
    .name = "qwen3moe",
    .classes = "Qwen3MoeForCausalLM",
    .defaults = (const config_default[]){{"norm_topk_prob", false}, {0}},
    .tables = {convert_expert_rules, convert_decoder_rules},
    .describe = describe_with_experts,
};
