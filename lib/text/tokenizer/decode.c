/* Ids to text. */
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/error.h"
#include "text/tokenizer/vocabulary.h"

/* Writes no more bytes than the spelling has. What spells no byte stands for itself. */
static size_t unspell(const ingot_tokenizer *tokenizer, ingot_text spelling, char *bytes) {
    size_t count = 0;
    for (size_t at = 0; at < spelling.size;) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)spelling.data + at,
                                                 (utf8proc_ssize_t)(spelling.size - at), &code);
        int byte = code == 0x2581 ? ' ' : -1;
        if (tokenizer->is_byte_level) {
            byte = code >= 0 && code < BYTE_CHARACTER_LIMIT ? tokenizer->character_bytes[code] : -1;
        }
        bytes[count++] = (char)(byte < 0 ? spelling.data[at] : byte);
        at += byte < 0 ? 1 : (size_t)size;
    }
    return count;
}

static size_t decode_token(const ingot_tokenizer *tokenizer, int32_t id, char *bytes) {
    for (int byte = 0; tokenizer->flags[id] & TOKEN_BYTE && byte < 256; byte++) {
        if (tokenizer->byte_tokens[byte] != id) continue;
        bytes[0] = (char)byte;
        return 1;
    }
    return unspell(tokenizer, string_index_at(&tokenizer->tokens, id), bytes);
}

ingot_text ingot_token_bytes(const ingot_tokenizer *tokenizer, int32_t id) {
    if (id < 0 || id >= tokenizer->tokens.count || tokenizer->flags[id] & TOKEN_UNUSED) {
        return ingot_text_of("");
    }
    if (tokenizer->flags[id] & TOKEN_SPECIAL) return string_index_at(&tokenizer->tokens, id);

    decoded_tokens *decoded = tokenizer->decoded;
    char *bytes = decoded->bytes + tokenizer->tokens.offsets[id];
    if (!decoded->sizes[id]) {
        pthread_mutex_lock(&decoded->lock);
        if (!decoded->sizes[id])
            decoded->sizes[id] = (uint32_t)decode_token(tokenizer, id, bytes) + 1;
        pthread_mutex_unlock(&decoded->lock);
    }
    return (ingot_text){bytes, decoded->sizes[id] - 1};
}

bool ingot_detokenize(const ingot_tokenizer *tokenizer, const int32_t *ids, size_t count,
                      bool show_control, ingot_bytes *text, ingot_error *error) {
    bool starts_text = true; /* tokenizing puts a space after each special token too */
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= tokenizer->tokens.count) {
            return FAIL(error, "token %d is outside the vocabulary of %d", ids[i],
                        tokenizer->tokens.count);
        }
        unsigned flags = tokenizer->flags[ids[i]];
        if (flags & TOKEN_CONTROL && !show_control) continue;
        ingot_text bytes = ingot_token_bytes(tokenizer, ids[i]);
        bool is_special = flags & TOKEN_SPECIAL;
        size_t skip = tokenizer->adds_space && starts_text && !is_special && bytes.size &&
                      bytes.data[0] == ' ';
        if (!ingot_bytes_append(text, bytes.data + skip, bytes.size - skip, error)) return false;
        starts_text = is_special;
    }
    return ingot_bytes_append(text, "", 0, error);
}

size_t ingot_utf8_complete(ingot_text text) {
    for (size_t held = 1; held < 4 && held <= text.size; held++) {
        uint8_t byte = (uint8_t)text.data[text.size - held];
        if ((byte & 0xC0) == 0x80) continue;
        return (size_t)utf8proc_utf8class[byte] > held ? text.size - held : text.size;
    }
    return text.size;
}
