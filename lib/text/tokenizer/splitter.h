/* Cuts text into words by a pre-tokenizer's patterns. */
#ifndef INGOT_TEXT_TOKENIZER_SPLITTER_H
#define INGOT_TEXT_TOKENIZER_SPLITTER_H

#include "text/tokenizer/pretokenizers.h"

typedef struct splitter splitter;

splitter *splitter_create(const pretokenizer *rules, ingot_error *error);
void splitter_free(splitter *self);

/* Gives `take` the words, which are never empty and together make up `text`, until it fails. A
 * byte of broken UTF-8 counts as a control character. */
bool splitter_run(const splitter *self, ingot_text text,
                  bool (*take)(void *context, ingot_text word), void *context, ingot_error *error);

#endif
