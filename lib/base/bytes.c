/* The borrowed and growing containers of the public interface. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "ingot/base.h"

ingot_text ingot_text_of(const char *string) { return (ingot_text){string, strlen(string)}; }

bool ingot_text_is(ingot_text text, const char *string) {
    return text.size == strlen(string) && (!text.size || !memcmp(text.data, string, text.size));
}

bool ingot_bytes_append(ingot_bytes *bytes, const void *data, size_t size, ingot_error *error) {
    if (!memory_reserve(&bytes->data, &bytes->capacity, bytes->size + size + 1, 1, error)) {
        return false;
    }
    if (size) memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return true;
}

void ingot_bytes_free(ingot_bytes *bytes) {
    if (!bytes) return;
    free(bytes->data);
    *bytes = (ingot_bytes){0};
}

bool ingot_tokens_append(ingot_tokens *tokens, const int32_t *ids, size_t count,
                         ingot_error *error) {
    if (!count) return true;
    if (!memory_reserve(&tokens->ids, &tokens->capacity, tokens->count + count, sizeof *ids,
                        error)) {
        return false;
    }
    memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
    return true;
}

void ingot_tokens_free(ingot_tokens *tokens) {
    if (!tokens) return;
    free(tokens->ids);
    *tokens = (ingot_tokens){0};
}
