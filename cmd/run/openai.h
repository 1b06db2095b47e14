/* The lines of OpenAI's batch files. */
#ifndef INGOT_CMD_RUN_OPENAI_H
#define INGOT_CMD_RUN_OPENAI_H

#include "run/record.h"

/* Sets the record's format, and `*fields` to its body as one of our own records would say it. The
 * record owns them. */
bool openai_translate(batch_record *record, json_t **fields, ingot_error *error);

json_t *openai_answer(const batch_record *record, const run_engine *engine);
/* Takes over `message`. */
json_t *openai_error(const batch_record *record, json_t *message);

#endif
