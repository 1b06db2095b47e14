/* Lines from a file or a pipe, plain or gzip, each as soon as it has arrived. */
#ifndef INGOT_CMD_RUN_READER_H
#define INGOT_CMD_RUN_READER_H

#include <sys/types.h>
#include <zlib.h>

#include "common/cli.h"

enum { READER_MAX_LINE_MIB = 16, READER_PIECE_BYTES = 1 << 16 };

typedef struct {
    ingot_text text;  /* without its line ending or a byte order mark; lasts until the next call */
    uint64_t number;  /* from 1 */
    bool is_too_long; /* and so has no text */
} input_line;

typedef struct {
    const char *name;
    int descriptor;
    off_t origin; /* where a regular file started; -1 for a stream */
    uint8_t piece[READER_PIECE_BYTES];
    z_stream gzip;
    bool has_started, is_gzip, is_inside_gzip, has_gzip_output, has_ended, is_dropping;

    ingot_bytes text;
    size_t line_start, scanned;
    uint64_t line_count;
    const char *fault; /* why the input ended early, or NULL */
} line_reader;

typedef enum { READER_LINE, READER_NOT_YET, READER_END } reader_status;

/* "-" is standard input. Dies on failure. */
void reader_open(line_reader *reader, const char *path);
/* Starts a regular file again. */
void reader_rewind(line_reader *reader);
void reader_close(line_reader *reader);

/* While it waits, a closed standard output ends the program if `watches_output`. */
reader_status reader_next(line_reader *reader, bool may_wait, bool watches_output,
                          input_line *line);

#endif
