/* Turning what a file holds into text and JSON. */
#ifndef INGOT_CMD_INSPECT_SHOW_H
#define INGOT_CMD_INSPECT_SHOW_H

#include "common/cli.h"

/* Returned by value, so that one printf can take several. */
typedef struct {
    char text[96];
} phrase;

phrase show_bytes(uint64_t bytes);
phrase show_type(uint32_t type);
phrase show_shape(const ingot_gguf_tensor *tensor);
/* "u32", or "string[32000]". */
phrase show_kind(const ingot_gguf_value *value);

/* Prints one line, with control codes escaped. */
void show_line(const char *format, ...) PRINTF_LIKE(1);

/* Prints the start of a value, within one line. */
void show_brief_value(const ingot_gguf_value *value);

json_t *value_to_json(const ingot_gguf_value *value);
/* A long or nested array becomes {"kind", "count"}. */
json_t *value_to_brief_json(const ingot_gguf_value *value);

#endif
