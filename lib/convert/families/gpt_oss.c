/* gpt-oss. Its experts' gate and up outputs alternate. As floats the experts are stored transposed;
 * as MXFP4 they are not, and they stay MXFP4. */
#include "convert/family.h"

static bool take_alternate(converter *c, tensor_plan *plan, int first) {
    if (plan->rank == 3 && plan->values != VALUES_MXFP4) convert_transpose(c, plan);
    tensor_axis *outputs = &plan->axes[plan->rank == 3 ? ROWS : COLUMNS];
    if (outputs->size % 2) return false;
    plan->offset = first * outputs->stride;
    outputs->size /= 2;
    outputs->stride *= 2;
    return true;
}

static bool take_gate(converter *c, tensor_plan *plan) { return take_alternate(c, plan, 0); }
static bool take_up(converter *c, tensor_plan *plan) { return take_alternate(c, plan, 1); }

static const tensor_rule rules[] = {
    {"#.self_attn.sinks", .target = "attn_sinks.weight"},
    {"#.post_attention_layernorm", .target = "post_attention_norm"},
    {"#.mlp.router", .target = "ffn_gate_inp"},
    {"#.mlp.experts.gate_up_proj", "ffn_gate_exps.weight", .layout = take_gate},
    {"#.mlp.experts.gate_up_proj", "ffn_up_exps.weight", .layout = take_up},
    {"#.mlp.experts.gate_up_proj_blocks", "ffn_gate_exps.weight", take_gate, VALUES_MXFP4},
    {"#.mlp.experts.gate_up_proj_blocks", "ffn_up_exps.weight", take_up, VALUES_MXFP4},
    {"#.mlp.experts.gate_up_proj_scales", .target = NULL},
    {"#.mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias", .layout = take_gate},
    {"#.mlp.experts.gate_up_proj_bias", "ffn_up_exps.bias", .layout = take_up},
    {"#.mlp.experts.down_proj", "ffn_down_exps.weight", .layout = convert_transpose},
    {"#.mlp.experts.down_proj_blocks", "ffn_down_exps.weight", .values = VALUES_MXFP4},
    {"#.mlp.experts.down_proj_scales", .target = NULL},
    {"#.mlp.experts.down_proj_bias", .target = "ffn_down_exps.bias"},
    {0},
};

static void describe(converter *c) {
    if (!convert_rope_settings(c, "full_attention")) {
        convert_fail(c, "config.json: rope_parameters is missing");
    }
    convert_expect(c, "swiglu_limit", 7);
    convert_describe_decoder(c, "silu");
    convert_describe_rope(c, convert_head_width(c), 15e4);
    convert_describe_windows(c, 2);
    convert_describe_experts(c, "intermediate_size");
}

static const config_default defaults[] = {
    {"head_dim", 64}, {"sliding_window", 128}, {"rms_norm_eps", 1e-5}, {0}};

const family convert_gpt_oss = {
    .name = "gpt-oss",
    .classes = "GptOssForCausalLM",
    .defaults = defaults,
    .tables = {rules, convert_decoder_rules},
    .describe = describe,
};
