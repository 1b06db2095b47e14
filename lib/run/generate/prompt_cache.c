/* The prompt cache format, little-endian: a header, the token ids as int32, the session's state
 * for them, and last the XXH3-64 of all that. */
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/memory.h"
#include "run/generate/generator.h"

#define MAGIC "ingot-pc"

typedef struct {
    char magic[8];
    uint32_t version, state_version;
    uint64_t key, token_count;
} cache_header;

bool ingot_is_prompt_cache(ingot_text bytes) {
    return !bytes.size || !memcmp(bytes.data, MAGIC, MIN_OF(bytes.size, strlen(MAGIC)));
}

static generator_slot *cache_slot(ingot_generator *generator) {
    return generator->anchor ? generator->anchor : &generator->slots[0];
}

static bool read_header(ingot_text cache, uint64_t key, cache_header *header, ingot_error *error) {
    uint64_t checksum = 0;
    if (!ingot_is_prompt_cache(cache)) return FAIL(error, "not a prompt cache");
    if (cache.size < sizeof *header + sizeof checksum) return FAIL(error, "the cache is cut short");
    memcpy(header, cache.data, sizeof *header);
    if (header->version != INGOT_PROMPT_CACHE_VERSION ||
        header->state_version != INGOT_STATE_VERSION) {
        return FAIL(error, "the cache has format %u.%u, not %d.%d", header->version,
                    header->state_version, INGOT_PROMPT_CACHE_VERSION, INGOT_STATE_VERSION);
    }
    if (header->key != key) return FAIL(error, "the cache is from another model or other settings");
    const size_t size = cache.size - sizeof checksum;
    memcpy(&checksum, cache.data + size, sizeof checksum);
    if (checksum != XXH3_64bits(cache.data, size) ||
        header->token_count > (size - sizeof *header) / sizeof(int32_t)) {
        return FAIL(error, "the cache is damaged");
    }
    return true;
}

bool ingot_generator_load_cache(ingot_generator *generator, uint64_t key, ingot_text cache,
                                ingot_error *error) {
    cache_header header;
    if (!read_header(cache, key, &header, error)) return false;
    generator_slot *slot = cache_slot(generator);
    const size_t count = header.token_count, state_start = sizeof header + count * sizeof(int32_t);
    if (!memory_reserve(&slot->tokens.ids, &slot->tokens.capacity, count, sizeof(int32_t), error)) {
        return false;
    }
    const ingot_text state = {cache.data + state_start,
                              cache.size - state_start - sizeof(uint64_t)};
    slot->tokens.count = slot->evaluated = 0;
    if (!ingot_session_restore(generator->session, slot->sequence, state, error)) return false;
    slot->evaluated = (size_t)ingot_session_length(generator->session, slot->sequence);
    if (!count || slot->evaluated != count) {
        prefix_rewind(generator, slot, 0);
        return FAIL(error, "the cache is damaged");
    }
    memcpy(slot->tokens.ids, cache.data + sizeof header, count * sizeof(int32_t));
    slot->tokens.count = count;
    return true;
}

/* All but the last token, which is evaluated again for its logits. A model with an anchor may
 * need a cache whole, so there it shrinks to what successive prompts share, and then stays. */
static size_t length_to_cache(const ingot_generator *generator, size_t count, size_t common) {
    return generator->anchor && common >= count / 2 ? common : count - 1;
}

bool ingot_generator_make_cache(ingot_generator *generator, uint64_t key, const int32_t *prompt,
                                size_t count, ingot_bytes *cache, ingot_error *error) {
    if (count < 2 || count > (size_t)generator->context) return true;
    generator_slot *slot = cache_slot(generator);
    slot->tokens.count = slot->evaluated;
    const size_t common = prefix_common(prompt, count - 1, &slot->tokens);
    const size_t length = length_to_cache(generator, count, common);
    if (common == length && (!generator->anchor || slot->evaluated == length)) return true;

    prefix_rewind(generator, slot, common);
    const size_t kept = slot->evaluated;
    slot->tokens.count = kept;
    if (!ingot_tokens_append(&slot->tokens, prompt + kept, length - kept, error) ||
        (kept < length && !ingot_session_feed(generator->session, slot->sequence, prompt + kept,
                                              length - kept, error))) {
        return false;
    }
    slot->evaluated = length;

    cache_header header = {{0}, INGOT_PROMPT_CACHE_VERSION, INGOT_STATE_VERSION, key, length};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    const size_t start = cache->size;
    if (!ingot_bytes_append(cache, &header, sizeof header, error) ||
        !ingot_bytes_append(cache, prompt, length * sizeof *prompt, error) ||
        !ingot_session_save(generator->session, slot->sequence, cache, error)) {
        return false;
    }
    const uint64_t checksum = XXH3_64bits(cache->data + start, cache->size - start);
    return ingot_bytes_append(cache, &checksum, sizeof checksum, error);
}
