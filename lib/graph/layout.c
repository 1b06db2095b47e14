#include "graph/layout.h"

#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"

static size_t value_bytes(const graph *g, const ingot_capacity *capacity, int value) {
    const value_shape *shape = &g->values[value];
    return sizeof(float) * shape->width * (shape->per_output ? capacity->outputs : capacity->batch);
}

static void find_last_uses(const graph *g, int *last_use) {
    for (size_t i = 0; i < g->op_count; i++) {
        const op *node = &g->ops[i];
        const operand *inputs[OP_MAX_INPUTS];
        for (int n = op_inputs(node, inputs); n--;) last_use[inputs[n]->value] = (int)i;
        last_use[node->out.value] = (int)i;
        if (node->kind == OP_EXPERTS) last_use[node->experts.hidden.value] = (int)i;
        if (node->kind == OP_PICK) {
            last_use[node->pick.logits.value] = last_use[node->out.value] = INT_MAX;
        }
    }
    for (const op *node = g->ops; node + 1 < g->ops + g->op_count; node++) {
        if (node->kind != OP_ROPE_STORE && node->kind != OP_ROUTE) continue;
        const operand *inputs[OP_MAX_INPUTS];
        for (int n = op_inputs(node, inputs); n--;) {
            last_use[inputs[n]->value] =
                MAX_OF(last_use[inputs[n]->value], (int)(node + 1 - g->ops));
        }
    }
}

/* Takes the smallest free slot that is large enough, which keeps the touched memory small. */
static void assign_slot(value_layout *layout, int *busy_until, int now, int value, size_t bytes) {
    int best = layout->slot_count;
    for (int slot = 0; slot < layout->slot_count; slot++) {
        if (busy_until[slot] >= now || layout->slot_bytes[slot] < bytes) continue;
        if (best == layout->slot_count || layout->slot_bytes[slot] < layout->slot_bytes[best]) {
            best = slot;
        }
    }
    if (best == layout->slot_count) layout->slot_bytes[layout->slot_count++] = bytes;
    layout->slot_of_value[value] = best;
    busy_until[best] = layout->last_use[value];
}

bool layout_values(const graph *g, const ingot_capacity *capacity, value_layout *layout,
                   ingot_error *error) {
    *layout = (value_layout){memory_new(g->value_count, sizeof(int), error),
                             memory_new(g->value_count, sizeof(int), error),
                             memory_new(g->value_count, sizeof(size_t), error), 0};
    int *busy_until = memory_new(g->value_count, sizeof(int), error);
    const bool ok = layout->slot_of_value && layout->last_use && layout->slot_bytes && busy_until;
    if (ok) find_last_uses(g, layout->last_use);
    for (size_t i = 0; ok && i < g->op_count; i++) {
        const op *node = &g->ops[i];
        const int results[] = {node->out.value,
                               node->kind == OP_EXPERTS ? node->experts.hidden.value : 0};
        for (int r = 0; r < 2 && results[r]; r++) {
            assign_slot(layout, busy_until, (int)i, results[r],
                        value_bytes(g, capacity, results[r]));
        }
    }
    free(busy_until);
    if (!ok) layout_free(layout);
    return ok;
}

void layout_free(value_layout *layout) {
    free(layout->slot_of_value);
    free(layout->last_use);
    free(layout->slot_bytes);
    *layout = (value_layout){0};
}

uint64_t layout_activation_bytes(const graph *g, const ingot_capacity *capacity) {
    ingot_error error;
    value_layout layout;
    uint64_t bytes = 0;
    if (layout_values(g, capacity, &layout, &error)) {
        for (int slot = 0; slot < layout.slot_count; slot++) bytes += layout.slot_bytes[slot];
        layout_free(&layout);
    } else {
        for (size_t v = 1; v < g->value_count; v++) bytes += value_bytes(g, capacity, (int)v);
    }
    return bytes;
}

int layout_window(const graph *g) {
    int window = 0;
    for (size_t i = 0; i < g->cache_count; i++) window = MAX_OF(window, g->caches[i].window);
    return window;
}

int layout_sequence_pages(const graph *g, const ingot_capacity *capacity, page_pool pool) {
    const int all = DIVIDE_UP(capacity->context, PAGE_TOKENS);
    if (pool == POOL_FULL) return all;
    const int window = layout_window(g);
    /* A step's first token sees a whole window, and the range may start inside a page. */
    return window ? MIN_OF(all, DIVIDE_UP(window + capacity->batch, PAGE_TOKENS) + 1) : 0;
}

cache_binding layout_cache(const cache_shape *shape, const ingot_capacity *capacity) {
    const ingot_type value_type = shape->value_in_key ? capacity->key_type : capacity->value_type;
    size_t head_bytes = ingot_type_bytes(capacity->key_type, shape->key_width);
    if (!shape->value_in_key) head_bytes += ingot_type_bytes(value_type, shape->value_width);
    return (cache_binding){.pool = shape->window ? POOL_WINDOW : POOL_FULL,
                           .kv_heads = shape->kv_heads,
                           .key_width = shape->key_width,
                           .value_width = shape->value_width,
                           .value_in_key = shape->value_in_key,
                           .key_type = capacity->key_type,
                           .value_type = value_type,
                           .page_bytes = head_bytes * shape->kv_heads * PAGE_TOKENS};
}

static bool check_cache_type(ingot_type type, int width, ingot_error *error) {
    if (type != INGOT_F32 && type != INGOT_F16 && type != INGOT_Q8_0 && type != INGOT_Q4_0) {
        return FAIL(error, "a cache is f32, f16, q8_0 or q4_0");
    }
    const ingot_type_info *info = ingot_type_describe(type);
    return width % info->block_weights == 0 ||
           FAIL(error, "a %s cache needs heads of a multiple of %d, and these are %d wide; use f16",
                info->name, info->block_weights, width);
}

bool layout_check_cache_types(const graph *g, const ingot_capacity *capacity, ingot_error *error) {
    for (size_t i = 0; i < g->cache_count; i++) {
        const cache_shape *shape = &g->caches[i];
        const ingot_type value_type =
            shape->value_in_key ? capacity->key_type : capacity->value_type;
        if (!check_cache_type(capacity->key_type, shape->key_width, error) ||
            !check_cache_type(value_type, shape->value_width, error)) {
            return false;
        }
    }
    return true;
}

uint64_t layout_op_memory(const graph *g, const ingot_capacity *capacity, const op *node) {
    uint64_t bytes = 0;
    if (op_state(node) >= 0) bytes = g->states[op_state(node)].floats * sizeof(float);
    if (node->kind == OP_ROPE_STORE && node->rope_store.k.value) {
        const cache_binding cache = layout_cache(&g->caches[op_cache(node)], capacity);
        bytes = cache.page_bytes * layout_sequence_pages(g, capacity, cache.pool);
    }
    return bytes * capacity->sequences;
}
