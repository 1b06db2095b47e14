/* Printing a task's completions on standard output, as they grow. */
#ifndef INGOT_CMD_RUN_STREAM_H
#define INGOT_CMD_RUN_STREAM_H

#include <signal.h>

#include "run/task.h"

/* A signal handler sets this to end the completion early. */
extern volatile sig_atomic_t stream_is_interrupted;

/* Runs the engine until completion `index` of a prepared task has been printed. False, with an
 * error, if the task was refused or the completion failed. */
bool stream_completion(run_engine *engine, run_task *task, int index, ingot_error *error);

#endif
