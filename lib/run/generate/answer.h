/* From a completion's tokens to its text and reasoning. */
#ifndef INGOT_RUN_GENERATE_ANSWER_H
#define INGOT_RUN_GENERATE_ANSWER_H

#include "ingot/generate.h"

typedef enum {
    ANSWER_UNDECIDED, /* the tokens so far, held in `reasoning`, may yet open a reasoning block */
    ANSWER_REASONING,
    ANSWER_AFTER_REASONING, /* white space is dropped until the text starts */
    ANSWER_TEXT,
    ANSWER_STOPPED /* at a stop string */
} answer_phase;

typedef struct {
    const ingot_tokenizer *tokenizer;
    const ingot_request *request;
    ingot_completion *completion;
    answer_phase phase;
    ingot_text closer; /* of the open reasoning block */
} answer_builder;

bool answer_start(answer_builder *answer, ingot_error *error);
/* Takes in the completion's last token. */
bool answer_extend(answer_builder *answer, ingot_error *error);
/* Settles what was held back. */
bool answer_finish(answer_builder *answer, ingot_error *error);

#endif
