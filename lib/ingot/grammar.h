/* Constrained generation: grammars, and the tokens that they allow. See ingot-grammar(7). */
#ifndef INGOT_GRAMMAR_H
#define INGOT_GRAMMAR_H

#include "ingot/tokenizer.h"

/* A tokenizer's tokens, indexed for matching. One serves any number of grammars and threads. It
 * borrows the tokenizer. */
typedef struct ingot_grammar_vocabulary ingot_grammar_vocabulary;

ingot_grammar_vocabulary *ingot_grammar_vocabulary_create(const ingot_tokenizer *tokenizer,
                                                          ingot_error *error);
void ingot_grammar_vocabulary_free(ingot_grammar_vocabulary *vocabulary);

/* A compiled grammar. It borrows its vocabulary. It caches what its matchers learn, so a grammar
 * and all of its matchers belong to one thread at a time. */
typedef struct ingot_grammar ingot_grammar;

ingot_grammar *ingot_grammar_from_gbnf(const ingot_grammar_vocabulary *vocabulary, ingot_text gbnf,
                                       ingot_error *error);
/* `schema` is the text of a JSON Schema. A keyword that cannot be enforced is an error. */
ingot_grammar *ingot_grammar_from_schema(const ingot_grammar_vocabulary *vocabulary,
                                         ingot_text schema, ingot_error *error);
/* Free its matchers first. */
void ingot_grammar_free(ingot_grammar *grammar);

/* One sequence's place in a grammar. A token that ends generation is allowed exactly where the
 * text may end. Other control tokens are allowed only where the grammar names them. */
typedef struct ingot_matcher ingot_matcher;

ingot_matcher *ingot_matcher_create(ingot_grammar *grammar, ingot_error *error);
ingot_matcher *ingot_matcher_copy(const ingot_matcher *matcher, ingot_error *error);
void ingot_matcher_free(ingot_matcher *matcher);

/* Sets `*is_allowed` to whether `token` may come next. Its cost follows the token's length. This
 * and the two below fail when memory or a stated limit runs out, leaving the matcher unchanged. */
bool ingot_matcher_allows(ingot_matcher *matcher, int32_t token, bool *is_allowed,
                          ingot_error *error);

/* Sets to -INFINITY each of `count` logits, indexed by token, whose token may not come next. It is
 * an error if none may. */
bool ingot_matcher_mask(ingot_matcher *matcher, float *logits, size_t count, ingot_error *error);

/* Moves past `token`. It is an error if the token is not allowed. */
bool ingot_matcher_accept(ingot_matcher *matcher, int32_t token, ingot_error *error);

/* Whether the tokens accepted so far are a whole text of the grammar. */
bool ingot_matcher_may_end(const ingot_matcher *matcher);

#endif
