/* A hash index over a GGUF array of strings, which stay in the mapped file. */
#ifndef INGOT_TEXT_TOKENIZER_STRING_INDEX_H
#define INGOT_TEXT_TOKENIZER_STRING_INDEX_H

#include "ingot/gguf.h"

typedef struct {
    const char *data;
    uint32_t *offsets; /* count + 1: where each string's length field starts in `data` */
    uint32_t *slots;   /* 0, or 8 bits of the hash above a string's number plus one */
    uint32_t mask;
    int32_t count;
} string_index;

/* `array` must be an array of strings. Free the index whatever the result. */
bool string_index_build(string_index *index, const ingot_gguf_value *array, ingot_error *error);
void string_index_free(string_index *index);

/* The number of the first string equal to `text`, or -1. */
int32_t string_index_find(const string_index *index, ingot_text text);

static inline ingot_text string_index_at(const string_index *index, int32_t number) {
    size_t start = index->offsets[number] + sizeof(uint64_t);
    return (ingot_text){index->data + start, index->offsets[number + 1] - start};
}

#endif
