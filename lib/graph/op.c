/* Walking the parts of an op. */
#include "graph/op.h"

#include <string.h>

const char *op_kind_name(op_kind kind) {
    static const char *const names[OP_KIND_COUNT] = {
        "EMBED", "SELECT",  "NORM", "MATMUL", "MAP",  "ROPE_STORE", "ATTEND",
        "ROUTE", "EXPERTS", "CONV", "DELTA",  "SCAN", "PICK"};
    return names[kind];
}

#define LIST(...) memcpy(all, (const void *[]){__VA_ARGS__}, sizeof((const void *[]){__VA_ARGS__}))

int op_inputs(const op *node, const operand *inputs[OP_MAX_INPUTS]) {
    const operand *all[OP_MAX_INPUTS] = {0};
    const rope_store_op *store = &node->rope_store;
    const delta_op *delta = &node->delta;
    const scan_op *scan = &node->scan;
    switch (node->kind) {
    case OP_SELECT: LIST(&node->select.input); break;
    case OP_NORM: LIST(&node->norm.input, &node->norm.gate, &node->norm.residual); break;
    case OP_MATMUL: LIST(&node->matmul.input, &node->matmul.residual); break;
    case OP_MAP: LIST(&node->map.input, &node->map.factor, &node->map.addend); break;
    case OP_ROPE_STORE:
        LIST(&store->q, &store->k, &store->v, &store->q_prefix, &store->k_prefix);
        break;
    case OP_ATTEND: LIST(&node->attend.q, &node->attend.gate); break;
    case OP_ROUTE: LIST(&node->route.logits); break;
    case OP_EXPERTS:
        LIST(&node->experts.input, &node->experts.routing, &node->experts.residual);
        break;
    case OP_CONV: LIST(&node->conv.input); break;
    case OP_DELTA: LIST(&delta->q, &delta->k, &delta->v, &delta->alpha, &delta->beta); break;
    case OP_SCAN: LIST(&scan->input, &scan->step, &scan->b, &scan->c, &scan->gate); break;
    case OP_PICK: LIST(&node->pick.logits); break;
    default: break;
    }
    int count = 0;
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (all[i] && all[i]->value) inputs[count++] = all[i];
    }
    return count;
}

int op_weight_fields(op *node, const weight **fields[OP_MAX_WEIGHTS]) {
    const weight **all[OP_MAX_WEIGHTS] = {0};
    matmul_part *parts = node->matmul.parts;
    rope_store_op *store = &node->rope_store;
    experts_op *experts = &node->experts;
    switch (node->kind) {
    case OP_EMBED: LIST(&node->embed.table, &node->embed.positions); break;
    case OP_NORM: LIST(&node->norm.norm.gain, &node->norm.norm.bias); break;
    case OP_MATMUL:
        LIST(&parts[0].matrix, &parts[1].matrix, &parts[2].matrix, &parts[3].matrix, &parts[0].bias,
             &parts[1].bias, &parts[2].bias, &parts[3].bias, &node->matmul.norm.gain,
             &node->matmul.norm.bias);
        break;
    case OP_ROPE_STORE:
        LIST(&store->q_norm.gain, &store->k_norm.gain, &store->v_norm.gain,
             &store->rope.frequencies);
        break;
    case OP_ATTEND: LIST(&node->attend.sinks, &node->attend.slopes); break;
    case OP_ROUTE: LIST(&node->route.bias); break;
    case OP_EXPERTS:
        LIST(&experts->gate.matrices, &experts->up.matrices, &experts->down.matrices,
             &experts->gate.biases, &experts->up.biases, &experts->down.biases,
             &experts->gate.scales, &experts->up.scales, &experts->down.scales);
        break;
    case OP_CONV: LIST(&node->conv.taps, &node->conv.bias); break;
    case OP_DELTA: LIST(&node->delta.rate, &node->delta.alpha_bias); break;
    case OP_SCAN: LIST(&node->scan.rate, &node->scan.skip); break;
    default: break;
    }
    int count = 0;
    for (int i = 0; i < OP_MAX_WEIGHTS; i++) {
        if (all[i] && *all[i]) fields[count++] = all[i];
    }
    return count;
}

int op_weights(const op *node, const weight *weights[OP_MAX_WEIGHTS]) {
    op copy = *node;
    const weight **fields[OP_MAX_WEIGHTS];
    const int count = op_weight_fields(&copy, fields);
    for (int i = 0; i < count; i++) weights[i] = *fields[i];
    return count;
}

int op_cache(const op *node) {
    if (node->kind == OP_ROPE_STORE) return node->rope_store.cache;
    return node->kind == OP_ATTEND ? node->attend.cache : -1;
}

int op_state(const op *node) {
    if (node->kind == OP_CONV) return node->conv.state;
    if (node->kind == OP_DELTA) return node->delta.state;
    return node->kind == OP_SCAN ? node->scan.state : -1;
}
