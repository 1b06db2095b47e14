/* From what the user said to the tokens of a prompt. */
#ifndef INGOT_CMD_RUN_PROMPT_H
#define INGOT_CMD_RUN_PROMPT_H

#include "run/engine.h"
#include "run/settings.h"

/* Turns of the user and the assistant, from the user's first. Or `messages`, unless that is NULL: a
 * JSON array of objects with a "role" and a "content". */
typedef struct {
    const ingot_text *turns;
    size_t turn_count;
    json_t *messages;
} conversation;

/* Start from {0}. */
typedef struct {
    ingot_bytes text;
    ingot_bytes is_literal; /* as ingot_chat_render gives it */
    bool is_templated;
} rendered_prompt;

/* If they have, it stands in for the settings' own. */
bool prompt_has_system_message(const json_t *messages);
bool prompt_render(run_engine *engine, const run_settings *settings, conversation said,
                   rendered_prompt *prompt, ingot_error *error);
bool prompt_tokenize(const run_engine *engine, const rendered_prompt *prompt, ingot_tokens *tokens,
                     ingot_error *error);
void prompt_free(rendered_prompt *prompt);

/* The text of PROMPT, -p or -f. Its data is NULL where none was given. */
ingot_bytes prompt_from_options(const run_options *options);
/* Appends `text` to an instruction: after a blank line, unless either is empty. */
void prompt_join(ingot_bytes *instruction, ingot_text text);

#endif
