/* Loading a tokenizer from a file's tokenizer.ggml.* keys. */
#include "text/tokenizer/vocabulary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/error.h"
#include "base/memory.h"

static bool load_strings(string_index *index, const ingot_gguf *file, const char *key,
                         ingot_error *error) {
    const ingot_gguf_value *array = ingot_gguf_find(file, key);
    if (!array || !array->is_array || array->kind != INGOT_GGUF_STRING) {
        return FAIL(error, "%s is missing, or not an array of strings", key);
    }
    return string_index_build(index, array, error);
}

/* Keeps *flag where the key is absent. */
static bool load_flag(const ingot_gguf *file, const char *key, bool *flag, ingot_error *error) {
    const ingot_gguf_value *value = ingot_gguf_find(file, key);
    int64_t number = *flag;
    if (value && !ingot_gguf_integer(value, 0, &number))
        return FAIL(error, "%s is not a bool", key);
    *flag = number != 0;
    return true;
}

static bool load_sentencepiece(ingot_tokenizer *tokenizer, const ingot_gguf *file,
                               ingot_error *error) {
    tokenizer->unknown = 0;
    tokenizer->bos = 1;
    tokenizer->eos = 2;
    tokenizer->adds_bos = tokenizer->adds_space = true;
    tokenizer->scores = ingot_gguf_find(file, "tokenizer.ggml.scores");
    double last;
    if (tokenizer->scores &&
        !ingot_gguf_number(tokenizer->scores, (size_t)tokenizer->tokens.count - 1, &last)) {
        return FAIL(error, "tokenizer.ggml.scores needs a number for each token");
    }
    return load_flag(file, "tokenizer.ggml.add_space_prefix", &tokenizer->adds_space, error);
}

static bool load_merging(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_text name,
                         ingot_error *error) {
    const pretokenizer *rules = pretokenizer_named(name);
    if (!rules) return FAIL(error, "unknown pre-tokenizer '%.*s'", TEXT_ARGS(name));
    tokenizer->unknown = tokenizer->bos = tokenizer->eos = -1;
    tokenizer->is_byte_level = !(rules->flags & PRETOKENIZER_RAW_TEXT);
    tokenizer->keeps_whole_words = rules->flags & PRETOKENIZER_WHOLE_WORDS;
    tokenizer->adds_bos = rules->flags & PRETOKENIZER_ADDS_BOS;
    tokenizer->splitter = splitter_create(rules, error);
    return tokenizer->splitter &&
           load_strings(&tokenizer->merges, file, "tokenizer.ggml.merges", error);
}

static bool load_model(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error) {
    ingot_text model, name;
    if (!ingot_gguf_string(ingot_gguf_find(file, "tokenizer.ggml.model"), &model) ||
        ingot_text_is(model, "none") || ingot_text_is(model, "no_vocab")) {
        return FAIL(error, "the file has no tokenizer; give token ids with --tokens");
    }
    bool is_sentencepiece = ingot_text_is(model, "llama"),
         is_gemma4 = ingot_text_is(model, "gemma4");
    if (!is_sentencepiece && !is_gemma4 && !ingot_text_is(model, "gpt2")) {
        return FAIL(error, "unknown tokenizer '%.*s'; known are gpt2, llama and gemma4",
                    TEXT_ARGS(model));
    }
    if (!load_strings(&tokenizer->tokens, file, "tokenizer.ggml.tokens", error)) return false;
    if (!tokenizer->tokens.count) return FAIL(error, "tokenizer.ggml.tokens is empty");
    if (is_sentencepiece) return load_sentencepiece(tokenizer, file, error);
    if (is_gemma4) return load_merging(tokenizer, file, model, error);
    if (!ingot_gguf_string(ingot_gguf_find(file, "tokenizer.ggml.pre"), &name)) {
        return FAIL(error,
                    "the file names no pre-tokenizer; convert it again, or set "
                    "tokenizer.ggml.pre with ingot-edit");
    }
    return load_merging(tokenizer, file, name, error);
}

/* Printable Latin-1 bytes stand for themselves, and the others take U+0100 onwards in order. */
static void map_byte_characters(ingot_tokenizer *tokenizer) {
    memset(tokenizer->character_bytes, -1, sizeof tokenizer->character_bytes);
    uint16_t spare = 256;
    for (uint16_t byte = 0; byte < 256; byte++) {
        bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        uint16_t character = is_printable ? byte : spare++;
        tokenizer->byte_characters[byte] = character;
        tokenizer->character_bytes[character] = (int16_t)byte;

        uint8_t spelling[4];
        size_t size = (size_t)utf8proc_encode_char(character, spelling);
        tokenizer->byte_tokens[byte] =
            string_index_find(&tokenizer->tokens, (ingot_text){(const char *)spelling, size});
    }
}

