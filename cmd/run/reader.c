/* zlib's gzread waits until its buffer is full, which would stall a coprocess, so this inflates. */
#include "run/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { GZIP_FIRST_BYTE = 0x1f, GZIP_WINDOW_BITS = 16 + MAX_WBITS };
enum { MAX_LINE_BYTES = READER_MAX_LINE_MIB << 20 };

void reader_open(line_reader *reader, const char *path) {
    *reader = (line_reader){.name = cli_input_name(path)};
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
    *reader = (line_reader){
        .name = reader->name, .descriptor = reader->descriptor, .origin = reader->origin};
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
    return text.size >= 2 && (!memcmp(text.data, "\xff\xfe", 2) ||
                              !memcmp(text.data, "\xfe\xff", 2) || !text.data[0] || !text.data[1]);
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
    const bool is_too_long = reader->is_dropping || text.size > MAX_LINE_BYTES;
    reader->is_dropping = false;
    if (is_too_long) text.size = 0;
    if (text.size && text.data[text.size - 1] == '\r') text.size--;
    *line = (input_line){cli_without_mark(text), ++reader->line_count, is_too_long};
    return READER_LINE;
}

reader_status reader_next(line_reader *reader, bool may_wait, bool watches_output,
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
        if (reader->scanned - reader->line_start > MAX_LINE_BYTES) {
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
