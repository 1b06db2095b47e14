/* Packs windows of tokens into steps, within a session's batch and outputs. */
#ifndef INGOT_CMD_PERPLEXITY_SCHEDULE_H
#define INGOT_CMD_PERPLEXITY_SCHEDULE_H

#include "common/cli.h"

/* Tokens that are evaluated from an empty cache. */
typedef struct {
    const int32_t *tokens;
    int length;
    int scored;         /* the last this many are predicted: from 1 to length - 1 */
    int32_t first;      /* stands in for tokens[0] */
    bool follows;       /* it waits for the window before it, and reuses their common start */
    size_t first_score; /* the number of its first scored token, among those of all the windows */
    uint64_t first_row; /* where that token's prediction is in a logits file */
} window;

typedef struct {
    int32_t target;
    size_t score;
    uint64_t file_row;
} output_row;

typedef struct {
    const window *window; /* NULL once the sequence is free */
    int sequence;
    int done; /* tokens evaluated */
} schedule_slot;

typedef struct {
    /* The current step. Unless windows follow each other, rows come in the order of the windows. */
    ingot_span *spans;
    output_row *rows;
    int32_t *tokens;
    int span_count, row_count, token_count;

    ingot_capacity capacity;
    const window *next, *end;
    schedule_slot *slots; /* oldest first */
    /* Shortens a sequence as ingot_session_rewind does. */
    int (*rewind)(void *context, int sequence, int length);
    void *context;
} schedule;

schedule schedule_create(const ingot_capacity *capacity, const window *windows, size_t count,
                         int (*rewind)(void *context, int sequence, int length), void *context);
void schedule_free(schedule *self);

/* Prepares the next step. False once there is none. */
bool schedule_next(schedule *self);

#endif
