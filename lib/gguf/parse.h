/* Checking one mapped file and listing what it holds. Errors do not name the file. */
#ifndef INGOT_GGUF_PARSE_H
#define INGOT_GGUF_PARSE_H

#include "gguf/format.h"

/* Names and data point into the mapping. */
typedef struct {
    int version;
    ingot_gguf_value *values;
    size_t value_count;
    gguf_index keys;
    ingot_gguf_tensor *tensors;
    size_t tensor_count;
} gguf_contents;

/* Free `contents` whatever the result. */
bool gguf_parse(file_mapping mapping, bool any_type, gguf_contents *contents, ingot_error *error);
void gguf_contents_free(gguf_contents *contents);

/* For a file that does not start as GGUF does: what it is instead, and what to do about it. */
const char *gguf_diagnose(file_mapping mapping);

#endif
