/* Grouped attention: project, rotate and store, attend, project back. */
#include <math.h>
#include <string.h>

#include "arch/blocks.h"

attention_block attention_defaults(builder *b) {
    attention_block block = {.heads = key_int(b, "attention.head_count")};
    block.kv_heads = key_int_or(b, "attention.head_count_kv", block.heads);
    block.key_width = key_int_or(b, "attention.key_length", b->width / block.heads);
    block.value_width = key_int_or(b, "attention.value_length", b->width / block.heads);
    block.scale = key_float_or(b, "attention.scale", 0);
    if (block.scale == 0) block.scale = 1 / sqrtf((float)block.key_width);
    return block;
}

bool attention_is_windowed(builder *b, int period) {
    const char *key = "attention.sliding_window_pattern";
    const ingot_gguf_value *pattern = key_find(b, key);
    if (pattern && pattern->is_array) return key_int_or(b, key, 0);
    period = key_int_or(b, key, period);
    return !period || layer_of(b) % period < period - 1;
}

/* Slopes fall geometrically over the largest power of two of heads; the rest fall between them. */
static const weight *alibi_slopes(builder *b, int heads) {
    const float bias = key_float_or(b, "attention.max_alibi_bias", 0);
    float *slopes = bias > 0 ? graph_allocate(b->graph, heads, sizeof(float)) : NULL;
    if (!slopes) return NULL;
    int first = 1;
    while (2 * first <= heads) first *= 2;
    for (int head = 0; head < heads; head++) {
        const float steps = head < first ? (float)(head + 1) : (float)(head - first) + 0.5F;
        slopes[head] = exp2f(-bias * steps / (float)first);
    }
    return graph_vector(b->graph, "ALiBi slopes", slopes, heads, 1);
}

static void project(builder *b, operand x, const attention_block *block, rope_store_op *store) {
    const int q_width = width_of(b, block->heads, block->key_width * (block->gated ? 2 : 1));
    const int k_width = width_of(b, block->kv_heads, block->key_width);
    const int v_width = width_of(b, block->kv_heads, block->value_width);
    matmul_op product = {x, block->norm, .part_count = 1};
    bool has_values = true;
    const bool is_split = tensor_has_weight(b, "attn_q") || tensor_has_weight(b, "attn_k");
    if (tensor_has_weight(b, "attn_qkv") || !(is_split || block->shared_cache)) {
        product.parts[0] = tensor_linear(b, "attn_qkv", b->width, q_width + k_width + v_width);
    } else {
        product.parts[0] = tensor_linear(b, "attn_q", b->width, q_width);
        has_values = !block->norm_values || block->window || tensor_has_weight(b, "attn_v");
        if (!block->shared_cache) {
            product.parts[product.part_count++] = tensor_linear(b, "attn_k", b->width, k_width);
            if (has_values)
                product.parts[product.part_count++] = tensor_linear(b, "attn_v", b->width, v_width);
        }
    }
    /* A family has all of these biases or none. */
    for (int i = 1; i < product.part_count && !b->graph->failed; i++) {
        const matmul_part *bare = &product.parts[product.parts[i].bias ? 0 : i];
        if (!product.parts[i].bias == !product.parts[0].bias) continue;
        const int stem = (int)(strlen(bare->matrix->name) - strlen("weight"));
        GRAPH_FAIL(b->graph, "tensor %.*sbias is missing", stem, bare->matrix->name);
    }
    const operand projected = graph_add(b->graph, (op){OP_MATMUL, .matmul = product});
    store->q = operand_columns(projected, 0, q_width);
    if (block->gated) store->q.head_stride = 2 * block->key_width;
    if (block->shared_cache) return;
    store->k = operand_columns(projected, q_width, k_width);
    store->v = has_values ? operand_columns(projected, q_width + k_width, v_width) : store->k;
}

operand attention_heads(builder *b, operand x, const attention_block *block) {
    rope_store_op store = {.heads = block->heads,
                           .kv_heads = block->kv_heads,
                           .head_width = block->key_width,
                           .rope = block->rope};
    project(b, x, block, &store);
    if (block->norm_heads) {
        store.q_norm = tensor_norm(b, "attn_q_norm", block->key_width);
        if (store.k.value) store.k_norm = tensor_norm(b, "attn_k_norm", block->key_width);
    }
    if (block->norm_values && store.v.value) store.v_norm = b->norm;
    const cache_shape shape = {block->kv_heads, block->key_width, block->value_width,
                               .window = block->window};
    store.cache = block->shared_cache ? *block->shared_cache : graph_cache(b->graph, shape);

    attend_op attend = {.q = graph_add(b->graph, (op){OP_ROPE_STORE, .rope_store = store}),
                        .heads = block->heads,
                        .cache = store.cache,
                        .scale = block->scale,
                        .window = block->window,
                        .softcap = block->softcap};
    attend.sinks = block->sinks;
    attend.slopes = alibi_slopes(b, block->heads);
    if (block->gated) {
        attend.gate = operand_columns(store.q, block->key_width, store.q.width - block->key_width);
        attend.gate.head_stride = store.q.head_stride;
    }
    return graph_add(b->graph, (op){OP_ATTEND, .attend = attend});
}

operand attention_output(builder *b, operand x, operand heads, norm_spec post_norm) {
    const matmul_part output = tensor_linear(b, "attn_output", heads.width, b->width);
    /* For engines that keep their cache in 8-bit floats, which ingot does not. */
    tensor_ignore(b, "attn_k.k_scale");
    tensor_ignore(b, "attn_v.v_scale");
    x = emit_last_rows(b, x);
    heads = emit_last_rows(b, heads);
    if (post_norm.kind == NORM_NONE) return emit_linear(b, heads, NO_NORM, output, x);
    return emit_norm(b, emit_linear(b, heads, NO_NORM, output, NO_OPERAND), post_norm, x);
}
