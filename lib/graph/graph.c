#include "graph/graph.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

/* Makes room for one more item in one of the graph's arrays. */
#define RESERVE(g, array, name)                                                                 \
    (!(g)->failed &&                                                                            \
     !((g)->failed = !memory_reserve(&(g)->array, &(g)->name##_capacity, (g)->name##_count + 2, \
                                     sizeof *(g)->array, &(g)->error)))

void graph_free(graph *g) {
    for (size_t i = 0; i < g->owned_count; i++) free(g->owned[i]);
    free(g->owned);
    free(g->ops);
    free(g->values);
    free(g->caches);
    free(g->states);
    *g = (graph){0};
}

void *graph_allocate(graph *g, size_t count, size_t size) {
    if (!RESERVE(g, owned, owned)) return NULL;
    void *items = memory_new(count, size, &g->error);
    g->failed = !items;
    if (items) g->owned[g->owned_count++] = items;
    return items;
}

const weight *graph_weight(graph *g, weight record) {
    static const weight placeholder = {.columns = 1, .rows = 1, .count = 1};
    weight *kept = graph_allocate(g, 1, sizeof *kept);
    if (!kept) return &placeholder;
    if (!record.row_bytes) record.row_bytes = ingot_type_bytes(record.type, record.columns);
    if (!record.stride) record.stride = record.row_bytes * record.rows;
    *kept = record;
    return kept;
}

const weight *graph_vector(graph *g, const char *name, const float *floats, int columns, int rows) {
    weight record = {.role = WEIGHT_VECTOR,
                     .type = INGOT_F32,
                     .columns = columns,
                     .rows = rows,
                     .count = 1,
                     .data = (const uint8_t *)floats};
    snprintf(record.name, sizeof record.name, "%s", name);
    return graph_weight(g, record);
}

const weight *graph_weight_rows(graph *g, const weight *whole, int first, int count) {
    if (!whole || g->failed) return whole;
    const bool by_element = whole->role == WEIGHT_VECTOR;
    if (first < 0 || count < 1 || count > (by_element ? whole->columns : whole->rows) - first) {
        GRAPH_FAIL(g, "tensor %s is too small for the model's settings", whole->name);
        return whole;
    }
    if (by_element)
        return graph_vector(g, whole->name, (const float *)whole->data + first, count, 1);
    weight part = *whole;
    part.data += part.row_bytes * first;
    part.rows = count;
    return graph_weight(g, part);
}

operand graph_value(graph *g, int width, bool per_output) {
    if (!RESERVE(g, values, value)) return (operand){0};
    if (!g->value_count) g->values[g->value_count++] = (value_shape){0};
    g->values[g->value_count] = (value_shape){width, per_output};
    return (operand){.value = (int)g->value_count++, .width = width};
}

int graph_cache(graph *g, cache_shape shape) {
    if (!RESERVE(g, caches, cache)) return 0;
    g->caches[g->cache_count] = shape;
    return (int)g->cache_count++;
}

static int add_state(graph *g, size_t floats) {
    if (!RESERVE(g, states, state)) return 0;
    g->states[g->state_count] = (state_shape){.floats = floats};
    return (int)g->state_count++;
}

static void give_state(graph *g, op *node) {
    const size_t width = node->out.width;
    if (node->kind == OP_CONV) {
        node->conv.state = add_state(g, width * (node->conv.taps->columns - 1));
    } else if (node->kind == OP_DELTA) {
        node->delta.state = add_state(g, width * node->delta.key_width);
    } else if (node->kind == OP_SCAN) {
        node->scan.state = add_state(g, width * node->scan.b.width);
    }
}

operand graph_add(graph *g, op node) {
    if (!RESERVE(g, ops, op)) return (operand){0};
    const int64_t width = graph_check(g, &node);
    if (width < 1 || width > GRAPH_MAX_WIDTH) {
        const weight *weights[OP_MAX_WEIGHTS];
        const bool has_weight = op_weights(&node, weights) > 0;
        GRAPH_FAIL(g, "layer %d: the shapes in %s%s%s do not fit together, or pass ingot's limits",
                   g->layer, op_kind_name(node.kind), has_weight ? " of " : "",
                   has_weight ? weights[0]->name : "");
        return (operand){0};
    }
    if (!node.out.value) {
        const operand *inputs[OP_MAX_INPUTS];
        const bool follows = op_inputs(&node, inputs) && g->values[inputs[0]->value].per_output;
        node.out = graph_value(g, (int)width, follows || node.kind == OP_SELECT);
        give_state(g, &node);
    }
    const bool is_fine = node.kind == OP_MATMUL && node.matmul.fine_input;
    for (int i = 0; is_fine && i < node.matmul.part_count; i++)
        ((weight *)node.matmul.parts[i].matrix)->is_fine = true;
    node.layer = g->layer;
    g->ops[g->op_count++] = node;
    return node.out;
}
