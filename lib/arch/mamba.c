/* Mamba, and Jamba, which mixes its layers with attention and experts. */
#include "arch/blocks.h"

/* Jamba normalises the scan's inputs with gains, Falcon Mamba without, and Mamba not at all. */
static operand scan_input(builder *b, operand columns, const char *stem, bool has_gains) {
    if (has_gains) {
        return emit_norm(b, columns, tensor_norm(b, stem, columns.width), NO_OPERAND);
    }
    return key_int_or(b, "ssm.dt_b_c_rms", 0) ? emit_norm(b, columns, b->norm, NO_OPERAND)
                                              : columns;
}

static operand mamba_layer(builder *b, operand x, bool has_gains) {
    const int inner = width_of(b, key_int(b, "ssm.inner_size"), 1);
    const int states = key_int(b, "ssm.state_size"), rank = key_int(b, "ssm.time_step_rank");
    const norm_spec norm = tensor_norm(b, "attn_norm", b->width);
    const operand projected =
        emit_linear(b, x, norm, tensor_linear(b, "ssm_in", b->width, 2 * inner), NO_OPERAND);
    conv_op conv = {.input = operand_columns(projected, 0, inner)};
    conv.taps = tensor_floats(b, "ssm_conv1d.weight", key_int(b, "ssm.conv_kernel"), inner);
    conv.bias = tensor_floats(b, "ssm_conv1d.bias", inner, 1);

    scan_op scan = {graph_add(b->graph, (op){OP_CONV, .conv = conv}),
                    .gate = operand_columns(projected, inner, inner)};
    const matmul_part selector = tensor_linear(b, "ssm_x", inner, rank + 2 * states);
    const operand selected = emit_linear(b, scan.input, NO_NORM, selector, NO_OPERAND);
    const operand step =
        scan_input(b, operand_columns(selected, 0, rank), "ssm_dt_norm", has_gains);
    matmul_part expansion = tensor_linear(b, "ssm_dt", rank, inner);
    expansion.bias = tensor_floats(b, "ssm_dt.bias", inner, 1);
    scan.step = emit_linear(b, step, NO_NORM, expansion, NO_OPERAND);
    scan.b = scan_input(b, operand_columns(selected, rank, states), "ssm_b_norm", has_gains);
    scan.c =
        scan_input(b, operand_columns(selected, rank + states, states), "ssm_c_norm", has_gains);
    scan.rate = tensor_floats(b, "ssm_a", states, inner);
    scan.skip = tensor_floats(b, "ssm_d", inner, 1);
    const operand scanned = emit_last_rows(b, graph_add(b->graph, (op){OP_SCAN, .scan = scan}));
    x = emit_last_rows(b, x);
    return emit_linear(b, scanned, NO_NORM, tensor_linear(b, "ssm_out", inner, b->width), x);
}

operand family_mamba(builder *b) {
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) { x = mamba_layer(b, x, false); }
    return x;
}

operand family_jamba(builder *b) {
    operand x = emit_embedding(b, 1, NULL);
    FOR_EACH_LAYER(b) {
        attention_block attention = attention_defaults(b);
        if (attention.kv_heads) {
            attention.norm = tensor_norm(b, "attn_norm", b->width);
            x = attention_output(b, x, attention_heads(b, x, &attention), NO_NORM);
        } else {
            x = mamba_layer(b, x, true);
        }
        x = ffn_dense_or_routed(b, x, tensor_norm(b, "ffn_norm", b->width), ffn_routing(b, false),
                                ACT_SILU);
    }
    return x;
}
