/* Choosing the tokenizer file, laying the added tokens over it, and setting the token lists. */
#include "convert/tokenizer/vocabulary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TOKEN_LIMIT = 1 << 24, PADDING_SIZE = sizeof "[PAD16777216]" };
#define ADDED_SCORE (-1000.0f)
#define PADDING_SCORE (-10000.0f)

static bool is_between(ingot_text text, const char *start, const char *end) {
    const size_t start_size = strlen(start), end_size = strlen(end);
    return text.size >= start_size + end_size && !memcmp(text.data, start, start_size) &&
           !memcmp(text.data + text.size - end_size, end, end_size);
}

/* Published files make such markers control tokens, whatever the tokenizer calls them. */
static bool is_marker(ingot_text text) {
    return is_between(text, "<|", "|>") || is_between(text, "<｜", "｜>") ||
           is_between(text, "<unused", ">");
}

/* Readers of a reply need Gemma 4's marks around reasoning and tool calls, so they stay visible. */
static bool is_reply_markup(ingot_text text) {
    static const char *const marks[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                        "<tool_call|>", "<|tool_response>", "<tool_response|>",
                                        "<|\"|>"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (ingot_text_is(text, marks[i])) return true;
    }
    return false;
}

static void add_token(converter *c, convert_vocabulary *v, int64_t id, ingot_text text,
                      bool is_special) {
    if (id < 0 || !text.data) {
        convert_fail(c, "an added token lacks its id or its text");
    } else if ((size_t)id >= v->count) {
        convert_warn(c, "left out token %.*s, which has no embedding", TEXT_ARGS(text));
    } else {
        const bool is_control = (is_special || is_marker(text)) && !is_reply_markup(text);
        v->texts[id] = text;
        v->scores[id] = ADDED_SCORE;
        if (is_control || v->types[id] != PIECE_CONTROL) {
            v->types[id] = is_control ? PIECE_CONTROL : PIECE_ADDED;
        }
    }
}

static void add_entry(converter *c, convert_vocabulary *v, int64_t id, const json_t *entry) {
    add_token(c, v, id, text_of_json(json_object_get(entry, "content")),
              json_is_true(json_object_get(entry, "special")));
    if (id >= 0 && (size_t)id < v->count) v->entries[id] = entry;
}

/* Three files may list added tokens. The later ones win. */
static bool add_tokens(converter *c, convert_vocabulary *v) {
    const char *key;
    json_t *entry, *by_id = json_object_get(v->settings, "added_tokens_decoder");
    size_t index;
    json_object_foreach(v->added, key, entry) {
        add_token(c, v, convert_json_count(entry, INT32_MAX), ingot_text_of(key), false);
    }
    json_array_foreach(json_object_get(v->tokenizer, "added_tokens"), index, entry) {
        add_entry(c, v, convert_json_count(json_object_get(entry, "id"), INT32_MAX), entry);
    }
    json_object_foreach(by_id, key, entry) {
        char *end;
        const int64_t id = strtoll(key, &end, 10);
        add_entry(c, v, *key && !*end ? id : -1, entry);
    }
    return !c->failed;
}

/* GGUF matches an added token against the plain text, so its spaces are spelled as spaces. */
static ingot_text unmark_spaces(ingot_text text, char *room) {
    const size_t mark = strlen(SPACE_MARK);
    size_t size = 0;
    for (size_t at = 0; at < text.size; size++) {
        const bool is_space = text.size - at >= mark && !memcmp(text.data + at, SPACE_MARK, mark);
        room[size] = (char)(is_space ? ' ' : text.data[at]);
        at += is_space ? mark : 1;
    }
    return (ingot_text){room, size};
}

static bool set_lists(converter *c, convert_vocabulary *v) {
    size_t needed = 0;
    for (size_t id = 0; id < v->count; id++) {
        needed += v->texts[id].data ? v->texts[id].size : PADDING_SIZE;
    }
    char *spellings = convert_new(c, needed, 1), *room = spellings;
    if (!spellings) return false;
    for (size_t id = 0; id < v->count; id++) {
        if (!v->texts[id].data) { /* models round their vocabulary up */
            v->texts[id] =
                (ingot_text){room, (size_t)snprintf(room, PADDING_SIZE, "[PAD%d]", (int)id)};
            v->types[id] = PIECE_UNUSED;
            v->scores[id] = PADDING_SCORE;
            room += v->texts[id].size;
        } else if (v->types[id] == PIECE_ADDED && !v->is_byte_level) {
            v->texts[id] = unmark_spaces(v->texts[id], room);
            room += v->texts[id].size;
        }
    }
    ingot_gguf_set_array(c->writer, "tokenizer.ggml.tokens", INGOT_GGUF_STRING, v->texts, v->count);
    ingot_gguf_set_array(c->writer, "tokenizer.ggml.token_type", INGOT_GGUF_I32, v->types,
                         v->count);
    if (!v->is_byte_level) {
        ingot_gguf_set_array(c->writer, "tokenizer.ggml.scores", INGOT_GGUF_F32, v->scores,
                             v->count);
        ingot_gguf_set_bool(c->writer, "tokenizer.ggml.add_space_prefix", v->adds_space);
    }
    free(spellings);
    return true;
}

