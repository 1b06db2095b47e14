/* Short forms of the ops that every family uses. */
#include "arch/builder.h"

operand emit_linear(builder *b, operand input, norm_spec norm, matmul_part part, operand residual) {
    const matmul_op product = {input, norm, 1, {part}, .residual = residual};
    return graph_add(b->graph, (op){OP_MATMUL, .matmul = product});
}

operand emit_norm(builder *b, operand input, norm_spec norm, operand residual) {
    const norm_op whole_rows = {input, norm, input.width, .residual = residual};
    return graph_add(b->graph, (op){OP_NORM, .norm = whole_rows});
}

operand emit_embedding(builder *b, float scale, const weight *positions) {
    const weight *table = tensor_table(b, "token_embd.weight", b->width, 0);
    b->vocabulary = table->rows;
    return graph_add(b->graph, (op){OP_EMBED, .embed = {table, positions, scale}});
}

operand emit_last_rows(builder *b, operand rows) {
    if (layer_of(b) != b->layers - 1 || !rows.value) return rows;
    return graph_add(b->graph, (op){OP_SELECT, .select = {rows}});
}
