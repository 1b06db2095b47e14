#include "graph/split.h"

#include <stdlib.h>

void graph_rewrite(graph *g, bool (*rewrite)(graph *g, const op *node, void *context),
                   void *context) {
    op *old = g->ops;
    const size_t old_count = g->op_count;
    g->ops = NULL;
    g->op_count = g->op_capacity = 0;
    for (size_t i = 0; i < old_count; i++) {
        const size_t first = g->op_count;
        g->layer = old[i].layer;
        if (!rewrite(g, &old[i], context)) graph_add(g, old[i]);
        for (size_t added = first; added < g->op_count; added++)
            g->ops[added].device = old[i].device;
    }
    free(old);
}

operand graph_add_input_norm(graph *g, const matmul_op *product) {
    if (product->norm.kind == NORM_NONE) return product->input;
    const norm_op norm = {product->input, product->norm, .group = product->input.width};
    return graph_add(g, (op){OP_NORM, .norm = norm});
}

op matmul_bare(const matmul_op *product, operand input) {
    op bare = {OP_MATMUL, .matmul = *product};
    bare.matmul.input = input;
    bare.matmul.norm = (norm_spec){0};
    bare.matmul.act = ACT_NONE;
    bare.matmul.gated = false;
    bare.matmul.softcap = 0;
    bare.matmul.residual = (operand){0};
    return bare;
}

void graph_add_epilogue(graph *g, const op *node, operand bare) {
    const matmul_op *product = &node->matmul;
    const int width = node->out.width;
    map_op map = {operand_columns(bare, 0, width), product->act, .scale = 1};
    if (product->gated) map.factor = operand_columns(bare, width, width);
    /* MAP caps before it multiplies, and MATMUL after. */
    if (product->gated && product->softcap != 0) {
        map = (map_op){graph_add(g, (op){OP_MAP, .map = map}), .scale = 1};
    }
    map.softcap = product->softcap;
    map.addend = product->residual;
    graph_add(g, (op){OP_MAP, .out = node->out, .map = map});
}

static void split_matmul(graph *g, const op *node) {
    const matmul_op *product = &node->matmul;
    op bare = matmul_bare(product, graph_add_input_norm(g, product));
    const bool has_epilogue = product->act != ACT_NONE || product->gated || product->softcap != 0 ||
                              product->residual.value;
    if (has_epilogue) {
        graph_add_epilogue(g, node, graph_add(g, bare));
    } else {
        bare.out = node->out;
        graph_add(g, bare);
    }
}

void graph_add_split(graph *g, const op *node) {
    if (node->kind == OP_MATMUL) {
        split_matmul(g, node);
        return;
    }
    op simplest = *node;
    if (node->kind == OP_EXPERTS && !node->experts.hidden.value && !g->failed) {
        const int width = node->experts.used * node->experts.gate.matrices->rows;
        simplest.experts.hidden = graph_value(g, width, g->values[node->out.value].per_output);
    }
    graph_add(g, simplest);
}
