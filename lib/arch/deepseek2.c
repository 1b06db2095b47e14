/* DeepSeek V2 and V3: latent attention, with shared and routed experts.
 *
 * The cache holds one latent and one rotary key for each token. Each head's key matrix is folded
 * into its query, and its value matrix is applied after attending, so nothing is ever expanded. */
#include <math.h>

#include "arch/blocks.h"

typedef struct {
    int heads, latent;
    int plain, rotary, value;    /* the parts of a head */
    const weight *keys, *values; /* for each head: plain to latent, and latent to value */
} latent_shape;

/* Older files keep each head's key and value matrices together, the keys not yet transposed. */
static void split_joint_tensor(builder *b, latent_shape *shape) {
    const int head_rows = shape->plain + shape->value;
    weight joint = *tensor_stack(b, "attn_kv_b.weight", shape->latent,
                                 width_of(b, shape->heads, head_rows), 1);
    joint.rows = head_rows;
    joint.count = shape->heads;
    joint.stride = 0;
    const weight *by_head = graph_weight(b->graph, joint);
    shape->values = graph_weight_rows(b->graph, by_head, shape->plain, shape->value);

    const size_t head_size = (size_t)shape->plain * shape->latent;
    float *row = graph_allocate(b->graph, shape->latent, sizeof(float));
    float *keys = graph_allocate(b->graph, head_size * shape->heads, sizeof(float));
    for (int head = 0; keys && head < shape->heads; head++) {
        for (int i = 0; i < shape->plain; i++) {
            ingot_dequantize(joint.type, joint.data + by_head->stride * head + joint.row_bytes * i,
                             row, shape->latent);
            for (int j = 0; j < shape->latent; j++)
                keys[head_size * head + (size_t)j * shape->plain + i] = row[j];
        }
    }
    shape->keys =
        graph_weight(b->graph, (weight){"attn_kv_b keys", WEIGHT_MATRIX, INGOT_F32, shape->plain,
                                        shape->latent, shape->heads, .data = (uint8_t *)keys});
}

static latent_shape read_shape(builder *b) {
    const bool is_split = key_find(b, "attention.key_length_mla") != NULL;
    latent_shape shape = {key_int(b, "attention.head_count"), key_int(b, "attention.kv_lora_rank"),
                          .rotary = key_int(b, "rope.dimension_count")};
    const int key = key_int(b, is_split ? "attention.key_length_mla" : "attention.key_length");
    shape.plain = width_of(b, key - shape.rotary, 1);
    shape.value = key_int(b, is_split ? "attention.value_length_mla" : "attention.value_length");
    if (tensor_has_weight(b, "attn_k_b") || !tensor_has_weight(b, "attn_kv_b")) {
        shape.keys = tensor_stack(b, "attn_k_b.weight", shape.plain, shape.latent, shape.heads);
        shape.values = tensor_stack(b, "attn_v_b.weight", shape.latent, shape.value, shape.heads);
        tensor_ignore(b, "attn_kv_b.weight");
    } else {
        split_joint_tensor(b, &shape);
    }
    return shape;
}

static operand latent_attention(builder *b, operand x) {
    const latent_shape shape = read_shape(b);
    const int head = shape.plain + shape.rotary, q_width = width_of(b, shape.heads, head);
    const bool has_q_latent = tensor_has_weight(b, "attn_q_a") || tensor_has_weight(b, "attn_q_b");
    const int first_width = has_q_latent ? key_int(b, "attention.q_lora_rank") : q_width;
    matmul_op product = {x, tensor_norm(b, "attn_norm", b->width), .part_count = 2};
    product.parts[0] =
        tensor_linear(b, has_q_latent ? "attn_q_a" : "attn_q", b->width, first_width);
    product.parts[1] = tensor_linear(b, "attn_kv_a_mqa", b->width, shape.latent + shape.rotary);
    const operand projected = graph_add(b->graph, (op){OP_MATMUL, .matmul = product});
    operand q = operand_columns(projected, 0, first_width);
    if (has_q_latent) {
        const norm_spec norm = tensor_norm(b, "attn_q_a_norm", first_width);
        q = emit_linear(b, q, norm, tensor_linear(b, "attn_q_b", first_width, q_width), NO_OPERAND);
    }

    rope_store_op store = {
        .q = operand_columns(q, shape.plain, q_width - shape.plain),
        .k = operand_columns(projected, first_width + shape.latent, shape.rotary),
        .heads = shape.heads,
        .kv_heads = 1,
        .head_width = shape.rotary,
        .prefix_width = shape.latent};
    store.q.head_stride = head;
    if (shape.heads > 1)
        q.head_stride = head;
    else
        q.width = shape.plain;
    store.q_prefix = emit_linear(b, q, NO_NORM, (matmul_part){shape.keys, NULL, 1}, NO_OPERAND);
    store.k_prefix = emit_norm(b, operand_columns(projected, first_width, shape.latent),
                               tensor_norm(b, "attn_kv_a_norm", shape.latent), NO_OPERAND);
    store.rope = rope_build(b, rope_defaults(b, shape.rotary, false));
    store.cache = graph_cache(b->graph, (cache_shape){1, shape.latent + shape.rotary, shape.latent,
                                                      .value_in_key = true});

    /* With a log multiplier, YaRN's magnitude scales the whole score and not the rotary part. */
    const float log_multiplier = key_float_or(b, "rope.scaling.yarn_log_multiplier", 0);
    const float magnitude = rope_yarn_magnitude(b, log_multiplier);
    if (log_multiplier != 0) store.rope.magnitude /= rope_yarn_magnitude(b, 0.1F);
    const attend_op attend = {graph_add(b->graph, (op){OP_ROPE_STORE, .rope_store = store}),
                              shape.heads, store.cache,
                              .scale = magnitude * magnitude / sqrtf((float)head)};
    const operand latents = graph_add(b->graph, (op){OP_ATTEND, .attend = attend});
    return emit_linear(b, latents, NO_NORM, (matmul_part){shape.values, NULL, 1}, NO_OPERAND);
}

operand family_deepseek2(builder *b) {
    if (key_float_or(b, "attention.temperature_scale", 0) != 0) {
        GRAPH_FAIL(b->graph, "deepseek2.attention.temperature_scale is not supported");
    }
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        x = attention_output(b, x, latent_attention(b, x), NO_NORM);
        route_op routing = ffn_routing(b, false);
        /* Only sigmoid routers have a bias, and some files do not say which they are. */
        if (!key_find(b, "expert_gating_func"))
            routing.sigmoid = tensor_exists(b, "exp_probs_b.bias");
        x = ffn_dense_or_routed(b, x, tensor_norm(b, "ffn_norm", b->width), routing, ACT_SILU);
    }
    return x;
}
