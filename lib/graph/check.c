/* The shape rules of each op. Shapes come from files, and kernels check nothing. */
#include "graph/graph.h"

enum { MAX_CONV_TAPS = 16, MAX_STATE_WIDTH = 256, MAX_PICKS = 64 };

static bool within(int64_t value, int64_t low, int64_t high) {
    return value >= low && value <= high;
}

static bool has_width(operand columns, int64_t width) {
    return columns.value && !columns.head_stride && columns.width == width;
}

static bool may_have_width(operand columns, int64_t width) {
    return !columns.value || has_width(columns, width);
}

static bool has_heads(operand columns, int heads, int head_width) {
    const int64_t stride = columns.head_stride ? columns.head_stride : head_width;
    return columns.value && heads > 0 && head_width > 0 && stride >= head_width &&
           (heads - 1) * stride + head_width <= columns.width;
}

static bool may_hold(const weight *vector, int64_t floats) {
    return !vector ||
           (vector->role == WEIGHT_VECTOR && (int64_t)vector->columns * vector->rows == floats);
}

static bool holds(const weight *vector, int64_t floats) {
    return vector && may_hold(vector, floats);
}

static bool norm_fits(norm_spec norm, int width) {
    return may_hold(norm.gain, width) && may_hold(norm.bias, width);
}

static int64_t check_embed(const embed_op *embed) {
    const int width = embed->table->columns;
    return !embed->positions || embed->positions->columns == width ? width : 0;
}

static int64_t check_norm(const norm_op *norm) {
    const int width = norm->input.width;
    const bool fits = norm->group > 0 && width % norm->group == 0 &&
                      norm_fits(norm->norm, norm->group) && may_have_width(norm->gate, width) &&
                      may_have_width(norm->residual, width);
    return fits ? width : 0;
}

static int64_t check_matmul(const matmul_op *product) {
    const weight *first = product->parts[0].matrix;
    if (product->act == ACT_CLAMPED_SWIGLU) return 0;
    if (first->count > 1) {
        const bool fits = has_heads(product->input, first->count, first->columns);
        return fits ? (int64_t)first->count * first->rows : 0;
    }
    int64_t width = 0;
    for (int i = 0; i < product->part_count; i++) {
        const weight *matrix = product->parts[i].matrix;
        if (matrix->count != 1 || matrix->columns != product->input.width) return 0;
        if (!may_hold(product->parts[i].bias, matrix->rows)) return 0;
        width += matrix->rows;
    }
    if (product->gated) {
        if (product->part_count != 2 || width != 2 * (int64_t)first->rows) return 0;
        width /= 2;
    }
    const bool fits =
        norm_fits(product->norm, product->input.width) && may_have_width(product->residual, width);
    return fits ? width : 0;
}

static int64_t check_map(const map_op *map) {
    const int width =
        map->input.width == 1 && map->factor.value ? map->factor.width : map->input.width;
    return may_have_width(map->factor, width) && may_have_width(map->addend, width) ? width : 0;
}

static bool cache_fits(const cache_shape *cache, int heads) {
    return cache->kv_heads > 0 && heads > 0 && heads % cache->kv_heads == 0 &&
           within(cache->key_width, 1, OP_MAX_HEAD_WIDTH) &&
           within(cache->value_width, 1,
                  cache->value_in_key ? cache->key_width : OP_MAX_HEAD_WIDTH);
}

static int64_t check_rope_store(const rope_store_op *store, const cache_shape *cache) {
    const int prefix = store->prefix_width, width = store->head_width;
    const rope_spec *rope = &store->rope;
    bool fits = cache_fits(cache, store->heads) && store->kv_heads == cache->kv_heads &&
                prefix + width == cache->key_width && has_heads(store->q, store->heads, width) &&
                (!prefix || has_heads(store->q_prefix, store->heads, prefix)) &&
                norm_fits(store->q_norm, width) && norm_fits(store->k_norm, width) &&
                norm_fits(store->v_norm, cache->value_width) && within(rope->width, 0, width) &&
                rope->width % 2 == 0 && (!rope->width || holds(rope->frequencies, rope->width / 2));
    if (store->k.value) {
        fits = fits && has_heads(store->k, store->kv_heads, width) &&
               (!prefix || has_heads(store->k_prefix, store->kv_heads, prefix)) &&
               (cache->value_in_key || has_heads(store->v, store->kv_heads, cache->value_width));
    }
    return fits ? (int64_t)store->heads * cache->key_width : 0;
}

static int64_t check_attend(const attend_op *attend, const cache_shape *cache) {
    const bool fits =
        cache_fits(cache, attend->heads) &&
        has_width(attend->q, (int64_t)attend->heads * cache->key_width) &&
        (!cache->window || within(attend->window, 1, cache->window)) &&
        may_hold(attend->sinks, attend->heads) && may_hold(attend->slopes, attend->heads) &&
        (!attend->gate.value || has_heads(attend->gate, attend->heads, cache->value_width));
    return fits ? (int64_t)attend->heads * cache->value_width : 0;
}

