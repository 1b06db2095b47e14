/* The layout of a cache page. Each head has its values, a row for each token, and then its keys.
 *
 * Keys of floats are stored [column][token], which makes them a panel with a token in each lane.
 * Keys that are quantized, or that hold the values too, have a row for each token.
 *
 * Where the kernels have `shorts`, the 16 bits of an F16 cache hold integers instead, with a scale
 * for each key and each value. Keys are [pair of columns][token] and values [pair of
 * tokens][column]. The scales take no room: they are the lowest bits of the key's first
 * MARKED_PAIRS pairs. */
#ifndef INGOT_CPU_CACHE_H
#define INGOT_CPU_CACHE_H

#include "cpu/cpu.h"

typedef struct {
    uint8_t *base;
    size_t page_bytes, head_bytes;
    size_t keys_at, key_row_bytes, value_row_bytes;
    bool keys_by_column, is_short;
} cache_layout;

static inline bool cache_type_is_float(ingot_type type) {
    return type == INGOT_F32 || type == INGOT_F16;
}

static inline cache_layout cache_layout_of(const cpu_kernels *kernels, const cache_binding *cache) {
    const size_t key_row = ingot_type_bytes(cache->key_type, cache->key_width);
    const size_t value_row =
        cache->value_in_key ? key_row : ingot_type_bytes(cache->value_type, cache->value_width);
    return (cache_layout){
        .base = cache->buffer->host,
        .page_bytes = cache->page_bytes,
        .head_bytes = cache->page_bytes / cache->kv_heads,
        .keys_at = cache->value_in_key ? 0 : value_row * PAGE_TOKENS,
        .key_row_bytes = key_row,
        .value_row_bytes = value_row,
        .keys_by_column = cache_type_is_float(cache->key_type) && !cache->value_in_key,
        .is_short = kernels->shorts && cache->key_type == INGOT_F16 &&
                    cache->value_type == INGOT_F16 && !cache->value_in_key &&
                    cache->key_width % 2 == 0 && cache->key_width >= 2 * MARKED_PAIRS};
}

static inline uint8_t *cache_head(const cache_layout *layout, int page, int head) {
    return layout->base + page * layout->page_bytes + head * layout->head_bytes;
}

#endif
