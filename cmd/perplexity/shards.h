/* A shard's output is a JSON line for each model and text, with every token's score. Merging
 * puts those back in order, so it prints exactly what one process would have. */
#ifndef INGOT_CMD_PERPLEXITY_SHARDS_H
#define INGOT_CMD_PERPLEXITY_SHARDS_H

#include "perplexity/result.h"

/* The results of model number `model` on each text. */
void shards_print(const result *results, size_t count, size_t model,
                  const perplexity_options *options);

/* Returns the exit code. */
int shards_merge(const perplexity_options *options);

#endif
