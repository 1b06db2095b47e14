/* --score: the log-probability of each record's continuation or choices. */
#ifndef INGOT_CMD_PERPLEXITY_SCORE_H
#define INGOT_CMD_PERPLEXITY_SCORE_H

#include "perplexity/options.h"

/* Returns the exit code. */
int score_records(const perplexity_options *options);

#endif
