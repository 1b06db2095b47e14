/* The vocabulary and merges of tokenizer.json. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "convert/tokenizer/vocabulary.h"

static bool spells_byte(const char *text) {
    return strlen(text) == 6 && !strncmp(text, "<0x", 3) && isxdigit((unsigned char)text[3]) &&
           isxdigit((unsigned char)text[4]) && text[5] == '>';
}

static bool read_vocabulary(converter *c, convert_vocabulary *v, json_t *ids) {
    const char *text;
    json_t *number;
    json_object_foreach(ids, text, number) {
        const int64_t id = convert_json_count(number, (int64_t)v->count - 1);
        if (id < 0 || v->texts[id].data) {
            return convert_fail(c, "tokenizer.json: token %.100s has no embedding of its own",
                                text);
        }
        v->texts[id] = ingot_text_of(text);
        v->types[id] = !v->is_byte_level && spells_byte(text) ? PIECE_BYTE : PIECE_NORMAL;
    }
    return json_object_size(ids) || convert_fail(c, "tokenizer.json: has no vocabulary");
}

/* A merge is "left right" or ["left", "right"]. */
static bool split_merge(const json_t *merge, ingot_text *left, ingot_text *right) {
    if (json_is_array(merge)) {
        *left = text_of_json(json_array_get(merge, 0));
        *right = text_of_json(json_array_get(merge, 1));
        return json_array_size(merge) == 2 && left->size && right->size;
    }
    const ingot_text both = text_of_json(merge);
    const char *space = both.size ? memchr(both.data + 1, ' ', both.size - 1) : NULL;
    if (!space) return false;
    *left = (ingot_text){both.data, (size_t)(space - both.data)};
    *right = (ingot_text){space + 1, both.size - left->size - 1};
    return right->size;
}

/* Appends a merge's two sides with `separator` between them. */
static bool join_merge(converter *c, const json_t *merges, size_t rank, const char *separator,
                       ingot_bytes *joined) {
    ingot_text left, right;
    if (!split_merge(json_array_get(merges, rank), &left, &right)) {
        return convert_fail(c, "tokenizer.json: merge %zu is not a pair of tokens", rank);
    }
    ingot_error error;
    return (ingot_bytes_append(joined, left.data, left.size, &error) &&
            ingot_bytes_append(joined, separator, strlen(separator), &error) &&
            ingot_bytes_append(joined, right.data, right.size, &error)) ||
           convert_fail(c, "%s", error.message);
}

static bool set_merges(converter *c, const json_t *merges) {
    const size_t count = json_array_size(merges);
    ingot_text *texts = convert_new(c, count, sizeof *texts);
    ingot_bytes all = {0};
    bool ok = texts;
    for (size_t rank = 0; ok && rank < count; rank++) {
        const size_t start = all.size;
        ok = join_merge(c, merges, rank, " ", &all);
        texts[rank].size = all.size - start;
    }
    for (size_t rank = 0, at = 0; ok && rank < count; at += texts[rank++].size) {
        texts[rank].data = all.data + at;
    }
    if (ok)
        ingot_gguf_set_array(c->writer, "tokenizer.ggml.merges", INGOT_GGUF_STRING, texts, count);
    ingot_bytes_free(&all);
    free(texts);
    return ok;
}

/* Such merges were listed from SentencePiece's scores, best first, so their order gives the scores
 * back: a token ranks as the first merge that makes it. */
static bool score_by_merges(converter *c, convert_vocabulary *v, const json_t *ids,
                            const json_t *merges) {
    ingot_bytes token = {0};
    for (size_t id = 0; id < v->count; id++) v->scores[id] = -(float)json_array_size(merges);
    for (size_t rank = json_array_size(merges); rank-- > 0;) {
        token.size = 0;
        if (!join_merge(c, merges, rank, "", &token)) break;
        const int64_t id = convert_json_count(json_object_get(ids, token.data), INT32_MAX);
        if (id >= 0) v->scores[id] = -(float)rank;
    }
    ingot_bytes_free(&token);
    return !c->failed;
}

bool convert_read_bpe(converter *c, convert_vocabulary *v) {
    const json_t *model = json_object_get(v->tokenizer, "model");
    const json_t *merges = json_object_get(model, "merges");
    json_t *ids = json_object_get(model, "vocab");
    const char *type = convert_json_string(model, "type"); /* the oldest files name none */
    if (!convert_is_one_of(type, "BPE|") || !json_is_array(merges) ||
        *convert_json_string(model, "continuing_subword_prefix") ||
        *convert_json_string(model, "end_of_word_suffix") ||
        !(v->is_byte_level || json_is_true(json_object_get(model, "byte_fallback")))) {
        return convert_fail(c,
                            "tokenizer.json: its %.100s model is not supported; only BPE that is "
                            "byte-level or has byte fallback is",
                            type);
    }
    if (!read_vocabulary(c, v, ids)) return false;
    if (v->is_byte_level) {
        ingot_gguf_set_string(c->writer, "tokenizer.ggml.model", ingot_text_of("gpt2"));
        return convert_describe_byte_level(c, v) && set_merges(c, merges);
    }
    if (!convert_read_space_marking(c, v) || !score_by_merges(c, v, ids, merges)) return false;
    /* Gemma's tokenizer, known by its Split step, has a GGUF model that takes the merges. */
    const bool takes_merges =
        !v->adds_space && convert_find_step(v->tokenizer, "pre_tokenizer", "Split");
    ingot_gguf_set_string(c->writer, "tokenizer.ggml.model",
                          ingot_text_of(takes_merges ? "gemma4" : "llama"));
    return !takes_merges || set_merges(c, merges);
}
