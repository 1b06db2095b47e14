/* Compiled grammars, kept so that the requests that share one also share what it has learned. */
#ifndef INGOT_CMD_RUN_GRAMMARS_H
#define INGOT_CMD_RUN_GRAMMARS_H

#include "ingot.h"

typedef struct stored_grammar {
    ingot_grammar *grammar;
    int users; /* decrease it when done with the grammar */
    bool is_schema;
    struct stored_grammar *next; /* used less recently */
    char source[];
} stored_grammar;

/* Start from {tokenizer}. */
typedef struct {
    const ingot_tokenizer *tokenizer;
    ingot_grammar_vocabulary *vocabulary;
    stored_grammar *first;
} grammar_store;

/* Counts the caller among the grammar's users. */
stored_grammar *grammars_get(grammar_store *store, const char *source, bool is_schema,
                             ingot_error *error);
void grammars_free(grammar_store *store);

#endif
