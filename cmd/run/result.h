/* A completion as JSON. */
#ifndef INGOT_CMD_RUN_RESULT_H
#define INGOT_CMD_RUN_RESULT_H

#include "run/task.h"

/* Adds the keys of --json, all but "timings", to `object`, and returns it. */
json_t *result_add(json_t *object, const run_engine *engine, const run_task *task, int index);

/* For each token {"id", "token", "logprob", "bytes", "top_logprobs"}, as OpenAI has them. */
json_t *result_logprobs(const run_engine *engine, const ingot_completion *completion);

json_t *result_text(const ingot_bytes *bytes);
const char *result_finish_reason(const ingot_completion *completion);

/* Appends `object` as one line, and releases it. */
void result_append_line(ingot_bytes *lines, json_t *object, size_t flags);

#endif
