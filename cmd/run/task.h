/* One prompt with its settings, and the completions asked of it. */
#ifndef INGOT_CMD_RUN_TASK_H
#define INGOT_CMD_RUN_TASK_H

#include "run/prompt.h"

/* Start from {.settings = given_settings}. Give it a prompt, prepare it, and submit. */
typedef struct {
    run_settings settings;
    ingot_tokens prompt;
    ingot_request request; /* of the first completion */
    ingot_text *stops, *breakers;
    ingot_logit_bias *biases;
    stored_grammar *grammar;

    const ingot_completion **completions; /* settings.count of them */
    int submitted;
} run_task;

bool task_set_prompt(run_task *task, run_engine *engine, conversation said, ingot_error *error);
/* Needs settings that passed settings_check. */
bool task_prepare(run_task *task, run_engine *engine, uint64_t seed, ingot_error *error);
/* Submits further completions, while the engine has use for them. */
bool task_submit(run_task *task, run_engine *engine, ingot_error *error);
/* Warns where a completion ended sooner than the user can have meant. `place` opens the message. */
void task_warn_if_cut(const run_task *task, int index, const char *place);
void task_free(run_task *task);

/* Dies if the command line's own settings can serve no prompt, as with a bad schema. Returns the
 * picks that they need. */
int task_try_settings(run_engine *engine);

#endif
