/* The file of --prompt-cache. */
#ifndef INGOT_CMD_RUN_CACHE_H
#define INGOT_CMD_RUN_CACHE_H

#include "run/engine.h"

/* Before the first request: loads the cache, and renews it if it does not hold this prompt. Later
 * calls do nothing. */
void cache_settle(run_engine *engine, const ingot_tokens *prompt);

#endif
