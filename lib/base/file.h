/* Reading whole files and writing them atomically. Errors name the path. */
#ifndef INGOT_BASE_FILE_H
#define INGOT_BASE_FILE_H

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/error.h"

/* For a system call on `path` that has just failed. */
#define FAIL_ERRNO(error, path) FAIL(error, "%s: %s", path, strerror(errno))

typedef struct {
    const uint8_t *data;
    size_t size;
} file_mapping;

static inline ingot_text file_text(file_mapping mapping) {
    return (ingot_text){(const char *)mapping.data, mapping.size};
}

bool file_map(const char *path, file_mapping *mapping, ingot_error *error);
void file_unmap(file_mapping *mapping);
/* Gives up part of a mapping's memory. The pages come back if they are read again. */
void file_drop_pages(const uint8_t *start, const uint8_t *end);

/* Appends the file's bytes, gunzipped if need be; "-" is standard input. More than `limit` bytes
 * is an error. */
bool file_read(const char *path, size_t limit, ingot_bytes *bytes, ingot_error *error);

/* Whether both paths exist and reach one file, by any link or spelling. */
bool file_is_same(const char *first, const char *second);

/* Formats a path, and fails if it does not fit. */
bool file_path(char path[PATH_MAX], ingot_error *error, const char *format, ...) PRINTF_LIKE(3);

/* Makes the folder and those above it. */
bool file_make_folder(const char *path, ingot_error *error);

/* The path of `name` in ingot's cache, which may not exist yet. */
bool file_cache_path(char path[PATH_MAX], const char *name, ingot_error *error);

/* What follows the last slash. */
const char *file_base_name(const char *path);

/* Fails, without naming a path, if the folder's file system has less than `size` bytes free. */
bool file_check_room(const char *folder, uint64_t size, ingot_error *error);

/* A file that takes its name only once it is complete and synced. Until then, even after a kill,
 * an older file of that name stays whole and nothing else is left behind (except a hidden
 * temporary file, where the file system lacks O_TMPFILE). Symbolic links are followed. Pipes,
 * devices and
 * "-", which is standard output, are written directly. */
typedef struct file_output file_output;

/* Fails unless the file system has room for `size` bytes; pass 0 where the size is not known. */
file_output *file_output_create(const char *path, uint64_t size, ingot_error *error);
bool file_output_write(file_output *output, const void *data, size_t size, ingot_error *error);
/* Commit does this too. Doing it first for several files lets them take their names together. */
bool file_output_sync(file_output *output, ingot_error *error);
/* Both free `output`, whatever the result. Discard accepts NULL. */
bool file_output_commit(file_output *output, ingot_error *error);
void file_output_discard(file_output *output);

#endif
