/* Walking JSON Lines as users save them: with blank lines, CRLF or a byte order mark. */
#ifndef INGOT_CMD_PERPLEXITY_LINES_H
#define INGOT_CMD_PERPLEXITY_LINES_H

#include <string.h>

#include "common/cli.h"

typedef struct {
    ingot_text rest, line;
    size_t number; /* of `line`, from 1 */
} line_reader;

static inline line_reader lines_of(const ingot_bytes *text) {
    return (line_reader){.rest = cli_without_mark((ingot_text){text->data, text->size})};
}

/* Moves to the next line that is not blank. */
static inline bool lines_next(line_reader *self) {
    while (self->rest.size) {
        const char *start = self->rest.data, *end = memchr(start, '\n', self->rest.size);
        size_t size = end ? (size_t)(end - start) : self->rest.size, taken = size + !!end;
        self->line = (ingot_text){start, size};
        self->rest = (ingot_text){start + taken, self->rest.size - taken};
        self->number++;
        if (strspn(start, " \t\r") < size) return true;
    }
    return false;
}

#endif
