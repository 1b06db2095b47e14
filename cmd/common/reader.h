/* Lines from a file or a pipe, plain or gzip, each as soon as it has arrived. */
#ifndef INGOT_CMD_READER_H
#define INGOT_CMD_READER_H

#include <sys/types.h>
#include <zlib.h>

#include "common/cli.h"

enum { READER_PIECE_BYTES = 1 << 16 };

/* It lasts until the next call. */
typedef struct {
    ingot_text text;   /* without its line ending or a byte order mark; empty if it is blank */
    uint64_t number;   /* from 1 */
    const char *fault; /* NULL, or why the line cannot be used */
} input_line;

typedef struct {
    const char *name;
    int descriptor;
    bool skips_blanks; /* as JSON Lines do */
    size_t longest;    /* the bytes that a line may have */
    off_t origin;      /* where a regular file started; -1 for a stream */
    uint8_t piece[READER_PIECE_BYTES];
    z_stream gzip;
    bool has_started, is_gzip, is_inside_gzip, has_gzip_output, has_ended, is_dropping;

    ingot_bytes text;
    size_t line_start, scanned;
    uint64_t line_count;
    const char *fault; /* why the input ended early, or NULL */
} line_reader;

typedef enum { READER_LINE, READER_NOT_YET, READER_END } reader_status;

/* "-" is standard input. Dies on failure. It skips blank lines, and allows lines of 16 MiB. */
void reader_open(line_reader *reader, const char *path);
/* Starts a regular file again. */
void reader_rewind(line_reader *reader);
void reader_close(line_reader *reader);

/* While it waits, a closed standard output ends the program if `watches_output`. */
reader_status reader_next(line_reader *reader, bool may_wait, bool watches_output,
                          input_line *line);
/* Dies if the input ended early. */
void reader_check(const line_reader *reader);

/* The line's JSON object, which the caller releases. */
json_t *reader_parse_object(const input_line *line, ingot_error *error);

#endif
