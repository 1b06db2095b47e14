/* One word to tokens: start from its characters, and keep joining the best pair of neighbours. */
#ifndef INGOT_TEXT_TOKENIZER_MERGER_H
#define INGOT_TEXT_TOKENIZER_MERGER_H

#include "text/tokenizer/vocabulary.h"

typedef struct {
    uint32_t start, size;   /* in the spelling */
    int32_t previous, next; /* -1 at the ends */
    uint32_t rank;          /* of joining the next symbol; lower is sooner */
} merger_symbol;

/* Memory that is reused from word to word. Start from {tokenizer}. */
typedef struct {
    const ingot_tokenizer *tokenizer;
    char *spelling, *pair; /* the word as the vocabulary spells it; a merge being looked up */
    merger_symbol *symbols;
    uint64_t *queue; /* a heap of ranks above symbol numbers, so that the leftmost wins a tie */
    size_t spelling_size, symbol_count, queue_size;
    size_t spelling_capacity, pair_capacity, symbol_capacity, queue_capacity;
} merger;

/* Appends the tokens of `word`, or with `after_space` those of a space and `word`. */
bool merger_run(merger *self, bool after_space, ingot_text word, ingot_tokens *tokens,
                ingot_error *error);
void merger_free(merger *self);

#endif
