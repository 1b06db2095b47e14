#ifndef INGOT_TESTS_MEMORY_FILE_H
#define INGOT_TESTS_MEMORY_FILE_H

#include <stddef.h>

/* A file that lasts until its descriptor is closed. */
typedef struct {
    int descriptor;
    char path[32];
} memory_file;

/* Both abort on failure. */
memory_file memory_file_open(const void *data, size_t size);
/* The header of a small GGUF file, followed by fixed weights of a sensible size. */
memory_file filled_model_open(const void *header, size_t size);
/* The same, for a header in a file. */
memory_file filled_model_read(const char *path);

#endif
