/* zlib's gzread waits until its buffer is full, which would stall a coprocess, so this inflates. */
#include "common/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { GZIP_FIRST_BYTE = 0x1f, GZIP_WINDOW_BITS = 16 + MAX_WBITS };
enum { MAX_LINE_BYTES = 16 << 20 };

void reader_open(line_reader *reader, const char *path) {
    *reader = (line_reader){
        .name = cli_input_name(path), .skips_blanks = true, .longest = MAX_LINE_BYTES};
    reader->descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (reader->descriptor < 0 || fstat(reader->descriptor, &status)) {
        cli_die("%s: %s", reader->name, strerror(errno));
    }
    if (S_ISDIR(status.st_mode)) cli_die("%s: is a directory, not a file", reader->name);
    reader->origin = S_ISREG(status.st_mode) ? lseek(reader->descriptor, 0, SEEK_CUR) : -1;
}

static void release(line_reader *reader) {
    if (reader->is_gzip) inflateEnd(&reader->gzip);
    ingot_bytes_free(&reader->text);
}

void reader_rewind(line_reader *reader) {
    release(reader);
    *reader = (line_reader){.name = reader->name,
                            .descriptor = reader->descriptor,
                            .origin = reader->origin,
                            .skips_blanks = reader->skips_blanks,
                            .longest = reader->longest};
    if (lseek(reader->descriptor, reader->origin, SEEK_SET) < 0) {
        cli_die("%s: %s", reader->name, strerror(errno));
    }
}

void reader_close(line_reader *reader) {
    release(reader);
    close(reader->descriptor);
}

static void stop(line_reader *reader, const char *fault) {
    reader->has_ended = true;
    reader->fault = fault;
}

static void add_text(line_reader *reader, const void *data, size_t size) {
    ingot_bytes *text = &reader->text;
    if (reader->line_start) {
        text->size -= reader->line_start;
        memmove(text->data, text->data + reader->line_start, text->size);
        reader->scanned -= reader->line_start;
        reader->line_start = 0;
    }
    ingot_error error;
    CLI_CHECK(ingot_bytes_append(text, data, size, &error), &error);
}

static void inflate_piece(line_reader *reader) {
    z_stream *gzip = &reader->gzip;
    uint8_t inflated[READER_PIECE_BYTES];
    gzip->next_out = inflated;
    gzip->avail_out = sizeof inflated;
    const int status = inflate(gzip, Z_NO_FLUSH);
    add_text(reader, inflated, sizeof inflated - gzip->avail_out);
    reader->is_inside_gzip = status != Z_STREAM_END;
    reader->has_gzip_output = gzip->avail_in || (reader->is_inside_gzip && !gzip->avail_out);
    gzip->next_out = NULL;
    if (status == Z_STREAM_END) {
        inflateReset(gzip);
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
        stop(reader, status == Z_MEM_ERROR ? "out of memory" : "the gzip data is damaged");
    }
}

static bool is_readable(const line_reader *reader, bool may_wait, bool watches_output) {
    struct pollfd watched[] = {{.fd = reader->descriptor, .events = POLLIN}, {.fd = STDOUT_FILENO}};
    for (nfds_t count = watches_output && may_wait ? 2 : 1;; count = 1) {
        if (TEMP_FAILURE_RETRY(poll(watched, count, may_wait ? -1 : 0)) < 0) return true;
        if (watched[0].revents || !may_wait) return watched[0].revents;
        if (watched[1].revents & POLLERR) raise(SIGPIPE);
    }
}

static void read_piece(line_reader *reader) {
    const ssize_t size = read(reader->descriptor, reader->piece, sizeof reader->piece);
    if (size < 0) {
        if (errno != EINTR && errno != EAGAIN) stop(reader, strerror(errno));
        return;
    }
    if (!size) {
        stop(reader, reader->is_inside_gzip ? "the gzip data is cut off" : NULL);
        return;
    }
    if (!reader->has_started && reader->piece[0] == GZIP_FIRST_BYTE) {
        if (inflateInit2(&reader->gzip, GZIP_WINDOW_BITS) != Z_OK) cli_die("out of memory");
        reader->is_gzip = true;
    }
    reader->has_started = true;
    reader->has_gzip_output = reader->is_gzip;
    reader->gzip.next_in = reader->piece;
    reader->gzip.avail_in = (uInt)size;
    if (!reader->is_gzip) add_text(reader, reader->piece, (size_t)size);
}

