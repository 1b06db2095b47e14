/* gpt-oss: attention sinks, a window in every other layer, and clamped experts with biases. */
#include "arch/blocks.h"

operand family_gpt_oss(builder *b) {
    b->has_biases = true;
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = attention_defaults(b);
        attention.norm = tensor_norm(b, "attn_norm", b->width);
        attention.sinks = tensor_floats(b, "attn_sinks.weight", attention.heads, 1);
        rope_settings rope = rope_defaults(b, attention.key_width, true);
        rope.exact_ramp = true;
        attention.rope = rope_build(b, rope);
        if (attention_is_windowed(b, 2)) attention.window = key_int(b, "attention.sliding_window");
        x = attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);
        const norm_spec norm = tensor_norm(b, "post_attention_norm", b->width);
        x = ffn_dense_or_routed(b, x, norm, ffn_routing(b, true), ACT_CLAMPED_SWIGLU);
    }
    return x;
}
