/* A model file in memory: a GGUF header, followed by 128 KiB of sensible F32 weights. */
#ifndef INGOT_TESTS_FILLED_MODEL_H
#define INGOT_TESTS_FILLED_MODEL_H

#include <stddef.h>

typedef struct {
    int descriptor; /* the caller closes it */
    char path[32];
} filled_model;

filled_model filled_model_open(const void *header, size_t size);

#endif
