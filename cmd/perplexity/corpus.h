/* A text, its tokens, and the windows that this process scores. Every function dies on failure. */
#ifndef INGOT_CMD_PERPLEXITY_CORPUS_H
#define INGOT_CMD_PERPLEXITY_CORPUS_H

#include "perplexity/evaluate.h"

typedef struct {
    const char *name;
    uint64_t hash;
    ingot_bytes text; /* data is NULL if the tokens were given */
    ingot_tokens tokens;

    window *windows;
    size_t window_count, score_count;
    size_t chunks; /* in all shards together */
} corpus;

corpus corpus_read(const char *path, bool has_ids);
corpus corpus_of_ids(const char *name, ingot_tokens tokens);
void corpus_free(corpus *self);

/* Tokenizes a text anew, and checks that the model knows every id. */
void corpus_tokenize(corpus *self, const subject *model, const ingot_tokenizer *tokenizer);

/* Cuts at most `limit` chunks, unless that is 0 or less. `tokenizer` may be NULL from here on. */
void corpus_cut(corpus *self, int context, int limit, const ingot_tokenizer *tokenizer,
                const perplexity_options *options);

/* A score for each token that the windows predict, with its position and size. */
token_score *corpus_new_scores(const corpus *self, const ingot_tokenizer *tokenizer);

#endif
