/* The cache, and attention over it. */
#include "gpu/lower.h"

static float epsilon_of(norm_spec norm) { return norm.kind == NORM_NONE ? -1 : norm.epsilon; }

static gpu_address gain_of(norm_spec norm) {
    return norm.kind == NORM_NONE ? 0 : gpu_weight_address(norm.gain);
}

rope_store_arguments describe_rope_store(const gpu_lowering *lowering, const op *node) {
    const rope_store_op *store = &node->rope_store;
    const cache_binding *cache = &lowering->work->caches[store->cache];
    const uint team = team_for(MAX_OF(cache->key_width, cache->value_width), ROPE_HELD);
    return (rope_store_arguments){
        .step = lowering->step,
        .tokens = step_part(lowering, lowering->work->step->tokens_at),
        .q = gpu_operand(lowering, store->q),
        .k = gpu_operand(lowering, store->k),
        .v = gpu_operand(lowering, store->v),
        .q_prefix = gpu_operand(lowering, store->q_prefix),
        .k_prefix = gpu_operand(lowering, store->k_prefix),
        .q_gain = gain_of(store->q_norm),
        .k_gain = gain_of(store->k_norm),
        .v_gain = gain_of(store->v_norm),
        .frequencies = store->rope.width ? gpu_weight_address(store->rope.frequencies) : 0,
        .result = gpu_operand(lowering, node->out),
        .cache = store->k.value ? gpu_address_of(cache->buffer) : 0,
        .q_stride = gpu_stride(lowering, store->q),
        .k_stride = gpu_stride(lowering, store->k),
        .v_stride = gpu_stride(lowering, store->v),
        .q_prefix_stride = gpu_stride(lowering, store->q_prefix),
        .k_prefix_stride = gpu_stride(lowering, store->k_prefix),
        .q_head_stride = head_stride_of(store->q, store->head_width),
        .k_head_stride = head_stride_of(store->k, store->head_width),
        .v_head_stride = head_stride_of(store->v, cache->value_width),
        .q_prefix_head_stride = head_stride_of(store->q_prefix, store->prefix_width),
        .k_prefix_head_stride = head_stride_of(store->k_prefix, store->prefix_width),
        .heads = store->heads,
        .kv_heads = store->kv_heads,
        .team = MAX_OF(team, 32), /* a block of the cache lies in one team */
        .prefix_width = store->prefix_width,
        .key_width = cache->key_width,
        .value_width = cache->value_width,
        .rope_width = store->rope.width,
        .halves = store->rope.halves,
        .pool = cache->pool,
        .key_type = cache->key_type,
        .value_type = cache->value_type,
        .key_bytes = ingot_type_bytes(cache->key_type, cache->key_width),
        .value_bytes = ingot_type_bytes(cache->value_type, cache->value_width),
        .head_bytes = head_bytes_of(cache),
        .q_epsilon = epsilon_of(store->q_norm),
        .k_epsilon = epsilon_of(store->k_norm),
        .v_epsilon = epsilon_of(store->v_norm),
        .magnitude = store->rope.magnitude};
}

bool gpu_attention_can_store(const gpu_lowering *lowering, const op *maker) {
    const program *work = lowering->work;
    const op *next = maker + 1;
    if (maker->kind != OP_ROPE_STORE || next == work->ops + work->op_count ||
        next->kind != OP_ATTEND)
        return false;
    const rope_store_op *store = &maker->rope_store;
    return store->k.value && store->v.value && !store->prefix_width &&
           next->attend.cache == store->cache && next->attend.heads == store->heads &&
           is_same_operand(next->attend.q, maker->out) && gpu_is_read_once(work, maker);
}

void lower_rope_store(gpu_lowering *lowering) {
    enum { GROUPS_A_PROCESSOR = 6, LONGEST_RUN = 8 };
    rope_store_arguments a = describe_rope_store(lowering, lowering->node);
    const bool has_values = !lowering->work->caches[lowering->node->rope_store.cache].value_in_key;
    const uint stored = a.k ? 1 + has_values : 0;
    const uint token_runs = DIVIDE_UP(lowering->work->max_tokens, GROUP_THREADS / a.team);
    /* Heads share their rotations, but a run is serial, so it grows only once the device is full.
     */
    const uint run = team_for(token_runs * (a.heads + stored * a.kv_heads),
                              GROUPS_A_PROCESSOR * lowering->device->processors);
    a.run = MIN_OF(run, LONGEST_RUN);
    EMIT(lowering, rope_store, a, token_runs,
         DIVIDE_UP(a.heads, a.run) + stored * DIVIDE_UP(a.kv_heads, a.run), 1);
}

