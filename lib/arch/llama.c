/* The plain pre-norm decoder. Its variants differ only in tensors and settings:
 *
 *   llama   Llama 2 and 3, Mistral, SmolLM and Mixtral; the converter interleaves rotary pairs
 *   qwen2   biases
 *   qwen3   head norms; also qwen3moe
 *   phi3    merged projections, long rope */
#include "arch/blocks.h"

static operand decoder(builder *b, bool rope_halves, bool norm_heads, int window) {
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = attention_defaults(b);
        attention.norm = tensor_norm(b, "attn_norm", b->width);
        attention.rope = rope_build(b, rope_defaults(b, attention.key_width, rope_halves));
        attention.norm_heads = norm_heads;
        if (window && attention_is_windowed(b, 0)) attention.window = window;
        x = attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);
        x = ffn_dense_or_routed(b, x, tensor_norm(b, "ffn_norm", b->width), ffn_routing(b, true),
                                ACT_SILU);
    }
    return x;
}

/* 0 for a window that covers the whole trained context. */
static int effective_window(builder *b) {
    const int window = key_int_or(b, "attention.sliding_window", 0);
    return window < key_int(b, "context_length") ? window : 0;
}

operand family_llama(builder *b) { return decoder(b, false, false, effective_window(b)); }

operand family_qwen2(builder *b) { return decoder(b, true, false, 0); }

operand family_qwen3(builder *b) { return decoder(b, true, true, 0); }

operand family_phi3(builder *b) { return decoder(b, true, false, effective_window(b)); }
