/* Qwen3.5, dense or with experts: gated delta net layers among gated attention layers. */
#include "arch/blocks.h"

/* Two projections, which a file may hold merged. */
static void find_pair(builder *b, const char *merged, const char *first, int first_rows,
                      const char *second, int second_rows, matmul_part parts[2]) {
    if (tensor_has_weight(b, merged)) {
        const matmul_part both = tensor_linear(b, merged, b->width, first_rows + second_rows);
        parts[0] = linear_rows(b, both, 0, first_rows);
        parts[1] = linear_rows(b, both, first_rows, second_rows);
    } else {
        parts[0] = tensor_linear(b, first, b->width, first_rows);
        parts[1] = tensor_linear(b, second, b->width, second_rows);
    }
}

static operand delta_layer(builder *b, operand x) {
    delta_op delta = {.heads = key_int(b, "ssm.time_step_rank"),
                      .key_heads = key_int(b, "ssm.group_count"),
                      .key_width = key_int(b, "ssm.state_size"),
                      .epsilon = b->norm.epsilon};
    delta.value_width = key_int(b, "ssm.inner_size") / delta.heads;
    const int keys = width_of(b, delta.key_heads, delta.key_width);
    const int values = width_of(b, delta.heads, delta.value_width), mixed = 2 * keys + values;

    matmul_op product = {x, tensor_norm(b, "attn_norm", b->width), .part_count = 4};
    find_pair(b, "attn_qkv_gate", "attn_qkv", mixed, "attn_gate", values, product.parts);
    find_pair(b, "ssm_beta_alpha", "ssm_beta", delta.heads, "ssm_alpha", delta.heads,
              product.parts + 2);
    const operand projected = graph_add(b->graph, (op){OP_MATMUL, .matmul = product});
    const conv_op conv = {
        operand_columns(projected, 0, mixed),
        .taps = tensor_floats(b, "ssm_conv1d.weight", key_int(b, "ssm.conv_kernel"), mixed)};
    const operand convolved = graph_add(b->graph, (op){OP_CONV, .conv = conv});

    delta.q = operand_columns(convolved, 0, keys);
    delta.k = operand_columns(convolved, keys, keys);
    delta.v = operand_columns(convolved, 2 * keys, values);
    delta.beta = operand_columns(projected, mixed + values, delta.heads);
    delta.alpha = operand_columns(projected, mixed + values + delta.heads, delta.heads);
    delta.rate = tensor_floats(b, "ssm_a", delta.heads, 1);
    delta.alpha_bias = tensor_floats(b, "ssm_dt.bias", delta.heads, 1);
    norm_op gated = {graph_add(b->graph, (op){OP_DELTA, .delta = delta}),
                     .group = delta.value_width, .gate = operand_columns(projected, mixed, values)};
    gated.norm = tensor_norm(b, "ssm_norm", delta.value_width);
    const operand heads = emit_last_rows(b, graph_add(b->graph, (op){OP_NORM, .norm = gated}));
    x = emit_last_rows(b, x);
    return emit_linear(b, heads, NO_NORM, tensor_linear(b, "ssm_out", values, b->width), x);
}

/* For text, every section of the multimodal rotation has the same position, so it is plain rope. */
static operand attention_layer(builder *b, operand x) {
    attention_block attention = attention_defaults(b);
    attention.norm = tensor_norm(b, "attn_norm", b->width);
    attention.rope = rope_build(b, rope_defaults(b, attention.key_width, true));
    attention.norm_heads = attention.gated = true;
    return attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);
}

operand family_qwen35(builder *b) {
    b->gates_shared_expert = true;
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        const bool is_delta = tensor_has_weight(b, "ssm_out") || tensor_exists(b, "ssm_a");
        x = is_delta ? delta_layer(b, x) : attention_layer(b, x);
        const norm_spec norm = tensor_norm(b, "post_attention_norm", b->width);
        x = ffn_dense_or_routed(b, x, norm, ffn_routing(b, true), ACT_SILU);
    }
    return x;
}
