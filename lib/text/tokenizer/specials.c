/* Tokens with a role: which they are, and finding them in text. */
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "text/tokenizer/vocabulary.h"

/* Files often name only one of a model's stop tokens, or give these the wrong type. */
static const char *const END_MARKERS[] = {
    "<|endoftext|>", "<|end_of_text|>",  "<|eot_id|>",           "<|eom_id|>",   "<|eot|>",
    "<|im_end|>",    "<|end|>",          "<|return|>",           "<|call|>",     "<end_of_turn>",
    "<turn|>",       "<|tool_response>", "<|fim_pad|>",          "<|file_sep|>", "<|repo_name|>",
    "[|endofturn|]", "<|endofturn|>",    "<｜end▁of▁sentence｜>"};

/* Some vocabularies hold these as ordinary markup, so they count only as control tokens. */
static const char *const AMBIGUOUS_END_MARKERS[] = {"</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]"};

static int32_t id_of(const ingot_tokenizer *tokenizer, const char *spelling) {
    return string_index_find(&tokenizer->tokens, ingot_text_of(spelling));
}

static bool load_types(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error) {
    /* By GGUF's token type: undefined, normal, unknown, control, user-defined, unused, byte. */
    static const uint8_t FLAGS[] = {
        0, 0, TOKEN_CONTROL, TOKEN_CONTROL, TOKEN_ADDED, TOKEN_UNUSED, TOKEN_BYTE};
    const ingot_gguf_value *types = ingot_gguf_find(file, "tokenizer.ggml.token_type");
    if (!types) return true;
    bool is_32_bit = types->kind == INGOT_GGUF_I32 || types->kind == INGOT_GGUF_U32;
    if (!is_32_bit || types->count < (size_t)tokenizer->tokens.count) {
        return FAIL(error, "tokenizer.ggml.token_type needs a 32-bit integer for each token");
    }
    for (int32_t id = 0; id < tokenizer->tokens.count; id++) {
        uint32_t type;
        memcpy(&type, types->data + id * sizeof type, sizeof type);
        tokenizer->flags[id] = type < COUNT_OF(FLAGS) ? FLAGS[type] : 0;
    }
    return true;
}

/* Keeps *id, if it is in range, where the key is absent. */
static bool load_id(const ingot_tokenizer *tokenizer, const ingot_gguf *file, const char *key,
                    int32_t *id, ingot_error *error) {
    const ingot_gguf_value *value = ingot_gguf_find(file, key);
    int64_t number = *id < tokenizer->tokens.count ? *id : -1;
    if (value && !ingot_gguf_integer(value, 0, &number)) {
        return FAIL(error, "%s is not an integer", key);
    }
    if (number == UINT32_MAX) number = -1; /* how some converters write "none" */
    if (number < -1 || number >= tokenizer->tokens.count) {
        return FAIL(error, "%s is %lld, but there are %d tokens", key, (long long)number,
                    tokenizer->tokens.count);
    }
    *id = (int32_t)number;
    return true;
}

static void mark_end_markers(ingot_tokenizer *tokenizer) {
    uint8_t *flags = tokenizer->flags;
    for (size_t i = 0; i < COUNT_OF(END_MARKERS); i++) {
        int32_t id = id_of(tokenizer, END_MARKERS[i]);
        if (id >= 0) flags[id] = TOKEN_CONTROL | TOKEN_ENDS;
    }
    for (size_t i = 0; i < COUNT_OF(AMBIGUOUS_END_MARKERS); i++) {
        int32_t id = id_of(tokenizer, AMBIGUOUS_END_MARKERS[i]);
        if (id >= 0 && flags[id] & TOKEN_CONTROL) flags[id] |= TOKEN_ENDS;
    }
}

static bool load_ids(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error) {
    int32_t turn = -1, message = -1;
    if (!load_id(tokenizer, file, "tokenizer.ggml.bos_token_id", &tokenizer->bos, error) ||
        !load_id(tokenizer, file, "tokenizer.ggml.eos_token_id", &tokenizer->eos, error) ||
        !load_id(tokenizer, file, "tokenizer.ggml.unknown_token_id", &tokenizer->unknown, error) ||
        !load_id(tokenizer, file, "tokenizer.ggml.eot_token_id", &turn, error) ||
        !load_id(tokenizer, file, "tokenizer.ggml.eom_token_id", &message, error)) {
        return false;
    }
    if ((tokenizer->adds_bos && tokenizer->bos < 0) ||
        (tokenizer->adds_eos && tokenizer->eos < 0)) {
        return FAIL(error, "the tokenizer is to add a BOS or EOS token that it does not name");
    }
    const int32_t ends[] = {tokenizer->eos, turn, message};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (ends[i] >= 0) tokenizer->flags[ends[i]] |= TOKEN_ENDS;
    }
    /* In gpt-oss's format <|end|> closes the reasoning, and the answer follows. */
    int32_t end = id_of(tokenizer, "<|end|>");
    if (end >= 0 && id_of(tokenizer, "<|return|>") >= 0 && id_of(tokenizer, "<|call|>") >= 0) {
        tokenizer->flags[end] &= (uint8_t)~TOKEN_ENDS;
    }
    return true;
}

