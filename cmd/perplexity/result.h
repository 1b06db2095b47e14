/* One model's scores on one text, and their printing. */
#ifndef INGOT_CMD_PERPLEXITY_RESULT_H
#define INGOT_CMD_PERPLEXITY_RESULT_H

#include "perplexity/evaluate.h"

typedef struct {
    const char *model, *base; /* the base is NULL without one */
    const char *text;         /* NULL for the total over several */
    uint64_t text_hash;
    int context, stride;
    size_t chunks; /* in all shards together */
    token_score *scores;
    size_t count;
} result;

/* Prints one model's results on each text, and their total if there are several. False if a mean
 * divergence is above the limit. */
bool results_print(const result *results, size_t count, bool name_model,
                   const perplexity_options *options);

/* `tokenizer` may be NULL. */
void result_print_tokens(const result *self, const int32_t *ids, const ingot_tokenizer *tokenizer,
                         bool as_json);

#endif
