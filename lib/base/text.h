/* Looking at borrowed text. */
#ifndef INGOT_BASE_TEXT_H
#define INGOT_BASE_TEXT_H

#include <string.h>

#include "ingot/base.h"

/* ASCII's, in any locale. */
static inline bool text_is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static inline ingot_text text_of_bytes(ingot_bytes bytes) {
    return (ingot_text){bytes.data ? bytes.data : "", bytes.size};
}

static inline bool text_starts_with(ingot_text text, const char *start) {
    return text.size >= strlen(start) && !memcmp(text.data, start, strlen(start));
}

/* Drops a leading UTF-8 byte order mark. */
static inline ingot_text text_without_mark(ingot_text text) {
    if (!text_starts_with(text, "\xef\xbb\xbf")) return text;
    return (ingot_text){text.data + 3, text.size - 3};
}

#endif