static int64_t check_route(const route_op *route) {
    const int experts = route->logits.width;
    int eligible = experts;
    if (route->groups) {
        if (experts % route->groups || !within(route->groups_used, 1, route->groups)) return 0;
        if (!within(route->group_top, 1, experts / route->groups)) return 0;
        eligible = experts / route->groups * route->groups_used;
    }
    const bool fits = experts <= OP_MAX_EXPERTS && within(route->used, 1, OP_MAX_USED) &&
                      route->used <= eligible && may_hold(route->bias, experts);
    return fits ? 2 * route->used : 0;
}

static bool expert_part_fits(expert_part part, int columns, int rows, int experts) {
    return part.matrices->columns == columns && part.matrices->rows == rows &&
           part.matrices->count == experts && may_hold(part.biases, (int64_t)rows * experts) &&
           may_hold(part.scales, experts);
}

static int64_t check_experts(const experts_op *experts) {
    const int width = experts->input.width;
    const int hidden = experts->gate.matrices->rows, count = experts->gate.matrices->count;
    const bool fits = has_width(experts->routing, 2 * (int64_t)experts->used) &&
                      (int64_t)hidden * experts->used <= GRAPH_MAX_WIDTH &&
                      expert_part_fits(experts->gate, width, hidden, count) &&
                      expert_part_fits(experts->up, width, hidden, count) &&
                      expert_part_fits(experts->down, hidden, width, count) &&
                      may_have_width(experts->residual, width);
    return fits ? width : 0;
}

static int64_t check_conv(const conv_op *conv) {
    const int width = conv->input.width;
    const bool fits = conv->taps->rows == width && within(conv->taps->columns, 2, MAX_CONV_TAPS) &&
                      may_hold(conv->bias, width);
    return fits ? width : 0;
}

static int64_t check_delta(const delta_op *delta) {
    const int64_t keys = (int64_t)delta->key_heads * delta->key_width;
    const int64_t width = (int64_t)delta->heads * delta->value_width;
    const bool fits = within(delta->key_width, 1, MAX_STATE_WIDTH) &&
                      within(delta->value_width, 1, MAX_STATE_WIDTH) && has_width(delta->q, keys) &&
                      has_width(delta->k, keys) && has_width(delta->v, width) &&
                      has_width(delta->alpha, delta->heads) &&
                      has_width(delta->beta, delta->heads) && holds(delta->rate, delta->heads) &&
                      holds(delta->alpha_bias, delta->heads);
    return fits ? width : 0;
}

static int64_t check_scan(const scan_op *scan) {
    const int width = scan->input.width, states = scan->b.width;
    const bool fits = within(states, 1, MAX_STATE_WIDTH) && has_width(scan->c, states) &&
                      has_width(scan->step, width) && has_width(scan->gate, width) &&
                      holds(scan->rate, (int64_t)width * states) && holds(scan->skip, width);
    return fits ? width : 0;
}

static bool inputs_exist(const graph *g, const op *node) {
    const operand *inputs[OP_MAX_INPUTS];
    const int count = op_inputs(node, inputs);
    for (int i = 0; i < count; i++) {
        const value_shape *value = &g->values[inputs[i]->value];
        if (!within(inputs[i]->offset, 0, value->width)) return false;
        if (!within(inputs[i]->width, 1, value->width - inputs[i]->offset)) return false;
        if (value->per_output != g->values[inputs[0]->value].per_output) return false;
    }
    return count > 0 || node->kind == OP_EMBED;
}

int64_t graph_check(const graph *g, const op *node) {
    if (!inputs_exist(g, node)) return 0;
    switch (node->kind) {
    case OP_EMBED: return check_embed(&node->embed);
    case OP_SELECT: return node->select.input.width;
    case OP_NORM: return check_norm(&node->norm);
    case OP_MATMUL: return check_matmul(&node->matmul);
    case OP_MAP: return check_map(&node->map);
    case OP_ROPE_STORE: return check_rope_store(&node->rope_store, &g->caches[op_cache(node)]);
    case OP_ATTEND: return check_attend(&node->attend, &g->caches[op_cache(node)]);
    case OP_ROUTE: return check_route(&node->route);
    case OP_EXPERTS: return check_experts(&node->experts);
    case OP_CONV: return check_conv(&node->conv);
    case OP_DELTA: return check_delta(&node->delta);
    case OP_SCAN: return check_scan(&node->scan);
    case OP_PICK: {
        const int count = node->pick.count;
        return count <= node->pick.logits.width && count <= MAX_PICKS ? PICK_PAIRS + 2 * count : 0;
    }
    default: return 0;
    }
}
