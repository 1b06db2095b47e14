#include "text/tokenizer/string_index.h"

#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/memory.h"

enum { NUMBER_BITS = 24, NUMBER_MASK = (1 << NUMBER_BITS) - 1, BUILD_BATCH = 32 };

/* Seeded by an address, so that a file cannot be made of strings that collide. */
static uint64_t hash_of(const string_index *index, ingot_text text) {
    return XXH3_64bits_withSeed(text.data, text.size, (uintptr_t)index->slots);
}

static uint32_t tag_of(uint64_t hash) { return (uint32_t)(hash >> 56) << NUMBER_BITS; }

/* The slot that holds `text`, or the empty one where it belongs. */
static inline uint32_t *slot_of(const string_index *index, ingot_text text, uint64_t hash) {
    for (uint32_t at = (uint32_t)hash;; at++) {
        uint32_t *slot = &index->slots[at & index->mask];
        if (!*slot) return slot;
        if ((*slot ^ tag_of(hash)) > NUMBER_MASK) continue;
        ingot_text held = string_index_at(index, (int32_t)(*slot & NUMBER_MASK) - 1);
        if (held.size == text.size && !memcmp(held.data, text.data, text.size)) return slot;
    }
}

/* Hashing a batch ahead of its insertion overlaps the cache misses. */
static void insert_batch(string_index *index, int32_t first, int32_t count) {
    uint64_t hashes[BUILD_BATCH];
    for (int32_t i = 0; i < count; i++) {
        uint32_t offset = index->offsets[first + i];
        const uint8_t *cursor = (const uint8_t *)index->data + offset;
        ingot_text text = ingot_gguf_next_string(&cursor);
        index->offsets[first + i + 1] = (uint32_t)((const char *)cursor - index->data);
        hashes[i] = hash_of(index, text);
        __builtin_prefetch(&index->slots[hashes[i] & index->mask], 1);
    }
    for (int32_t i = 0; i < count; i++) {
        uint32_t *slot = slot_of(index, string_index_at(index, first + i), hashes[i]);
        if (!*slot) *slot = tag_of(hashes[i]) | (uint32_t)(first + i + 1);
    }
}

bool string_index_build(string_index *index, const ingot_gguf_value *array, ingot_error *error) {
    if (array->count >= NUMBER_MASK || array->size > UINT32_MAX) {
        return FAIL(error, "%.*s exceeds the limit of %d strings in 4 GiB", TEXT_ARGS(array->key),
                    NUMBER_MASK - 1);
    }
    size_t slot_count = 2;
    while (slot_count < 2 * array->count) slot_count *= 2;
    index->data = (const char *)array->data;
    index->count = (int32_t)array->count;
    index->mask = (uint32_t)slot_count - 1;
    index->offsets = memory_new(array->count + 1, sizeof *index->offsets, error);
    index->slots = memory_new(slot_count, sizeof *index->slots, error);
    if (!index->offsets || !index->slots) return false;

    /* A fresh page that is read before it is written faults twice. */
    for (size_t i = 0; i < slot_count; i += 1024) ((volatile uint32_t *)index->slots)[i] = 0;
    for (int32_t first = 0; first < index->count; first += BUILD_BATCH) {
        insert_batch(index, first, MIN_OF(BUILD_BATCH, index->count - first));
    }
    return true;
}

void string_index_free(string_index *index) {
    free(index->offsets);
    free(index->slots);
}

int32_t string_index_find(const string_index *index, ingot_text text) {
    return (int32_t)(*slot_of(index, text, hash_of(index, text)) & NUMBER_MASK) - 1;
}
