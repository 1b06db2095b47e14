/* The cache and attention over it. A page holds, for each token and head, its key and its value. */
#include <string.h>

#include "quant/simple.h"
#include "ref/ref.h"

static uint8_t *cached_key(const cache_binding *cache, int cell, int head) {
    const size_t head_bytes = cache->page_bytes / PAGE_TOKENS / cache->kv_heads;
    return (uint8_t *)cache->buffer->host + ((size_t)cell * cache->kv_heads + head) * head_bytes;
}

static uint8_t *cached_value(const cache_binding *cache, int cell, int head) {
    const size_t key_bytes = ingot_type_bytes(cache->key_type, cache->key_width);
    return cached_key(cache, cell, head) + (cache->value_in_key ? 0 : key_bytes);
}

static void rotate(const rope_spec *rope, int position, float *head) {
    const int pairs = rope->width / 2;
    for (int i = 0; i < pairs; i++) {
        const float angle = (float)position * ref_floats(rope->frequencies)[i];
        const float cosine = cosf(angle) * rope->magnitude, sine = sinf(angle) * rope->magnitude;
        float *x = head + (rope->halves ? i : 2 * i), *y = x + (rope->halves ? pairs : 1);
        const float turned = *x * cosine - *y * sine;
        *y = *x * sine + *y * cosine;
        *x = turned;
    }
}

static void prepare_head(const ref_context *context, const rope_store_op *store, bool is_key,
                         int row, int head, float *out) {
    const int prefix = store->prefix_width, width = store->head_width;
    if (prefix) {
        const operand source = is_key ? store->k_prefix : store->q_prefix;
        memcpy(out, ref_head(context, source, row, head, prefix), sizeof(float) * prefix);
    }
    ref_normalise(is_key ? store->k_norm : store->q_norm,
                  ref_head(context, is_key ? store->k : store->q, row, head, width), out + prefix,
                  width);
    rotate(&store->rope, step_tokens(context->work->step)[row].position, out + prefix);
}

void ref_rope_store(const ref_context *context, const op *node) {
    const rope_store_op *store = &node->rope_store;
    const cache_binding *cache = &context->work->caches[store->cache];
    float *floats = context->scratch[0];
    for (int row = 0; row < context->rows; row++) {
        const int cell = step_tokens(context->work->step)[row].cells[cache->pool];
        for (int head = 0; head < store->heads; head++) {
            prepare_head(context, store, false, row, head,
                         ref_head(context, node->out, row, head, cache->key_width));
        }
        for (int head = 0; store->k.value && head < store->kv_heads; head++) {
            prepare_head(context, store, true, row, head, floats);
            quant_round_simply(cache->key_type, floats, cached_key(cache, cell, head),
                               cache->key_width);
            if (cache->value_in_key) continue;
            ref_normalise(store->v_norm, ref_head(context, store->v, row, head, cache->value_width),
                          floats, cache->value_width);
            quant_round_simply(cache->value_type, floats, cached_value(cache, cell, head),
                               cache->value_width);
        }
    }
}

static void attend_head(const ref_context *context, const op *node, int row, int head) {
    const attend_op *attend = &node->attend;
    const step_header *step = context->work->step;
    const cache_binding *cache = &context->work->caches[attend->cache];
    const step_token *token = &step_tokens(step)[row];
    const int32_t *pages = step_words(step, step_spans(step)[token->span].pages_at[cache->pool]);
    const int kv_head = head / (attend->heads / cache->kv_heads), width = cache->value_width;
    const float *q = ref_head(context, attend->q, row, head, cache->key_width);
    float *out = ref_head(context, node->out, row, head, width), *floats = context->scratch[0];

    /* `total` and `out` are sums weighted by exp(score - top). */
    float top = attend->sinks ? ref_floats(attend->sinks)[head] : -INFINITY;
    float total = attend->sinks ? 1 : 0;
    memset(out, 0, sizeof(float) * width);
    const bool is_cut = attend->window && token->position >= attend->window;
    for (int t = is_cut ? token->position - attend->window + 1 : 0; t <= token->position; t++) {
        const int cell = pages[t / PAGE_TOKENS] * PAGE_TOKENS + t % PAGE_TOKENS;
        ingot_dequantize(cache->key_type, cached_key(cache, cell, kv_head), floats,
                         cache->key_width);
        float score =
            ref_softcap(ref_dot(q, floats, cache->key_width) * attend->scale, attend->softcap);
        if (attend->slopes)
            score -= ref_floats(attend->slopes)[head] * (float)(token->position - t);
        const float shrink = score > top ? expf(top - score) : 1;
        top = fmaxf(top, score);
        const float share = expf(score - top);
        total = total * shrink + share;
        ingot_dequantize(cache->value_type, cached_value(cache, cell, kv_head), floats, width);
        for (int i = 0; i < width; i++) out[i] = out[i] * shrink + share * floats[i];
    }
    for (int i = 0; i < width; i++) out[i] /= total;
    if (!attend->gate.value) return;
    const float *gate = ref_head(context, attend->gate, row, head, width);
    for (int i = 0; i < width; i++) out[i] *= ref_sigmoid(gate[i]);
}

void ref_attend(const ref_context *context, const op *node) {
    for (int row = 0; row < context->rows; row++) {
        for (int head = 0; head < node->attend.heads; head++) attend_head(context, node, row, head);
    }
}
