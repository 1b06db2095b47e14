/* Usage: walk_grammar MODEL
 * Each line of standard input is a job: {"gbnf" or "schema": source, "texts": [...], "walks": N}.
 * It gets a line of {"error"}, or of {"matches": a boolean for each text, "walks": N random texts}.
 * Each step of a walk also checks the mask against asking for single tokens. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingot/grammar.h"

enum { LONGEST_WALK = 3000, PROBES = 8 };

static const ingot_tokenizer *tokenizer;
static ingot_error error;
static unsigned short seed[3] = {1, 2, 3};

static void require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "walk_grammar: %s\n", message);
    exit(1);
}

static ingot_text text_of(const json_t *string) {
    return (ingot_text){json_string_value(string), json_string_length(string)};
}

static bool allows(ingot_matcher *matcher, int32_t token) {
    bool is_allowed = false;
    require(ingot_matcher_allows(matcher, token, &is_allowed, &error), error.message);
    return is_allowed;
}

static json_t *match(const ingot_matcher *start, ingot_text text) {
    ingot_tokens tokens = {0};
    ingot_matcher *matcher = ingot_matcher_copy(start, &error);
    require(matcher && ingot_tokenize(tokenizer, text, INGOT_PARSE_SPECIAL, &tokens, &error),
            error.message);
    size_t taken = 0;
    while (taken < tokens.count && allows(matcher, tokens.ids[taken])) {
        require(ingot_matcher_accept(matcher, tokens.ids[taken++], &error), error.message);
    }
    const bool matches = taken == tokens.count && ingot_matcher_may_end(matcher);
    ingot_tokens_free(&tokens);
    ingot_matcher_free(matcher);
    return json_boolean(matches);
}

/* Favours the tokens that close something, more so as the walk goes on, so that walks end. */
static int32_t choose(const float *logits, int32_t size, int steps) {
    const bool hurries = nrand48(seed) % 200 < steps + 10;
    int32_t chosen = -1;
    double total = 0;
    for (int32_t id = 0; id < size; id++) {
        if (isinf(logits[id])) continue;
        const ingot_text text = ingot_token_bytes(tokenizer, id);
        const bool closes = ingot_token_ends_generation(tokenizer, id) ||
                            (text.size == 1 && strchr("\"]}", text.data[0]));
        const double weight = hurries && closes ? size * 10 : 1;
        total += weight;
        if (erand48(seed) * total < weight) chosen = id;
    }
    return chosen;
}

/* JSON null if the walk does not end. */
static json_t *walk(const ingot_matcher *start) {
    const int32_t size = ingot_tokenizer_size(tokenizer);
    float *logits = malloc(size * sizeof *logits);
    ingot_matcher *matcher = ingot_matcher_copy(start, &error);
    require(logits && matcher, "out of memory");
    ingot_bytes text = {0};
    json_t *result = json_null();
    for (int steps = 0; steps < LONGEST_WALK; steps++) {
        memset(logits, 0, size * sizeof *logits);
        require(ingot_matcher_mask(matcher, logits, size, &error), error.message);
        for (int i = 0; i < PROBES; i++) {
            const int32_t probe = (int32_t)(nrand48(seed) % size);
            require(allows(matcher, probe) == !isinf(logits[probe]), "the mask is wrong");
        }
        const int32_t token = choose(logits, size, steps);
        require(ingot_matcher_accept(matcher, token, &error), error.message);
        if (ingot_token_ends_generation(tokenizer, token)) {
            result = json_stringn(text.size ? text.data : "", text.size);
            require(result, "a walk is not UTF-8");
            break;
        }
        const ingot_text bytes = ingot_token_bytes(tokenizer, token);
        require(ingot_bytes_append(&text, bytes.data, bytes.size, &error), error.message);
    }
    ingot_bytes_free(&text);
    ingot_matcher_free(matcher);
    free(logits);
    return result;
}

static json_t *answer(const ingot_grammar_vocabulary *vocabulary, const json_t *job) {
    const json_t *gbnf = json_object_get(job, "gbnf"), *texts = json_object_get(job, "texts");
    ingot_grammar *grammar = gbnf
                                 ? ingot_grammar_from_gbnf(vocabulary, text_of(gbnf), &error)
                                 : ingot_grammar_from_schema(
                                       vocabulary, text_of(json_object_get(job, "schema")), &error);
    if (!grammar) return json_pack("{ss}", "error", error.message);
    ingot_matcher *start = ingot_matcher_create(grammar, &error);
    require(start, error.message);
    json_t *matches = json_array(), *walks = json_array();
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_array_append_new(matches, match(start, text_of(json_array_get(texts, i))));
    }
    for (json_int_t i = json_integer_value(json_object_get(job, "walks")); i > 0; i--) {
        json_array_append_new(walks, walk(start));
    }
    ingot_matcher_free(start);
    ingot_grammar_free(grammar);
    return json_pack("{soso}", "matches", matches, "walks", walks);
}

int main(int count, char **arguments) {
    require(count == 2, "usage: walk_grammar MODEL");
    ingot_gguf *file = ingot_gguf_open(arguments[1], 0, &error);
    ingot_tokenizer *loaded = file ? ingot_tokenizer_load(file, &error) : NULL;
    ingot_grammar_vocabulary *vocabulary =
        loaded ? ingot_grammar_vocabulary_create(loaded, &error) : NULL;
    require(vocabulary, error.message);
    tokenizer = loaded;
    for (json_t *job; (job = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *result = answer(vocabulary, job);
        json_dumpf(result, stdout, 0);
        putchar('\n');
        json_decref(result);
        json_decref(job);
    }
    ingot_grammar_vocabulary_free(vocabulary);
    ingot_tokenizer_free(loaded);
    ingot_gguf_close(file);
    return 0;
}
