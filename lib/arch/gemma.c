/* Gemma 2 and 3: norms before and after each block, and windowed layers among global ones. */
#include <math.h>

#include "arch/blocks.h"

/* The 27B models divide scores by the root of width / heads. Files record only the layer count. */
static attention_block gemma_attention(builder *b, int layers_of_27b) {
    attention_block attention = attention_defaults(b);
    attention.norm = tensor_norm(b, "attn_norm", b->width);
    if (b->layers == layers_of_27b && !key_find(b, "attention.scale")) {
        attention.scale = 1 / sqrtf((float)b->width / (float)attention.heads);
    }
    return attention;
}

static operand gemma_layer(builder *b, operand x, const attention_block *attention) {
    const operand heads = attention_heads(b, x, attention);
    x = attention_output(b, x, heads, tensor_norm(b, "post_attention_norm", b->width));
    const operand fed = ffn_gated(b, x, tensor_norm(b, "ffn_norm", b->width), ACT_GELU, NO_OPERAND);
    return emit_norm(b, fed, tensor_norm(b, "post_ffw_norm", b->width), x);
}

operand family_gemma2(builder *b) {
    operand x = emit_embedding(b, sqrtf((float)b->width), NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = gemma_attention(b, 46);
        attention.softcap = key_float_or(b, "attn_logit_softcapping", 50);
        attention.rope = rope_build(b, rope_defaults(b, attention.key_width, true));
        if (attention_is_windowed(b, 2))
            attention.window = key_int_or(b, "attention.sliding_window", 4096);
        x = gemma_layer(b, x, &attention);
    }
    return x;
}

operand family_gemma3(builder *b) {
    operand x = emit_embedding(b, sqrtf((float)b->width), NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = gemma_attention(b, 62);
        attention.norm_heads = true;
        rope_settings rope = rope_defaults(b, attention.key_width, true);
        if (attention_is_windowed(b, 6))
            attention.window = key_int_or(b, "attention.sliding_window", 0);
        if (attention.window) {
            rope.base = key_float_or(b, "rope.freq_base_swa", 10000);
            rope.is_scaled = false;
        }
        attention.rope = rope_build(b, rope);
        x = gemma_layer(b, x, &attention);
    }
    return x;
}
