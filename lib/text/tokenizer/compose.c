#include "text/tokenizer/compose.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/error.h"

/* No character below this one changes, or joins the one before it. */
enum { FIRST_COMBINING = 0x300 };
/* utf8proc sorts adjacent marks in quadratic time, so longer rows of them are taken in parts. */
enum { MAX_ADJACENT_MARKS = 64 };

/* Returns the character's size. A broken byte gives a code of -1. */
static size_t read_character(ingot_text text, size_t at, int32_t *code) {
    const utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), code);
    return size < 0 ? 1 : (size_t)size;
}

/* The end of the characters, from `at`, that may change or join the one before them. */
static size_t end_of_cluster(ingot_text text, size_t at) {
    for (int marks = 0; at < text.size && marks < MAX_ADJACENT_MARKS;) {
        int32_t code;
        const size_t size = read_character(text, at, &code);
        if (code < FIRST_COMBINING) break;
        const utf8proc_category_t kind = utf8proc_category(code);
        marks = kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_MC ? marks + 1 : 0;
        at += size;
    }
    return at;
}

bool compose_text(ingot_text text, ingot_bytes *composed, ingot_error *error) {
    size_t copied = 0;
    for (size_t start = 0, end; start < text.size; start = end) {
        int32_t code;
        const size_t second = start + read_character(text, start, &code);
        end = code < 0 ? second : end_of_cluster(text, second);
        if (end == second && code < FIRST_COMBINING) continue;

        uint8_t *mapped = NULL;
        const utf8proc_ssize_t size =
            utf8proc_map((const uint8_t *)text.data + start, (utf8proc_ssize_t)(end - start),
                         &mapped, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
        if (size < 0) return FAIL(error, "cannot normalize the text: %s", utf8proc_errmsg(size));
        bool ok = true;
        if ((size_t)size != end - start || memcmp(mapped, text.data + start, end - start)) {
            ok = ingot_bytes_append(composed, text.data + copied, start - copied, error) &&
                 ingot_bytes_append(composed, mapped, (size_t)size, error);
            copied = end;
        }
        free(mapped);
        if (!ok) return false;
    }
    return !copied || ingot_bytes_append(composed, text.data + copied, text.size - copied, error);
}
