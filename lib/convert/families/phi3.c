/* Phi-3 and Phi-4. GGUF keeps their merged projections. */
#include "convert/family.h"

static const tensor_rule rules[] = {
    {"#.self_attn.qkv_proj", .target = "attn_qkv"},
    {"#.mlp.gate_up_proj", .target = "ffn_up"},
    {0},
};

static void describe(converter *c) {
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), 1e4);
    convert_set_u32(c, "attention.sliding_window", convert_count(c, "sliding_window", 0));
}

const family convert_phi3 = {
    .name = "phi3",
    .classes = "Phi3ForCausalLM",
    .defaults = (const config_default[]){{"rms_norm_eps", 1e-5}, {0}},
    .tables = {rules, convert_decoder_rules},
    .describe = describe,
};
