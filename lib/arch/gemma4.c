/* Gemma 4's text model. Windowed and global layers differ in head width, late layers may reuse an
 * earlier cache, experts run beside the dense block, and each layer may have an embedding. */
#include <math.h>

#include "arch/blocks.h"

/* All layers' embeddings side by side. */
static operand layer_embeddings(builder *b, operand x, int each) {
    const int width = width_of(b, b->layers, each);
    const embed_op lookup = {tensor_table(b, "per_layer_token_embd.weight", width, b->vocabulary),
                             NULL, sqrtf((float)each)};
    matmul_part projection = tensor_linear(b, "per_layer_model_proj", b->width, width);
    projection.scale /= sqrtf((float)b->width);
    norm_op sum = {.norm = tensor_norm(b, "per_layer_proj_norm", each), .group = each};
    sum.residual = graph_add(b->graph, (op){OP_EMBED, .embed = lookup});
    sum.input = emit_linear(b, x, NO_NORM, projection, NO_OPERAND);
    return graph_add(b->graph, (op){OP_NORM, .norm = sum});
}

static operand add_layer_embedding(builder *b, operand x, operand embeddings, int each) {
    map_op gated = {.act = ACT_GELU, .scale = (float)M_SQRT1_2};
    gated.factor = emit_last_rows(b, operand_columns(embeddings, layer_of(b) * each, each));
    gated.input =
        emit_linear(b, x, NO_NORM, tensor_linear(b, "inp_gate", b->width, each), NO_OPERAND);
    const operand mixed = graph_add(b->graph, (op){OP_MAP, .map = gated});
    const operand added =
        emit_linear(b, mixed, NO_NORM, tensor_linear(b, "proj", each, b->width), NO_OPERAND);
    return emit_norm(b, added, tensor_norm(b, "post_norm", b->width), x);
}

/* `caches` holds the latest global and the latest windowed cache, or -1. */
static operand attend(builder *b, operand x, int caches[2]) {
    const bool is_windowed = attention_is_windowed(b, 6);
    attention_block attention = attention_defaults(b);
    attention.norm = tensor_norm(b, "attn_norm", b->width);
    attention.scale = 1;
    attention.norm_heads = attention.norm_values = true;
    rope_settings rope = rope_defaults(b, attention.key_width, true);
    if (is_windowed) {
        attention.window = key_int(b, "attention.sliding_window");
        attention.key_width = key_int(b, "attention.key_length_swa");
        attention.value_width = key_int(b, "attention.value_length_swa");
        rope.width = key_int_or(b, "rope.dimension_count_swa", attention.key_width);
        rope.base = key_float_or(b, "rope.freq_base_swa", 10000);
        rope.is_scaled = false;
    }
    attention.rope = rope_build(b, rope);
    if (layer_of(b) < b->layers - key_int_or(b, "attention.shared_kv_layers", 0)) {
        caches[is_windowed] = (int)b->graph->cache_count;
    } else {
        if (caches[is_windowed] < 0)
            GRAPH_FAIL(b->graph, "layer %d has no cache to share", layer_of(b));
        attention.shared_cache = &caches[is_windowed];
        tensor_ignore_linear(b, "attn_k");
        tensor_ignore_linear(b, "attn_v");
        tensor_ignore(b, "attn_k_norm.weight");
    }
    const operand heads = attention_heads(b, x, &attention);
    return attention_output(b, x, heads, tensor_norm(b, "post_attention_norm", b->width));
}

static operand add_experts(builder *b, operand x, operand dense) {
    matmul_op router = {x, b->norm, 1, .fine_input = true};
    router.norm.gain = tensor_floats(b, "ffn_gate_inp.scale", b->width, 1);
    router.parts[0].matrix =
        tensor_stack(b, "ffn_gate_inp.weight", b->width, key_int(b, "expert_count"), 1);
    router.parts[0].scale = 1 / sqrtf((float)b->width);
    route_op routing = ffn_routing(b, true);
    routing.logits = graph_add(b->graph, (op){OP_MATMUL, .matmul = router});
    const operand input = emit_norm(b, x, tensor_norm(b, "pre_ffw_norm_2", b->width), NO_OPERAND);
    const operand routed = ffn_experts(b, input, routing, ACT_GELU, NO_OPERAND);
    dense = emit_norm(b, dense, tensor_norm(b, "post_ffw_norm_1", b->width), NO_OPERAND);
    return emit_norm(b, routed, tensor_norm(b, "post_ffw_norm_2", b->width), dense);
}

operand family_gemma4(builder *b) {
    operand x = emit_embedding(b, sqrtf((float)b->width), NULL);
    const int each = key_int_or(b, "embedding_length_per_layer_input", 0);
    const operand embeddings = each ? layer_embeddings(b, x, each) : NO_OPERAND;
    int caches[2] = {-1, -1};
    FOR_EACH_LAYER(b) {
        x = attend(b, x, caches);
        operand fed = ffn_gated(b, x, tensor_norm(b, "ffn_norm", b->width), ACT_GELU, NO_OPERAND);
        if (ffn_is_routed(b)) fed = add_experts(b, x, fed);
        x = emit_norm(b, fed, tensor_norm(b, "post_ffw_norm", b->width), x);
        if (each) x = add_layer_embedding(b, x, embeddings, each);
        const weight *scale = tensor_optional_floats(b, "layer_output_scale.weight", 1, 1);
        if (!scale || b->graph->failed) continue;
        x = graph_add(b->graph, (op){OP_MAP, .map = {x, .scale = *(const float *)scale->data}});
    }
    return x;
}
