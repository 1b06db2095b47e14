/* Text to ids: cut out special tokens, split the rest into words, and merge within each word. */
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/memory.h"
#include "text/tokenizer/compose.h"
#include "text/tokenizer/merger.h"

enum { MAX_TEXT_SIZE = 1 << 30, MAX_SEEN_WORDS = 1 << 16 };

/* A word met earlier in this text, whose tokens can be copied. */
typedef struct {
    uint32_t start, size;  /* in the text */
    uint32_t first, count; /* among this call's tokens */
} seen_word;

typedef struct {
    merger merger;
    const char *text;
    ingot_tokens *tokens;
    size_t first_token;
    seen_word *seen;
    size_t seen_mask;
    bool owes_space; /* the next word starts a stretch of text, and the model puts a space there */
    bool is_copy;    /* words come from a composed copy of the text, and are not remembered */
    ingot_error *error;
} encoder;

static bool repeat_word(encoder *self, const seen_word *seen) {
    ingot_tokens *tokens = self->tokens;
    size_t needed = tokens->count + seen->count;
    if (needed > tokens->capacity && !memory_reserve(&tokens->ids, &tokens->capacity, needed,
                                                     sizeof *tokens->ids, self->error)) {
        return false;
    }
    for (size_t from = self->first_token + seen->first; tokens->count < needed; from++) {
        tokens->ids[tokens->count++] = tokens->ids[from];
    }
    return true;
}

static bool encode_word(void *context, ingot_text word) {
    encoder *self = context;
    if (self->owes_space || self->is_copy) {
        const bool after_space = self->owes_space;
        self->owes_space = false;
        return merger_run(&self->merger, after_space, word, self->tokens, self->error);
    }
    seen_word *seen = &self->seen[XXH3_64bits(word.data, word.size) & self->seen_mask];
    if (seen->size == word.size && !memcmp(self->text + seen->start, word.data, word.size)) {
        return repeat_word(self, seen);
    }
    size_t first = self->tokens->count;
    if (!merger_run(&self->merger, false, word, self->tokens, self->error)) return false;
    *seen =
        (seen_word){(uint32_t)(word.data - self->text), (uint32_t)word.size,
                    (uint32_t)(first - self->first_token), (uint32_t)(self->tokens->count - first)};
    return true;
}

/* These models merge across the whole text. Cutting it before each space that no token reaches
 * over gives the same result from short words. */
static bool encode_between_spaces(void *context, ingot_text text) {
    const bool *joins_space = ((encoder *)context)->merger.tokenizer->joins_space;
    size_t start = 0;
    for (size_t at = 1; at < text.size; at++) {
        if (text.data[at] != ' ' || joins_space[(uint8_t)text.data[at - 1]]) continue;
        if (!encode_word(context, (ingot_text){text.data + start, at - start})) return false;
        start = at;
    }
    return encode_word(context, (ingot_text){text.data + start, text.size - start});
}

static bool encode_words(encoder *self, ingot_text text) {
    const ingot_tokenizer *tokenizer = self->merger.tokenizer;
    if (!text.size) return true;
    self->owes_space = tokenizer->adds_space;
    if (!tokenizer->splitter) return encode_between_spaces(self, text);
    return splitter_run(tokenizer->splitter, text,
                        tokenizer->is_byte_level ? encode_word : encode_between_spaces, self,
                        self->error);
}

static bool encode_plain(encoder *self, ingot_text text) {
    ingot_bytes composed = {0};
    bool ok = !self->merger.tokenizer->composes || compose_text(text, &composed, self->error);
    self->is_copy = composed.size;
    ok =
        ok && encode_words(self, self->is_copy ? (ingot_text){composed.data, composed.size} : text);
    ingot_bytes_free(&composed);
    return ok;
}

static bool append_id(encoder *self, int32_t id) {
    return id < 0 || ingot_tokens_append(self->tokens, &id, 1, self->error);
}

static bool encode(encoder *self, ingot_text text, const char *is_literal, unsigned flags) {
    const ingot_tokenizer *tokenizer = self->merger.tokenizer;
    bool adds_special = flags & INGOT_ADD_SPECIAL;
    if (adds_special && tokenizer->adds_bos && !append_id(self, tokenizer->bos)) return false;
    for (size_t at = 0; at < text.size;) {
        special_match match =
            specials_find(tokenizer, text, at, flags & INGOT_PARSE_SPECIAL, is_literal);
        if (!encode_plain(self, (ingot_text){text.data + at, match.start - at})) return false;
        if (!append_id(self, match.id)) return false;
        at = match.end;
    }
    return !adds_special || !tokenizer->adds_eos || append_id(self, tokenizer->eos);
}

bool ingot_tokenize_marked(const ingot_tokenizer *tokenizer, ingot_text text,
                           const char *is_literal, unsigned flags, ingot_tokens *tokens,
                           ingot_error *error) {
    if (text.size > MAX_TEXT_SIZE) {
        return FAIL(error, "%zu bytes of text exceed the tokenizer's limit of 1 GiB", text.size);
    }
    size_t seen_count = 16;
    while (seen_count < MIN_OF(text.size / 8, MAX_SEEN_WORDS)) seen_count *= 2;
    encoder self = {.merger = {.tokenizer = tokenizer},
                    .text = text.data,
                    .tokens = tokens,
                    .first_token = tokens->count,
                    .seen = memory_new(seen_count, sizeof(seen_word), error),
                    .seen_mask = seen_count - 1,
                    .error = error};
    bool ok = self.seen && encode(&self, text, is_literal, flags);
    if (!ok) tokens->count = self.first_token;
    merger_free(&self.merger);
    free(self.seen);
    return ok;
}

bool ingot_tokenize(const ingot_tokenizer *tokenizer, ingot_text text, unsigned flags,
                    ingot_tokens *tokens, ingot_error *error) {
    return ingot_tokenize_marked(tokenizer, text, NULL, flags, tokens, error);
}

size_t ingot_tokenizer_lost_bytes(const ingot_tokenizer *tokenizer, ingot_text text) {
    size_t count = 0;
    for (size_t at = 0; tokenizer->is_byte_level && at < text.size; at++) {
        count += tokenizer->byte_tokens[(uint8_t)text.data[at]] < 0;
    }
    return count;
}
