/* Tensor names that most families share. */
#include "convert/family.h"

const tensor_rule convert_decoder_rules[] = {
    {"embed_tokens", .target = "token_embd"},
    {"norm", .target = "output_norm"},
    {"lm_head", .target = "output"},
    {"#.input_layernorm", .target = "attn_norm"},
    {"#.self_attn.q_proj", .target = "attn_q"},
    {"#.self_attn.k_proj", .target = "attn_k"},
    {"#.self_attn.v_proj", .target = "attn_v"},
    {"#.self_attn.o_proj", .target = "attn_output"},
    {"#.self_attn.q_norm", .target = "attn_q_norm"},
    {"#.self_attn.k_norm", .target = "attn_k_norm"},
    {"#.self_attn.rotary_emb.inv_freq", .target = NULL},
    {"#.post_attention_layernorm", .target = "ffn_norm"},
    {"#.mlp.gate_proj", .target = "ffn_gate"},
    {"#.mlp.up_proj", .target = "ffn_up"},
    {"#.mlp.down_proj", .target = "ffn_down"},
    {0},
};

const tensor_rule convert_expert_rules[] = {
    {"#.mlp.gate", .target = "ffn_gate_inp"},
    {"#.mlp.router", .target = "ffn_gate_inp"},
    {"#.mlp.gate.e_score_correction_bias", .target = "exp_probs_b.bias"},
    {"#.mlp.e_score_correction_bias", .target = "exp_probs_b.bias"},
    {"#.mlp.experts.#.gate_proj", .target = "ffn_gate_exps"},
    {"#.mlp.experts.#.up_proj", .target = "ffn_up_exps"},
    {"#.mlp.experts.#.down_proj", .target = "ffn_down_exps"},
    {"#.mlp.experts.#.w1", .target = "ffn_gate_exps"},
    {"#.mlp.experts.#.w3", .target = "ffn_up_exps"},
    {"#.mlp.experts.#.w2", .target = "ffn_down_exps"},
    {"#.mlp.experts.gate_up_proj", "ffn_gate_exps.weight", .layout = convert_first_half},
    {"#.mlp.experts.gate_up_proj", "ffn_up_exps.weight", .layout = convert_second_half},
    {"#.mlp.experts.down_proj", .target = "ffn_down_exps.weight"},
    {"#.mlp.shared_experts.gate_proj", .target = "ffn_gate_shexp"},
    {"#.mlp.shared_experts.up_proj", .target = "ffn_up_shexp"},
    {"#.mlp.shared_experts.down_proj", .target = "ffn_down_shexp"},
    {0},
};