static bool is_utf16(ingot_text text) {
    return cli_has_utf16_mark(text) || (text.size >= 2 && (!text.data[0] || !text.data[1]));
}

static bool is_blank(ingot_text text) {
    while (text.size && (*text.data == ' ' || *text.data == '\t')) text.data++, text.size--;
    return !text.size;
}

/* The line that ends at `scanned`. */
static reader_status take_line(line_reader *reader, input_line *line) {
    ingot_text text = {reader->text.data + reader->line_start,
                       reader->scanned - reader->line_start};
    if (reader->scanned < reader->text.size) reader->scanned++;
    reader->line_start = reader->scanned;
    if (!reader->line_count && is_utf16(text)) {
        stop(reader, "is UTF-16 or binary data; save it as UTF-8");
        reader->line_start = reader->scanned = reader->text.size;
        return READER_END;
    }
    *line = (input_line){.number = ++reader->line_count};
    if (reader->is_dropping || text.size > reader->longest) {
        line->fault = "the line is too long; see LIMITS in the manual";
        text.size = 0;
    }
    reader->is_dropping = false;
    while (text.size && text.data[text.size - 1] == '\r') text.size--;
    if (text.size && memchr(text.data, '\r', text.size)) {
        line->fault = "the line has a carriage return inside; tr '\\r' '\\n' makes it a line break";
    }
    line->text = text_without_mark(text);
    if (is_blank(line->text)) line->text.size = 0;
    return READER_LINE;
}

static reader_status next_line(line_reader *reader, bool may_wait, bool watches_output,
                               input_line *line) {
    ingot_bytes *text = &reader->text;
    while (true) {
        const size_t unseen = text->size - reader->scanned;
        const char *end = unseen ? memchr(text->data + reader->scanned, '\n', unseen) : NULL;
        reader->scanned = end ? (size_t)(end - text->data) : text->size;
        if (end) return take_line(reader, line);
        if (reader->has_ended) {
            const bool has_last_line = reader->scanned > reader->line_start || reader->is_dropping;
            return has_last_line && !reader->fault ? take_line(reader, line) : READER_END;
        }
        if (reader->scanned - reader->line_start > reader->longest) {
            reader->is_dropping = true;
            reader->line_start = reader->scanned;
        }
        if (reader->has_gzip_output) {
            inflate_piece(reader);
        } else if (is_readable(reader, may_wait, watches_output)) {
            read_piece(reader);
        } else {
            return READER_NOT_YET;
        }
    }
}

reader_status reader_next(line_reader *reader, bool may_wait, bool watches_output,
                          input_line *line) {
    reader_status status;
    do status = next_line(reader, may_wait, watches_output, line);
    while (status == READER_LINE && reader->skips_blanks && !line->fault && !line->text.size);
    return status;
}

void reader_check(const line_reader *reader) {
    if (reader->fault) cli_die("%s: %s", reader->name, reader->fault);
}

json_t *reader_parse_object(const input_line *line, ingot_error *error) {
    if (line->fault) {
        error_set(error, "%s", line->fault);
        return NULL;
    }
    json_error_t syntax;
    json_t *value = json_loadb(line->text.data, line->text.size,
                               JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
    if (json_is_object(value)) return value;
    const char *remedy = "; give one object a line, as jq -c '.[]' does";
    if (value) {
        error_set(error, "not a JSON object%s", remedy);
    } else {
        error_set(error, "not valid JSON: %s%s", syntax.text,
                  *line->text.data == '{' ? "" : remedy);
    }
    json_decref(value);
    return NULL;
}
