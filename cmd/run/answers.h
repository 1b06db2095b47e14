/* Where a batch's answers go, and the journal beside them that lets --resume trust them. */
#ifndef INGOT_CMD_RUN_ANSWERS_H
#define INGOT_CMD_RUN_ANSWERS_H

#include <limits.h>
#include <sys/types.h>

#include "run/engine.h"

typedef struct {
    uint64_t settings;
    uint64_t input; /* 0 for a stream, whose lines are checked only as they are skipped */
} batch_fingerprint;

typedef struct {
    char path[PATH_MAX], journal_path[PATH_MAX];
    int descriptor;
    FILE *journal; /* NULL for standard output, a pipe or a device */
    bool is_resuming;
    off_t size, journal_size; /* of what is known to be good */
} answer_file;

/* All of these die on failure. */
void answers_open(answer_file *file, const run_engine *engine, batch_fingerprint fingerprint);
/* Whether the next record, whose line has this hash, has its answer in the file already. */
bool answers_skip(answer_file *file, uint64_t line_hash, uint64_t line_number, bool *has_failed);
/* `lines` are all that one record gives. */
void answers_write(answer_file *file, uint64_t line_hash, ingot_text lines, bool has_failed);
void answers_close(answer_file *file);

#endif