/* As many as shared memory and the threads have room for. */
static uint queries_in_tile(const attend_arguments *a) {
    uint queries = ATTEND_QUERIES;
    while (queries * ROUND_UP(a->key_width, ATTEND_CHUNK) > ATTEND_QUERY_FLOATS ||
           queries / 4 * a->value_team > GROUP_THREADS) {
        queries /= 2;
    }
    return queries;
}

/* Few tiles would leave most of the device idle, so their pages are dealt out to more groups. */
static uint splits_for(const gpu_lowering *lowering, const attend_arguments *a, uint head_runs) {
    enum { GROUPS_A_PROCESSOR = 4, MOST_SPLITS = 64 };
    const program *work = lowering->work;
    const uint tiles = DIVIDE_UP(work->max_tokens, a->tile_tokens) * head_runs;
    const uint pages = DIVIDE_UP(MIN_OF(a->window, (uint)work->context), PAGE_TOKENS);
    const uint wanted = GROUPS_A_PROCESSOR * lowering->device->processors / tiles;
    return MAX_OF(MIN_OF(MIN_OF(wanted, pages), MOST_SPLITS), 1);
}

attend_arguments describe_attend(const gpu_lowering *lowering) {
    const program *work = lowering->work;
    const attend_op *attend = &lowering->node->attend;
    const cache_binding *cache = &work->caches[attend->cache];
    attend_arguments a = {.step = lowering->step,
                          .tokens = step_part(lowering, work->step->tokens_at),
                          .spans = step_part(lowering, work->step->spans_at),
                          .q = gpu_operand(lowering, attend->q),
                          .cache = gpu_address_of(cache->buffer),
                          .sinks = gpu_weight_address(attend->sinks),
                          .slopes = gpu_weight_address(attend->slopes),
                          .gate = gpu_operand(lowering, attend->gate),
                          .result = gpu_operand(lowering, lowering->node->out),
                          .q_stride = gpu_stride(lowering, attend->q),
                          .gate_stride = gpu_stride(lowering, attend->gate),
                          .gate_head_stride = head_stride_of(attend->gate, cache->value_width),
                          .max_spans = work->max_spans,
                          .heads = attend->heads,
                          .kv_heads = cache->kv_heads,
                          .key_width = cache->key_width,
                          .value_width = cache->value_width,
                          .value_team = team_for(cache->value_width, ATTEND_CHUNK),
                          .window = attend->window ? attend->window : INT32_MAX,
                          .pool = cache->pool,
                          .key_type = cache->key_type,
                          .value_type = cache->value_type,
                          .key_bytes = ingot_type_bytes(cache->key_type, cache->key_width),
                          .head_bytes = head_bytes_of(cache),
                          .scale = attend->scale,
                          .softcap = attend->softcap};
    a.value_bytes =
        cache->value_in_key ? a.key_bytes : ingot_type_bytes(cache->value_type, cache->value_width);
    a.values_at = cache->value_in_key ? 0 : PAGE_TOKENS * a.key_bytes;
    return a;
}

void lower_attend(gpu_lowering *lowering) {
    const program *work = lowering->work;
    attend_arguments a = describe_attend(lowering);
    const uint sharing = a.heads / a.kv_heads, queries = queries_in_tile(&a);
    a.tile_heads = MIN_OF(sharing, queries);
    a.tile_tokens = queries / a.tile_heads;
    const uint head_runs = a.kv_heads * DIVIDE_UP(sharing, a.tile_heads);
    a.splits = splits_for(lowering, &a, head_runs);
    if (a.splits > 1) {
        const size_t partials = (size_t)work->max_tokens * a.heads * a.splits;
        a.partials = gpu_take_scratch(lowering, sizeof(float) * partials * a.value_width);
        a.totals = gpu_take_scratch(lowering, sizeof(float) * partials * 2);
    }
    EMIT(lowering, attend_tiles, a, span_tiles(work, a.tile_tokens), head_runs, a.splits);
    if (a.splits > 1) EMIT(lowering, attend_merge, a, work->max_tokens, a.heads, 1);
}