/* Other converters do not list the markers that take the space after them, so their Phi-3 files
 * are known by name. */
static bool is_phi3(const ingot_gguf *file) {
    ingot_text name;
    if (!ingot_gguf_string(ingot_gguf_find(file, "general.name"), &name)) return false;
    char start[128] = {0};
    memcpy(start, name.data, MIN_OF(name.size, sizeof start - 1));
    return strcasestr(start, "phi-3") || strcasestr(start, "phi3");
}

static bool eats_space_in_phi3(ingot_text spelling) {
    return !ingot_text_is(spelling, "<unk>") && !ingot_text_is(spelling, "<s>") &&
           !ingot_text_is(spelling, "<|endoftext|>");
}

static unsigned opening_of(const char *text, size_t size) {
    return (unsigned)(uint8_t)text[0] << 8 | (size > 1 ? (uint8_t)text[1] : 0);
}

static bool build_filter(ingot_tokenizer *tokenizer, bool phi3, ingot_error *error) {
    special_filter *filter = &tokenizer->specials;
    bool has_size[MAX_SPECIAL_SIZE + 1] = {0};
    for (int32_t id = 0; id < tokenizer->tokens.count; id++) {
        if (!(tokenizer->flags[id] & TOKEN_SPECIAL)) continue;
        ingot_text spelling = string_index_at(&tokenizer->tokens, id);
        if (!spelling.size) continue;
        if (spelling.size > MAX_SPECIAL_SIZE) {
            return FAIL(error, "special token %d is longer than %d bytes", id, MAX_SPECIAL_SIZE);
        }
        if (phi3 && eats_space_in_phi3(spelling)) tokenizer->flags[id] |= TOKEN_STRIPS_RIGHT;
        has_size[spelling.size] = true;
        unsigned opening = opening_of(spelling.data, spelling.size);
        filter->openings[opening / 8] |= (uint8_t)(1 << opening % 8);
        if (spelling.size == 1) memset(&filter->openings[opening / 8], 0xFF, 256 / 8);
    }
    for (uint16_t size = MAX_SPECIAL_SIZE; size > 0; size--) {
        if (has_size[size]) filter->sizes[filter->size_count++] = size;
    }
    return true;
}

static bool load_stripping(ingot_tokenizer *tokenizer, const ingot_gguf_value *ids, uint8_t flag,
                           ingot_error *error) {
    for (size_t i = 0; ids && i < ids->count; i++) {
        int64_t id = -1;
        if (!ingot_gguf_integer(ids, i, &id) || id < 0 || id >= tokenizer->tokens.count) {
            return FAIL(error, "%.*s: item %zu is not a token's id", TEXT_ARGS(ids->key), i);
        }
        tokenizer->flags[id] |= flag;
    }
    return true;
}

bool specials_load(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error) {
    tokenizer->flags = memory_new((size_t)tokenizer->tokens.count, 1, error);
    if (!tokenizer->flags || !load_types(tokenizer, file, error)) return false;
    mark_end_markers(tokenizer);
    const ingot_gguf_value *left = ingot_gguf_find(file, "ingot.tokenizer.lstrip_token_ids");
    const ingot_gguf_value *right = ingot_gguf_find(file, "ingot.tokenizer.rstrip_token_ids");
    return load_ids(tokenizer, file, error) &&
           load_stripping(tokenizer, left, TOKEN_STRIPS_LEFT, error) &&
           load_stripping(tokenizer, right, TOKEN_STRIPS_RIGHT, error) &&
           build_filter(tokenizer, !right && is_phi3(file), error);
}

static bool any_marked(const char *is_literal, size_t start, size_t end) {
    for (size_t at = start; is_literal && at < end; at++) {
        if (is_literal[at]) return true;
    }
    return false;
}

/* The match takes in the white space that its token strips, back to `from` at most. */
static special_match widen(special_match match, unsigned flags, ingot_text text, size_t from) {
    while (flags & TOKEN_STRIPS_LEFT && match.start > from &&
           text_is_space(text.data[match.start - 1]))
        match.start--;
    while (flags & TOKEN_STRIPS_RIGHT && match.end < text.size &&
           text_is_space(text.data[match.end]))
        match.end++;
    return match;
}

special_match specials_find(const ingot_tokenizer *tokenizer, ingot_text text, size_t from,
                            bool parse_control, const char *is_literal) {
    const special_filter *filter = &tokenizer->specials;
    for (size_t at = from; at < text.size; at++) {
        unsigned opening = opening_of(text.data + at, text.size - at);
        if (!(filter->openings[opening / 8] >> opening % 8 & 1)) continue;
        for (int i = 0; i < filter->size_count; i++) {
            size_t end = at + filter->sizes[i];
            if (end > text.size) continue;
            int32_t id =
                string_index_find(&tokenizer->tokens, (ingot_text){text.data + at, end - at});
            unsigned flags = id < 0 ? 0 : tokenizer->flags[id];
            bool is_control =
                flags & TOKEN_CONTROL && parse_control && !any_marked(is_literal, at, end);
            if (!is_control && !(flags & TOKEN_ADDED)) continue;
            return widen((special_match){at, end, id}, flags, text, from);
        }
    }
    return (special_match){text.size, text.size, -1};
}
