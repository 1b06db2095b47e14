/* ROPE_STORE. An item is one head for a run of tokens, so that threads rarely share a cache line.
 */
#include <string.h>

#include "base/half.h"
#include "cpu/cache.h"
#include "quant/simple.h"

enum { ITEM_TOKENS = 32 };

typedef struct {
    const cpu_worker *worker;
    const op *node;
    const cache_binding *cache;
    cache_layout layout;
    const float *angles; /* for each token, rope.width cosines and as many sines */
} store_work;

static bool same_rotation(const rope_spec *a, const rope_spec *b) {
    return a->width == b->width && a->halves == b->halves && a->magnitude == b->magnitude &&
           memcmp(a->frequencies->data, b->frequencies->data, a->width / 2 * sizeof(float)) == 0;
}

static void fill_angles(const rope_spec *rope, int position, float *cosines) {
    float *sines = cosines + rope->width;
    for (int i = 0; i < rope->width / 2; i++) {
        const float angle = (float)position * ref_floats(rope->frequencies)[i];
        const float cosine = cosf(angle) * rope->magnitude, sine = sinf(angle) * rope->magnitude;
        const int at = rope->halves ? i : 2 * i,
                  other = rope->halves ? i + rope->width / 2 : at + 1;
        cosines[at] = cosines[other] = cosine;
        sines[at] = -sine;
        sines[other] = sine;
    }
}

/* Layers share their angles, so a step works them out once. */
static const float *find_angles(cpu_worker *worker, const rope_spec *rope) {
    int slot = 0;
    for (; slot < ANGLE_TABLES && worker->angles_of[slot]; slot++)
        if (same_rotation(rope, worker->angles_of[slot])) return worker->angles[slot];
    slot = MIN_OF(slot, ANGLE_TABLES - 1);
    worker->angles_of[slot] = rope;
    for (int row; cpu_next_item(worker, worker->ref.rows, &row);) {
        fill_angles(rope, step_tokens(worker->ref.work->step)[row].position,
                    worker->angles[slot] + 2 * (size_t)row * rope->width);
    }
    cpu_end_stage(worker);
    return worker->angles[slot];
}

static void prepare_head(const store_work *work, bool is_key, int row, int head, float *out) {
    const rope_store_op *store = &work->node->rope_store;
    const ref_context *ref = &work->worker->ref;
    const cpu_kernels *kernels = work->worker->kernels;
    const int prefix = store->prefix_width, turned = store->rope.width;
    if (prefix) {
        const operand source = is_key ? store->k_prefix : store->q_prefix;
        memcpy(out, ref_head(ref, source, row, head, prefix), prefix * sizeof(float));
    }
    kernels->normalise(is_key ? &store->k_norm : &store->q_norm,
                       ref_head(ref, is_key ? store->k : store->q, row, head, store->head_width),
                       out + prefix, store->head_width);
    if (!turned) return;
    const float *cosines = work->angles + 2 * (size_t)row * turned;
    kernels->rotate(out + prefix, cosines, cosines + turned, turned, store->rope.halves);
}

static void encode(const cpu_kernels *kernels, ingot_type type, const float *values, uint8_t *out,
                   int count) {
    type == INGOT_F16 ? kernels->to_halves(values, out, count)
                      : quant_round_simply(type, values, out, count);
}

static void store_key(const store_work *work, const float *key, uint8_t *keys, int token) {
    const int width = work->cache->key_width;
    if (!work->layout.keys_by_column) {
        encode(work->worker->kernels, work->cache->key_type, key,
               keys + token * work->layout.key_row_bytes, width);
    } else if (work->cache->key_type == INGOT_F32) {
        for (int i = 0; i < width; i++) ((float *)keys)[i * PAGE_TOKENS + token] = key[i];
    } else {
        uint16_t halves[OP_MAX_HEAD_WIDTH];
        work->worker->kernels->to_halves(key, (uint8_t *)halves, width);
        for (int i = 0; i < width; i++) ((uint16_t *)keys)[i * PAGE_TOKENS + token] = halves[i];
    }
}

/* Returns the value's scale. */
static float store_short_value(const store_work *work, const float *value, uint8_t *values,
                               int token) {
    const int width = work->cache->value_width;
    int16_t rounded[OP_MAX_HEAD_WIDTH],
        *out = (int16_t *)values + token / 2 * 2 * width + token % 2;
    const float scale = work->worker->kernels->shorts->round(value, width, VALUE_PEAK, rounded);
    for (int i = 0; i < width; i++) out[2 * i] = rounded[i];
    return scale;
}

