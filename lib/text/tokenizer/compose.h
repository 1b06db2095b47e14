/* Unicode's normalization form C, for text that may hold broken UTF-8. */
#ifndef INGOT_TEXT_TOKENIZER_COMPOSE_H
#define INGOT_TEXT_TOKENIZER_COMPOSE_H

#include "ingot/base.h"

/* Appends the composed text to an empty `composed`, or leaves that empty where nothing changes.
 * Broken bytes stay as they are. */
bool compose_text(ingot_text text, ingot_bytes *composed, ingot_error *error);

#endif