/* Lists in `key` the added tokens that have this setting, if any do. */
static void set_ids_with(converter *c, const convert_vocabulary *v, const char *setting,
                         const char *key) {
    ingot_tokens ids = {0};
    ingot_error error;
    for (int32_t id = 0; (size_t)id < v->count && !c->failed; id++) {
        if (!json_is_true(json_object_get(v->entries[id], setting))) continue;
        if (!ingot_tokens_append(&ids, &id, 1, &error)) convert_fail(c, "%s", error.message);
    }
    if (ids.count) ingot_gguf_set_array(c->writer, key, INGOT_GGUF_I32, ids.ids, ids.count);
    ingot_tokens_free(&ids);
}

static void describe_matching(converter *c, const convert_vocabulary *v) {
    set_ids_with(c, v, "lstrip", "ingot.tokenizer.lstrip_token_ids");
    set_ids_with(c, v, "rstrip", "ingot.tokenizer.rstrip_token_ids");
    for (size_t id = 0; id < v->count; id++) {
        if (!json_is_true(json_object_get(v->entries[id], "single_word"))) continue;
        convert_warn(c, "tokens such as %.*s are single_word, but will match inside words too",
                     TEXT_ARGS(v->texts[id]));
        return;
    }
}

static bool read_files(converter *c, convert_vocabulary *v) {
    v->tokenizer = convert_read_json(c, "tokenizer.json");
    v->added = convert_read_json(c, "added_tokens.json");
    v->generation = convert_read_json(c, "generation_config.json");
    v->settings = convert_read_json(c, "tokenizer_config.json");
    json_t *roles = convert_read_json(c, "special_tokens_map.json");
    if (!v->settings) {
        v->settings = json_incref(roles);
    } else if (roles && json_object_update_missing(v->settings, roles)) {
        convert_fail(c, "out of memory");
    }
    json_decref(roles);
    return !c->failed;
}

/* tokenizer.model has the true scores, so it comes first unless the tokenizer is byte-level. */
static bool read_tokens(converter *c, convert_vocabulary *v) {
    v->is_byte_level = convert_find_step(v->tokenizer, "pre_tokenizer", "ByteLevel");
    if (v->is_byte_level || !convert_has_file(c, "tokenizer.model")) return convert_read_bpe(c, v);
    if (!convert_read_sentencepiece(c, v)) return false;
    const json_t *adds_space = json_object_get(v->settings, "add_prefix_space");
    if (json_is_boolean(adds_space)) v->adds_space = json_is_true(adds_space);
    return true;
}

bool convert_tokenizer(converter *c, size_t count) {
    if (!convert_has_file(c, "tokenizer.json") && !convert_has_file(c, "tokenizer.model")) {
        convert_warn(c, "has no tokenizer.json or tokenizer.model, so the output takes only ids");
        ingot_gguf_set_string(c->writer, "tokenizer.ggml.model", ingot_text_of("none"));
        return true;
    }
    if (count > TOKEN_LIMIT) return convert_fail(c, "has more than %d tokens", TOKEN_LIMIT);
    convert_vocabulary v = {.count = count, .bos = -1, .eos = -1};
    v.texts = convert_new(c, count, sizeof *v.texts);
    v.types = convert_new(c, count, sizeof *v.types);
    v.scores = convert_new(c, count, sizeof *v.scores);
    v.entries = convert_new(c, count, sizeof(json_t *));
    if (v.texts && v.types && v.scores && v.entries && read_files(c, &v) && read_tokens(c, &v) &&
        add_tokens(c, &v)) {
        convert_describe_roles(c, &v);
        describe_matching(c, &v);
        set_lists(c, &v);
    }
    free(v.texts);
    free(v.types);
    free(v.scores);
    free(v.entries);
    json_decref(v.tokenizer);
    json_decref(v.settings);
    json_decref(v.added);
    json_decref(v.generation);
    file_unmap(&v.protobuf);
    return !c->failed;
}
