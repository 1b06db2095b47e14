/* EXAONE 4, which has its norms after each block, and EXAONE MoE. */
#include <string.h>

#include "convert/family.h"

static const tensor_rule dense_rules[] = {
    {"#.post_attention_layernorm", .target = "post_attention_norm"},
    {"#.post_feedforward_layernorm", .target = "post_ffw_norm"},
    {0},
};

/* The pattern is a period, or its letters, as in "LLLG". */
static int window_period(converter *c) {
    const char *letters = convert_json_string(c->config, "sliding_window_pattern");
    if (!*letters) return convert_count(c, "sliding_window_pattern", 4);
    const size_t local = strspn(letters, "L");
    if (strcmp(letters + local, "G") != 0 && !convert_setting(c->config, "layer_types")) {
        convert_fail(c, "config.json: sliding_window_pattern %.100s is not supported", letters);
    }
    return (int)local + 1;
}

static void describe(converter *c) {
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), 1e4);
    convert_describe_windows(c, window_period(c));
}

static void describe_with_experts(converter *c) {
    describe(c);
    convert_describe_routing(c, true, true);
    convert_set_u32(c, "expert_shared_feed_forward_length",
                    (int64_t)convert_size(c, "moe_intermediate_size") *
                        convert_count(c, "num_shared_experts", 0));
}

static const config_default defaults[] = {
    {"rms_norm_eps", 1e-5},
    {"sliding_window", 4096},
    {"num_shared_experts", 1},
    {"norm_topk_prob", true},
    {"routed_scaling_factor", 2.5},
    {"n_group", 1},
    {"topk_group", 1},
    {0},
};

const family convert_exaone4 = {
    .name = "exaone4",
    .classes = "Exaone4ForCausalLM",
    .defaults = defaults,
    .tables = {dense_rules, convert_decoder_rules},
    .describe = describe,
};

const family convert_exaone_moe = {
    .name = "exaone-moe",
    .classes = "ExaoneMoEForCausalLM|ExaoneMoeForCausalLM",
    .defaults = defaults,
    .tables = {convert_expert_rules, convert_decoder_rules},
    .describe = describe_with_experts,
};
