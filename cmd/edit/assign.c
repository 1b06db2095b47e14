#include "edit/assign.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static bool parse_integer(const char *text, ingot_gguf_kind kind, uint64_t *bits) {
    const int unused_bits = 64 - 8 * (int)ingot_gguf_kind_size(kind);
    char *end = NULL;
    errno = 0;
    if (ingot_gguf_kind_name(kind)[0] == 'u') {
        *bits = strtoull(text, &end, 10);
        return end != text && !*end && !errno && !strchr(text, '-') &&
               *bits <= UINT64_MAX >> unused_bits;
    }
    const int64_t number = strtoll(text, &end, 10), limit = INT64_MAX >> unused_bits;
    *bits = (uint64_t)number;
    return end != text && !*end && !errno && number <= limit && number >= -limit - 1;
}

/* Leaves the file's form of the number in the low bytes of `bits`. */
static bool parse_number(const char *text, ingot_gguf_kind kind, uint64_t *bits) {
    if (kind == INGOT_GGUF_BOOL) {
        *bits = !strcasecmp(text, "true") || !strcmp(text, "1");
        return *bits || !strcasecmp(text, "false") || !strcmp(text, "0");
    }
    if (kind != INGOT_GGUF_F32 && kind != INGOT_GGUF_F64) return parse_integer(text, kind, bits);
    char *end = NULL;
    const float narrow = strtof(text, NULL);
    const double wide = strtod(text, &end);
    if (kind == INGOT_GGUF_F32) memcpy(bits, &narrow, sizeof narrow);
    if (kind == INGOT_GGUF_F64) memcpy(bits, &wide, sizeof wide);
    return end != text && !*end && isfinite(kind == INGOT_GGUF_F32 ? narrow : wide);
}

static void append(ingot_bytes *data, const void *bytes, size_t size) {
    ingot_error error;
    CLI_CHECK(ingot_bytes_append(data, bytes, size, &error), &error);
}

static void append_element(ingot_bytes *data, const ingot_gguf_value *value, ingot_text text) {
    if (value->kind == INGOT_GGUF_STRING) {
        if (!cli_is_utf8(text))
            cli_usage_error("%.*s: the value is not UTF-8, as GGUF needs", TEXT_ARGS(value->key));
        append(data, &text.size, sizeof(uint64_t));
        append(data, text.data, text.size);
        return;
    }
    /* A number in a file ends with a line break. */
    while (text.size && strchr(" \t\r\n", text.data[text.size - 1])) text.size--;
    char digits[128];
    uint64_t bits = 0;
    if (snprintf(digits, sizeof digits, "%.*s", TEXT_ARGS(text)) != (int)text.size ||
        text.size >= sizeof digits || !parse_number(digits, value->kind, &bits)) {
        cli_usage_error("%.*s: '%s' is not a valid %s; KEY:KIND=VALUE gives it another kind",
                        TEXT_ARGS(value->key), digits, ingot_gguf_kind_name(value->kind));
    }
    append(data, &bits, ingot_gguf_kind_size(value->kind));
}

static void append_array(ingot_bytes *data, ingot_gguf_value *value, ingot_text text) {
    json_error_t fault;
    json_t *array = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &fault);
    if (!json_is_array(array)) {
        cli_usage_error("%.*s: expected a JSON array, such as [1, 2] or [\"a\", \"b\"]%s%s",
                        TEXT_ARGS(value->key), array ? "" : ": ", array ? "" : fault.text);
    }
    value->count = json_array_size(array);
    for (size_t i = 0; i < value->count; i++) {
        const json_t *item = json_array_get(array, i);
        char digits[64];
        ingot_text element = text_of_json(item);
        if (!element.data &&
            (value->kind == INGOT_GGUF_STRING || json_is_array(item) || json_is_object(item))) {
            cli_usage_error("%.*s: item %zu is not a %s", TEXT_ARGS(value->key), i,
                            ingot_gguf_kind_name(value->kind));
        }
        if (!element.data)
            element =
                (ingot_text){digits, json_dumpb(item, digits, sizeof digits, JSON_ENCODE_ANY)};
        append_element(data, value, element);
    }
    json_decref(array);
}

/* "u32", or "u32[]" for an array. */
static bool parse_kind(const char *name, ingot_gguf_value *value) {
    const size_t size = strcspn(name, "[");
    if (name[size] && strcmp(name + size, "[]")) return false;
    for (ingot_gguf_kind kind = 0; ingot_gguf_kind_name(kind); kind++) {
        if (kind == INGOT_GGUF_ARRAY ||
            !ingot_text_is((ingot_text){name, size}, ingot_gguf_kind_name(kind)))
            continue;
        value->kind = kind;
        value->is_array = name[size];
        return true;
    }
    return false;
}

