#include "grammar_fuzz.h"

#include <math.h>
#include <stdlib.h>

enum { STEPS = 12 };

static bool take_step(ingot_matcher *matcher, int32_t size, unsigned short *seed) {
    ingot_error error;
    float *logits = calloc(size, sizeof *logits);
    bool is_fine = logits && ingot_matcher_mask(matcher, logits, size, &error), is_allowed = false;
    for (int32_t token = (int32_t)(nrand48(seed) % size); is_fine && !is_allowed;
         token = (token + 1) % size) {
        is_fine = ingot_matcher_allows(matcher, token, &is_allowed, &error);
        if (is_fine && is_allowed == !!isinf(logits[token])) abort();
        if (is_fine && is_allowed) is_fine = ingot_matcher_accept(matcher, token, &error);
    }
    free(logits);
    return is_fine;
}

void grammar_fuzz(grammar_compiler *compile, ingot_text source) {
    static ingot_gguf *file;
    static ingot_tokenizer *tokenizer;
    static ingot_grammar_vocabulary *vocabulary;
    ingot_error error;
    if (!vocabulary) {
        file = ingot_gguf_open("tests/data/toy.gguf", 0, &error);
        tokenizer = file ? ingot_tokenizer_load(file, &error) : NULL;
        vocabulary = tokenizer ? ingot_grammar_vocabulary_create(tokenizer, &error) : NULL;
        if (!vocabulary) abort();
    }
    ingot_grammar *grammar = compile(vocabulary, source, &error);
    ingot_matcher *matcher = grammar ? ingot_matcher_create(grammar, &error) : NULL;
    unsigned short seed[3] = {(unsigned short)source.size};
    for (int i = 0; matcher && i < STEPS; i++) {
        if (!take_step(matcher, ingot_tokenizer_size(tokenizer), seed)) break;
    }
    ingot_matcher_free(matcher);
    ingot_grammar_free(grammar);
}
