/* What tokenizer.json does to text before it merges. A step that GGUF cannot express is an error.
 */
#include <string.h>

#include "convert/tokenizer/vocabulary.h"
#include "text/tokenizer/pretokenizers.h"

/* A part is one step or a sequence of them. NULL past the last. */
static const json_t *step_at(const json_t *tokenizer, const char *part, size_t index) {
    const json_t *whole = convert_setting(tokenizer, part);
    const json_t *steps = convert_setting(whole, "normalizers|pretokenizers|processors");
    if (steps) return json_array_get(steps, index);
    return index ? NULL : whole;
}

static bool has(const json_t *step, const char *key, const char *choices) {
    return convert_is_one_of(convert_json_string(step, key), choices);
}

const json_t *convert_find_step(const json_t *tokenizer, const char *part, const char *type) {
    const json_t *step;
    for (size_t i = 0; (step = step_at(tokenizer, part, i)); i++) {
        if (has(step, "type", type)) break;
    }
    return step;
}

static bool refuse(converter *c, const char *part, const json_t *step) {
    return convert_fail(c, "tokenizer.json: its %.100s %s is not supported",
                        convert_json_string(step, "type"), part);
}

/* Sets `pattern`, unless the step cuts nothing. False for a step of another kind. */
static bool read_pattern(const json_t *step, ingot_text *pattern) {
    if (has(step, "type", "ByteLevel")) {
        if (!json_is_false(json_object_get(step, "use_regex"))) {
            *pattern = ingot_text_of(PRETOKENIZER_BYTE_LEVEL);
        }
        return !json_is_true(json_object_get(step, "add_prefix_space"));
    }
    if (has(step, "type", "Digits")) {
        const bool is_each = json_is_true(json_object_get(step, "individual_digits"));
        *pattern = ingot_text_of(is_each ? PRETOKENIZER_EACH_DIGIT : PRETOKENIZER_DIGITS);
        return true;
    }
    /* Keeping only the matches is the same as isolating them for the patterns that are published
     * that way, which leave no gaps. */
    const bool is_inverted = json_is_true(json_object_get(step, "invert"));
    *pattern = text_of_json(json_object_get(json_object_get(step, "pattern"), "Regex"));
    return has(step, "type", "Split") && pattern->data &&
           has(step, "behavior", is_inverted ? "Isolated|Removed" : "Isolated");
}

bool convert_describe_byte_level(converter *c, const convert_vocabulary *v) {
    const json_t *step;
    for (size_t i = 0; (step = step_at(v->tokenizer, "normalizer", i)); i++) {
        if (!has(step, "type", "NFC")) return refuse(c, "normalizer", step);
        ingot_gguf_set_bool(c->writer, "tokenizer.ggml.normalizer.nfc", true);
    }
    ingot_text patterns[PRETOKENIZER_MAX_PATTERNS + 1] = {{"", 0}};
    size_t count = 0;
    for (size_t i = 0; (step = step_at(v->tokenizer, "pre_tokenizer", i)); i++) {
        ingot_text pattern = {0};
        if (!read_pattern(step, &pattern)) return refuse(c, "pre-tokenizer", step);
        if (pattern.data && count < COUNT_OF(patterns)) patterns[count++] = pattern;
    }
    const json_t *model = json_object_get(v->tokenizer, "model");
    const bool ignores_merges = json_is_true(json_object_get(model, "ignore_merges"));
    const char *name = pretokenizer_identify(patterns, count, ignores_merges);
    if (!name) {
        return convert_fail(c, "tokenizer.json: unknown pre-tokenizer%s, first pattern %.*s",
                            ignores_merges ? " with ignore_merges" : "", TEXT_ARGS(patterns[0]));
    }
    ingot_gguf_set_string(c->writer, "tokenizer.ggml.pre", ingot_text_of(name));
    return true;
}

bool convert_read_space_marking(converter *c, convert_vocabulary *v) {
    const json_t *step;
    for (size_t i = 0; (step = step_at(v->tokenizer, "normalizer", i)); i++) {
        if (has(step, "type", "Prepend") && has(step, "prepend", SPACE_MARK)) {
            v->adds_space = true;
        } else if (!has(step, "type", "Replace") || !has(step, "content", SPACE_MARK) ||
                   !has(json_object_get(step, "pattern"), "String", " ")) {
            return refuse(c, "normalizer", step);
        }
    }
    for (size_t i = 0; (step = step_at(v->tokenizer, "pre_tokenizer", i)); i++) {
        if (has(step, "type", "Metaspace") && json_is_false(json_object_get(step, "split"))) {
            v->adds_space |= !has(step, "prepend_scheme", "never");
        } else if (!has(step, "type", "Split") ||
                   !has(json_object_get(step, "pattern"), "String", " ")) {
            /* A split at spaces is harmless: none is left after the normalizer. */
            return refuse(c, "pre-tokenizer", step);
        }
    }
    return true;
}