/* The kinds that converters give such values, and so that loaders expect. */
static ingot_gguf_kind guess_kind(const char *text) {
    if (!strcmp(text, "true") || !strcmp(text, "false")) return INGOT_GGUF_BOOL;
    static const ingot_gguf_kind kinds[] = {INGOT_GGUF_U32, INGOT_GGUF_I32, INGOT_GGUF_I64,
                                            INGOT_GGUF_U64, INGOT_GGUF_F32};
    /* Digits that a number would not keep, as in 007 or 0x1f, make it text. */
    const bool is_plain = !text[strspn(text, "0123456789+-.eE")] &&
                          !(text[0] == '0' && text[1] >= '0' && text[1] <= '9');
    uint64_t bits = 0;
    for (size_t i = 0; is_plain && i < COUNT_OF(kinds); i++) {
        if (parse_number(text, kinds[i], &bits)) return kinds[i];
    }
    return INGOT_GGUF_STRING;
}

/* The specification and the converters fix some keys' kinds, whatever a value looks like. */
static bool take_standard_kind(const char *key, ingot_gguf_value *value) {
    static const struct {
        const char *pattern, *kind; /* the first match decides; a NULL kind is guessed */
    } standard[] = {{"general.@(tags|languages|datasets)", "string[]"},
                    {"general.sampling.@(top_k|penalty_last_n|mirostat)", "i32"},
                    {"general.sampling.sequence", "string"},
                    {"general.sampling.@(temp|top_p|min_p|xtc_*|penalty_repeat|mirostat_*)", "f32"},
                    {"general.sampling.*", NULL},
                    {"general.@(alignment|file_type|quantization_version|*.count)", NULL},
                    {"general.*", "string"},
                    {"*.rope.@(freq_base*|scale|scale_linear|scaling.*factor)", "f32"},
                    {"*.attention.@(*_epsilon|max_alibi_bias|clamp_kqv|scale)", "f32"},
                    {"@(*_softcapping|adapter.lora.alpha)", "f32"}};
    for (size_t i = 0; i < COUNT_OF(standard); i++) {
        if (fnmatch(standard[i].pattern, key, FNM_EXTMATCH)) continue;
        return standard[i].kind && parse_kind(standard[i].kind, value);
    }
    return false;
}

/* A new standard list may be given as its one item. */
static bool is_lone_item(const char *key, ingot_text text) {
    json_t *parsed = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    const bool is_list = json_is_array(parsed);
    json_decref(parsed);
    if (!is_list && text_starts_with(text, "["))
        cli_warn("%s: not a JSON array, so it is set as one item", key);
    return !is_list;
}

/* llama.cpp's --override-kv puts the kind before the value, as in KEY=int:1. */
static void refuse_override_syntax(const char *key, const char *text) {
    static const char *const prefixes[] = {"int:", "float:", "bool:", "str:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(text, prefixes[i], strlen(prefixes[i]))) continue;
        cli_usage_error("%s=%s: drop '%s', or write %s:string=%s to keep it", key, text,
                        prefixes[i], key, text);
    }
}

void assign_key(ingot_gguf_writer *writer, const ingot_gguf *input, const char *assignment,
                bool from_file) {
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment || equals - assignment > INGOT_GGUF_MAX_NAME) {
        cli_usage_error("%s: expected KEY=%s", assignment, from_file ? "FILE" : "VALUE");
    }
    char key[INGOT_GGUF_MAX_NAME + 1];
    snprintf(key, sizeof key, "%.*s", (int)(equals - assignment), assignment);
    char *colon = ingot_gguf_find(input, key) ? NULL : strrchr(key, ':');
    if (colon) *colon = '\0';

    ingot_gguf_value value = {.key = ingot_text_of(key), .kind = INGOT_GGUF_STRING, .count = 1};
    const ingot_gguf_value *older = ingot_gguf_find(input, key);
    if (colon) {
        if (!parse_kind(colon + 1, &value)) {
            cli_usage_error(
                "%s: '%s' is not a kind such as string, bool, u32, i32, f32 or string[]", key,
                colon + 1);
        }
    } else if (older) {
        if (older->kind == INGOT_GGUF_ARRAY)
            cli_usage_error("%s holds arrays of arrays; KEY:KIND=VALUE gives it another kind", key);
        value.kind = older->kind;
        value.is_array = older->is_array;
    } else if (!take_standard_kind(key, &value) && !from_file) {
        value.kind = guess_kind(equals + 1);
        if (equals[1] == '[') cli_warn("%s is set as text; %s:KIND[]= makes an array", key, key);
    }
    if (!colon && !from_file) refuse_override_syntax(key, equals + 1);

    ingot_bytes contents = from_file ? cli_read_text(equals + 1) : (ingot_bytes){0}, data = {0};
    const ingot_text text =
        from_file ? text_without_mark(text_of_bytes(contents)) : ingot_text_of(equals + 1);
    if (value.is_array && (colon || older || !is_lone_item(key, text))) {
        append_array(&data, &value, text);
    } else {
        append_element(&data, &value, text);
    }
    value.data = (const uint8_t *)data.data;
    value.size = data.size;
    ingot_gguf_set(writer, &value);
    if (!older)
        cli_detail("%s is new, and is set as %s%s", key, ingot_gguf_kind_name(value.kind),
                   value.is_array ? "[]" : "");
    ingot_bytes_free(&data);
    ingot_bytes_free(&contents);
}
