/* GPT-2: learned positions, layer norms, and a feed-forward block with no gate. */
#include "arch/blocks.h"

operand family_gpt2(builder *b) {
    b->norm =
        (norm_spec){NORM_LAYER, .epsilon = key_float_or(b, "attention.layer_norm_epsilon", 1e-5F)};
    b->has_biases = true;
    const int positions = key_int(b, "context_length");
    operand x = emit_embedding(b, 1, tensor_table(b, "position_embd.weight", b->width, positions));
    FOR_EACH_LAYER(b) {
        attention_block attention = attention_defaults(b);
        attention.norm = tensor_norm(b, "attn_norm", b->width);
        x = attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);

        const int width = key_int(b, "feed_forward_length");
        matmul_op up = {x, tensor_norm(b, "ffn_norm", b->width), 1, .act = ACT_GELU};
        up.parts[0] = tensor_linear(b, "ffn_up", b->width, width);
        const operand hidden = graph_add(b->graph, (op){OP_MATMUL, .matmul = up});
        x = emit_linear(b, hidden, NO_NORM, tensor_linear(b, "ffn_down", width, b->width), x);
    }
    return x;
}
