/* --batch and --lines: many prompts over one load of the model. */
#ifndef INGOT_CMD_RUN_BATCH_H
#define INGOT_CMD_RUN_BATCH_H

#include "run/engine.h"

/* Starts the engine, answers every line of the shard, and returns the exit code. */
int batch_run(run_engine *engine, int sequences);

#endif
