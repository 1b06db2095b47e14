/* GPT-2, whose checkpoints hold their matrices transposed, and some their causal masks. */
#include "convert/family.h"

static const tensor_rule rules[] = {
    {"wte", .target = "token_embd"},
    {"wpe", .target = "position_embd"},
    {"ln_f", .target = "output_norm"},
    {"lm_head", .target = "output"},
    {"#.ln_1", .target = "attn_norm"},
    {"#.attn.bias", .target = NULL},
    {"#.attn.masked_bias", .target = NULL},
    {"#.attn.c_attn", "attn_qkv", .layout = convert_transpose},
    {"#.attn.c_proj", "attn_output", .layout = convert_transpose},
    {"#.ln_2", .target = "ffn_norm"},
    {"#.mlp.c_fc", "ffn_up", .layout = convert_transpose},
    {"#.mlp.c_proj", "ffn_down", .layout = convert_transpose},
    {0},
};

static void describe(converter *c) {
    convert_expect_word(c, "activation_function", "gelu_new|gelu_fast|gelu_pytorch_tanh");
    convert_expect(c, "scale_attn_weights", true);
    convert_expect(c, "scale_attn_by_inverse_layer_idx", false);
    convert_set_u32(c, "context_length", convert_size(c, "n_positions|n_ctx"));
    convert_set_u32(c, "feed_forward_length",
                    convert_count(c, "n_inner", 4.0 * convert_size(c, WIDTH)));
    convert_set_u32(c, "attention.head_count", convert_size(c, HEAD_COUNT));
    convert_set_f32(c, "attention.layer_norm_epsilon",
                    convert_number(c, "layer_norm_epsilon", 1e-5));
}

const family convert_gpt2 = {
    .name = "gpt2",
    .classes = "GPT2LMHeadModel",
    .tables = {rules},
    .describe = describe,
};
