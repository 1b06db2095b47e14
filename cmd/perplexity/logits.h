/* Reading and writing llama.cpp's logits file. Every function without an error dies on failure. */
#ifndef INGOT_CMD_PERPLEXITY_LOGITS_H
#define INGOT_CMD_PERPLEXITY_LOGITS_H

#include "base/file.h"
#include "perplexity/options.h"

typedef struct {
    const char *path;
    ingot_logits_header header;
    int descriptor;      /* when reading */
    file_output *output; /* when writing */
} logits_file;

/* Rows are read on demand and never mapped, so that memory does not grow with the file. */
logits_file logits_open(const char *path);
ingot_tokens logits_read_ids(const logits_file *file);
/* Safe from several threads. */
bool logits_read_row(const logits_file *file, uint64_t row, uint8_t *bytes, ingot_error *error);

/* Before any work: dies if writing would replace an input, or any file without --force. */
void logits_check_target(const perplexity_options *options);
logits_file logits_create(const char *path, ingot_logits_header header, const int32_t *ids);
void logits_write(const logits_file *file, const void *data, size_t size);

/* Gives a written file its name. */
void logits_close(logits_file *file);

#endif
