/* One line of a batch, from its text to its answer. */
#ifndef INGOT_CMD_RUN_RECORD_H
#define INGOT_CMD_RUN_RECORD_H

#include "common/reader.h"
#include "run/task.h"

typedef enum {
    RECORD_JSON,
    RECORD_TEXT, /* a line of --lines, unless --json is given too */
    RECORD_OPENAI_CHAT,
    RECORD_OPENAI_TEXT
} record_format;

typedef struct {
    record_format format;
    uint64_t line_number;
    uint64_t ordinal; /* among the records of all shards, from 1 */
    json_t *line, *id;
    json_t *kept; /* what the task's settings point into, beside `line` */
    run_task task;
} batch_record;

typedef struct {
    run_engine *engine;
    ingot_text instruction; /* of --lines */
    uint64_t seed;          /* from which each record's own is derived */
} batch_context;

/* Leaves the task ready to submit. After a failure, the record still serves record_append_error. */
bool record_read(batch_record *record, const batch_context *context, const input_line *line,
                 uint64_t ordinal, ingot_error *error);
void record_free(batch_record *record);

/* Each appends whole lines. The first needs a task whose completions have all finished. */
void record_append_answer(const batch_record *record, const run_engine *engine, size_t json_flags,
                          ingot_bytes *lines);
void record_append_error(const batch_record *record, const char *message, size_t json_flags,
                         ingot_bytes *lines);

#endif