static void store_short_key(const store_work *work, const float *key, float value_scale,
                            uint8_t *keys, int token) {
    const int width = work->cache->key_width;
    int16_t rounded[OP_MAX_HEAD_WIDTH];
    const float scale = work->worker->kernels->shorts->round(key, width, SHORT_PEAK, rounded);
    const uint32_t marks[2] = {float_to_bits(scale) >> 16, float_to_bits(value_scale) >> 16};
    for (int i = 0; i < 2 * MARKED_PAIRS; i++) {
        const int is_wrong = (int)((uint32_t)rounded[i] ^ marks[i % 2] >> i / 2) & 1;
        const int towards = 2 * (key[i] > (float)rounded[i] * scale) - 1;
        rounded[i] = (int16_t)(rounded[i] + is_wrong * towards);
    }
    for (int pair = 0; pair < width / 2; pair++)
        memcpy(keys + 4 * (pair * PAGE_TOKENS + token), rounded + 2 * pair, 4);
}

static void store_head(const store_work *work, int row, int head) {
    const rope_store_op *store = &work->node->rope_store;
    const cache_binding *cache = work->cache;
    const cpu_worker *worker = work->worker;
    const int cell = step_tokens(worker->ref.work->step)[row].cells[cache->pool];
    uint8_t *values = cache_head(&work->layout, cell / PAGE_TOKENS, head);
    uint8_t *keys = values + work->layout.keys_at;
    const int token = cell % PAGE_TOKENS;
    float key[OP_MAX_HEAD_WIDTH], value[OP_MAX_HEAD_WIDTH];
    prepare_head(work, true, row, head, key);
    if (!work->layout.is_short) store_key(work, key, keys, token);
    if (cache->value_in_key) return;
    worker->kernels->normalise(&store->v_norm,
                               ref_head(&worker->ref, store->v, row, head, cache->value_width),
                               value, cache->value_width);
    if (work->layout.is_short) {
        store_short_key(work, key, store_short_value(work, value, values, token), keys, token);
        return;
    }
    encode(worker->kernels, cache->value_type, value, values + token * work->layout.value_row_bytes,
           cache->value_width);
}

static void fetch_head(const store_work *work, int row, int kv_head, int group) {
    const rope_store_op *store = &work->node->rope_store;
    const ref_context *ref = &work->worker->ref;
    const int width = store->head_width, key_width = work->cache->key_width;
    const int value_width = work->cache->value_width;
    for (int head = kv_head * group; head < (kv_head + 1) * group; head++) {
        cpu_fetch(ref_head(ref, store->q, row, head, width), width);
        cpu_fetch(ref_head(ref, work->node->out, row, head, key_width), key_width);
    }
    if (store->k.value) cpu_fetch(ref_head(ref, store->k, row, kv_head, width), width);
    if (store->v.value) cpu_fetch(ref_head(ref, store->v, row, kv_head, value_width), value_width);
}

void cpu_rope_store(cpu_worker *worker, const op *node) {
    if (worker->is_sizing) return;
    const rope_store_op *store = &node->rope_store;
    const cache_binding *cache = &worker->ref.work->caches[store->cache];
    const store_work work = {worker, node, cache, cache_layout_of(worker->kernels, cache),
                             store->rope.width ? find_angles(worker, &store->rope) : NULL};
    const int rows = worker->ref.rows, group = store->heads / cache->kv_heads;
    for (int item; cpu_next_item(worker, DIVIDE_UP(rows, ITEM_TOKENS) * cache->kv_heads, &item);) {
        const int first = item / cache->kv_heads * ITEM_TOKENS, kv_head = item % cache->kv_heads;
        for (int row = first; row < MIN_OF(rows, first + ITEM_TOKENS); row++) {
            if (row + 1 < rows) fetch_head(&work, row + 1, kv_head, group);
            for (int head = kv_head * group; head < (kv_head + 1) * group; head++)
                prepare_head(&work, false, row, head,
                             ref_head(&worker->ref, node->out, row, head, cache->key_width));
            if (store->k.value) store_head(&work, row, kv_head);
        }
    }
}
