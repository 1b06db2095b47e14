/* The arena, the limits and the way out on a fault. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/jinja/value.h"

#ifdef INGOT_FUZZING
enum { BLOCK_SIZE = 8 }; /* each allocation has its own block, whose bounds the sanitizer sees */
#else
enum { BLOCK_SIZE = 64 << 10 };
#endif
enum { CHARACTERS_PER_STEP = 8 };

struct jinja_block {
    struct jinja_block *next;
    char space[];
};

void jinja_fail(jinja_state *state, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(state->error->message, sizeof state->error->message, format, arguments);
    va_end(arguments);
    for (char *c = state->error->message; (c = strchr(c, '\n'));) *c = ' ';
    if (state->line) error_prefix(state->error, "line %u", state->line);
    longjmp(state->escape, 1);
}

static char *add_block(jinja_state *state, size_t size) {
    if (size > state->memory_left) jinja_fail(state, "the limit on memory is passed");
    state->memory_left -= size;
    struct jinja_block *block = malloc(sizeof *block + size);
    if (!block) jinja_fail(state, "out of memory: %zu bytes needed", size);
    block->next = state->blocks;
    state->blocks = block;
    return block->space;
}

void *jinja_allocate(jinja_state *state, size_t size) {
    if (size > BLOCK_SIZE / 4) return add_block(state, size);
    size = ROUND_UP(MAX_OF(size, 1), sizeof(int64_t));
    if (size > state->free_size) {
        state->free_space = add_block(state, BLOCK_SIZE);
        state->free_size = BLOCK_SIZE;
    }
    state->free_size -= size;
    return state->free_space + state->free_size;
}

void *jinja_new(jinja_state *state, size_t size) {
    return memset(jinja_allocate(state, size), 0, size);
}

void jinja_release(jinja_state *state) {
    while (state->blocks) {
        struct jinja_block *block = state->blocks;
        state->blocks = block->next;
        free(block);
    }
}

void jinja_spend(jinja_state *state, size_t steps) {
    if (steps > state->steps_left) jinja_fail(state, "the limit on steps is passed");
    state->steps_left -= steps;
}

void jinja_spend_scan(jinja_state *state, size_t count) {
    jinja_spend(state, 1 + count / CHARACTERS_PER_STEP);
}

void jinja_enter(jinja_state *state) {
    jinja_spend(state, 1);
    if (--state->depth_left < 0) jinja_fail(state, "the limit on nesting is passed");
}

void jinja_leave(jinja_state *state) { state->depth_left++; }

void *jinja_extend(jinja_state *state, jinja_buffer *buffer, size_t count, size_t size) {
    if (count > INT32_MAX - buffer->count) jinja_fail(state, "the limit on memory is passed");
    const size_t needed = buffer->count + count;
    if (needed > buffer->capacity || !buffer->items) {
        buffer->capacity = MAX_OF(needed, buffer->capacity * 2);
        void *items = jinja_allocate(state, buffer->capacity * size);
        if (buffer->items) memcpy(items, buffer->items, buffer->count * size);
        buffer->items = items;
    }
    buffer->count = needed;
    return (char *)buffer->items + (needed - count) * size;
}
