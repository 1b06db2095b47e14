/* Reading whole files and writing them atomically. Errors name the path. */
#ifndef INGOT_BASE_FILE_H
#define INGOT_BASE_FILE_H

#include "ingot/base.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} file_mapping;

bool file_map(const char *path, file_mapping *mapping, ingot_error *error);
void file_unmap(file_mapping *mapping);

/* Appends the file's bytes, gunzipped if need be; "-" is standard input. More than `limit` bytes
 * is an error. */
bool file_read(const char *path, size_t limit, ingot_bytes *bytes, ingot_error *error);

/* Whether both paths exist and reach one file, by any link or spelling. */
bool file_is_same(const char *first, const char *second);

/* A file that takes its name only once it is complete and synced. Until then, even after a kill,
 * an older file of that name stays whole and nothing else is left behind. */
typedef struct file_output file_output;

/* Fails unless the file system has room for `size` bytes; pass 0 where the size is not known. */
file_output *file_output_create(const char *path, uint64_t size, ingot_error *error);
bool file_output_write(file_output *output, const void *data, size_t size, ingot_error *error);
/* Both free `output`, whatever the result. */
bool file_output_commit(file_output *output, ingot_error *error);
void file_output_discard(file_output *output);

#endif
