/* The command line of ingot-perplexity. */
#ifndef INGOT_CMD_PERPLEXITY_OPTIONS_H
#define INGOT_CMD_PERPLEXITY_OPTIONS_H

#include "common/cli.h"

typedef struct {
    cli_list models; /* with --merge, the shards' outputs */
    cli_list texts;  /* or, with `has_ids`, lists of token ids */
    bool has_ids;
    ingot_model_options model, base_model;
    const char *base;                   /* a model to compare with */
    const char *logits_in, *logits_out; /* llama.cpp's file of a base's predictions */
    int context;                        /* 0 if not given */
    int chunks;                         /* of each text; 0 or less for all */
    int stride;                         /* 0 for llama-perplexity's method */
    int shard, shard_count;             /* the count is 0 without --shard */
    float max_divergence;               /* negative for no limit */
    bool json, per_token, score, merge, force;
} perplexity_options;

/* Exits on wrong usage. The result lasts as long as the program. */
const perplexity_options *options_parse(int argc, char **argv);

#endif
