/* EXAONE 4 and its mixture of experts. Where some layers have a window, only they rotate. */
#include "arch/blocks.h"

static attention_block exaone_attention(builder *b, int window) {
    attention_block attention = attention_defaults(b);
    attention.norm_heads = true;
    if (attention_is_windowed(b, 4)) attention.window = window;
    if (attention.window || !window) {
        attention.rope = rope_build(b, rope_defaults(b, attention.key_width, true));
    }
    return attention;
}

operand family_exaone4(builder *b) {
    /* Early files of the 32B model, which has 64 layers, leave its window out. */
    const int window = key_int_or(b, "attention.sliding_window", b->layers == 64 ? 4096 : 0);
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        const attention_block attention = exaone_attention(b, window);
        const operand heads = attention_heads(b, x, &attention);
        x = attention_output(b, x, heads, tensor_norm(b, "post_attention_norm", b->width));
        const operand fed = ffn_gated(b, x, NO_NORM, ACT_SILU, NO_OPERAND);
        x = emit_norm(b, fed, tensor_norm(b, "post_ffw_norm", b->width), x);
    }
    return x;
}

operand family_exaone_moe(builder *b) {
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = exaone_attention(b, key_int(b, "attention.sliding_window"));
        attention.norm = tensor_norm(b, "attn_norm", b->width);
        x = attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);
        x = ffn_dense_or_routed(b, x, tensor_norm(b, "ffn_norm", b->width), ffn_routing(b, false),
                                ACT_SILU);
    }
    return x;
}