static void find_byte_tokens(ingot_tokenizer *tokenizer) {
    for (unsigned byte = 0; byte < 256; byte++) {
        char spelling[8];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        int32_t id = string_index_find(&tokenizer->tokens, ingot_text_of(spelling));
        tokenizer->byte_tokens[byte] = id;
        if (id >= 0) tokenizer->flags[id] = (tokenizer->flags[id] & TOKEN_ENDS) | TOKEN_BYTE;
    }
}

static void find_space_joins(ingot_tokenizer *tokenizer) {
    for (int32_t id = 0; id < tokenizer->tokens.count; id++) {
        ingot_text spelling = string_index_at(&tokenizer->tokens, id);
        for (size_t at = 1; at + SPACE_MARK_SIZE <= spelling.size; at++) {
            if (memcmp(spelling.data + at, SPACE_MARK, SPACE_MARK_SIZE)) continue;
            tokenizer->joins_space[(uint8_t)spelling.data[at - 1]] = true;
        }
    }
    tokenizer->joins_space[' '] = tokenizer->joins_space[(uint8_t)SPACE_MARK[SPACE_MARK_SIZE - 1]];
}

static bool reserve_decoded(ingot_tokenizer *tokenizer, ingot_error *error) {
    size_t count = (size_t)tokenizer->tokens.count;
    decoded_tokens *decoded =
        memory_new(1, sizeof *decoded + count * sizeof *decoded->sizes, error);
    if (!decoded) return false;
    tokenizer->decoded = decoded;
    pthread_mutex_init(&decoded->lock, NULL);
    decoded->bytes = memory_new(tokenizer->tokens.offsets[count], 1, error);
    return decoded->bytes;
}

static bool load(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error) {
    if (!load_model(tokenizer, file, error) ||
        !load_flag(file, "tokenizer.ggml.add_bos_token", &tokenizer->adds_bos, error) ||
        !load_flag(file, "tokenizer.ggml.add_eos_token", &tokenizer->adds_eos, error) ||
        !load_flag(file, "tokenizer.ggml.normalizer.nfc", &tokenizer->composes, error) ||
        !specials_load(tokenizer, file, error)) {
        return false;
    }
    if (tokenizer->is_byte_level) {
        map_byte_characters(tokenizer);
    } else {
        find_byte_tokens(tokenizer);
        find_space_joins(tokenizer);
        /* Published Gemma 4 files deny the BOS that the model cannot do without. */
        if (tokenizer->splitter && tokenizer->bos >= 0) tokenizer->adds_bos = true;
    }
    return reserve_decoded(tokenizer, error);
}

ingot_tokenizer *ingot_tokenizer_load(const ingot_gguf *file, ingot_error *error) {
    ingot_tokenizer *tokenizer = memory_new(1, sizeof *tokenizer, error);
    if (tokenizer && load(tokenizer, file, error)) return tokenizer;
    error_prefix(error, "%s", ingot_gguf_path(file));
    ingot_tokenizer_free(tokenizer);
    return NULL;
}

void ingot_tokenizer_free(ingot_tokenizer *tokenizer) {
    if (!tokenizer) return;
    if (tokenizer->decoded) {
        pthread_mutex_destroy(&tokenizer->decoded->lock);
        free(tokenizer->decoded->bytes);
        free(tokenizer->decoded);
    }
    string_index_free(&tokenizer->tokens);
    string_index_free(&tokenizer->merges);
    splitter_free(tokenizer->splitter);
    free(tokenizer->flags);
    free(tokenizer);
}

int32_t ingot_tokenizer_size(const ingot_tokenizer *tokenizer) { return tokenizer->tokens.count; }
int32_t ingot_tokenizer_bos(const ingot_tokenizer *tokenizer) { return tokenizer->bos; }
int32_t ingot_tokenizer_eos(const ingot_tokenizer *tokenizer) { return tokenizer->eos; }
bool ingot_tokenizer_adds_bos(const ingot_tokenizer *tokenizer) { return tokenizer->adds_bos; }

static bool has_flag(const ingot_tokenizer *tokenizer, int32_t id, unsigned flag) {
    return id >= 0 && id < tokenizer->tokens.count && tokenizer->flags[id] & flag;
}

bool ingot_token_ends_generation(const ingot_tokenizer *tokenizer, int32_t id) {
    return has_flag(tokenizer, id, TOKEN_ENDS);
}

bool ingot_token_is_control(const ingot_tokenizer *tokenizer, int32_t id) {
    return has_flag(tokenizer, id, TOKEN_CONTROL);
}
