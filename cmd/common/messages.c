/* Lines on standard error, and text made safe for a terminal. */
#include <stdarg.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "common/internal.h"

cli_reporting cli_reporter = {.name = "ingot"};

/* Bidirectional overrides count: they reorder what follows them on the line. */
static bool is_control(int32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void cli_print_escaped(FILE *stream, ingot_text text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    for (size_t at = 0; at < text.size;) {
        int32_t code = 0;
        const ssize_t size = utf8proc_iterate(bytes + at, (ssize_t)(text.size - at), &code);
        if (size > 0 && !is_control(code)) {
            fwrite(bytes + at, 1, (size_t)size, stream);
            at += (size_t)size;
            continue;
        }
        switch (bytes[at]) {
        case '\n': fputs("\\n", stream); break;
        case '\r': fputs("\\r", stream); break;
        case '\t': fputs("\\t", stream); break;
        default: fprintf(stream, "\\x%02x", bytes[at]);
        }
        at++;
    }
}

void cli_print_lines(FILE *stream, bool is_terminal, ingot_text text) {
    if (!is_terminal) {
        fwrite(text.data, 1, text.size, stream);
        return;
    }
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && text.data[end] != '\n' && text.data[end] != '\t') end++;
        cli_print_escaped(stream, (ingot_text){text.data + start, end - start});
        if (end < text.size) fputc(text.data[end], stream);
    }
}

static void report(const char *kind, const char *format, va_list arguments) {
    char line[2 * sizeof(ingot_error)];
    vsnprintf(line, sizeof line, format, arguments);
    cli_erase_bar();
    fprintf(stderr, "%s: %s", cli_reporter.name, kind);
    cli_print_escaped(stderr, ingot_text_of(line));
    fputc('\n', stderr);
    fflush(stderr);
}

#define REPORT(kind, format)             \
    do {                                 \
        va_list arguments;               \
        va_start(arguments, format);     \
        report(kind, format, arguments); \
        va_end(arguments);               \
    } while (0)

void cli_usage_error(const char *format, ...) {
    REPORT("", format);
    exit(EXIT_USAGE);
}

void cli_die(const char *format, ...) {
    REPORT("", format);
    exit(EXIT_FAILED);
}

void cli_complain(const char *format, ...) { REPORT("", format); }

void cli_warn(const char *format, ...) {
    if (!cli_reporter.quiet) REPORT("warning: ", format);
}

void cli_detail(const char *format, ...) {
    if (cli_reporter.verbose) REPORT("", format);
}

static void forward_warning(void *context, const char *message) {
    (void)context;
    cli_warn("%s", message);
}

ingot_warnings cli_warnings(void) { return (ingot_warnings){forward_warning, NULL}; }

void *cli_allocate(size_t count, size_t size) {
    ingot_error error;
    void *items = memory_new(count, size, &error);
    CLI_CHECK(items, &error);
    return items;
}

char *cli_keep(char *string) {
    static cli_list kept;
    if (!string) cli_die("out of memory");
    cli_list_add(&kept, string);
    return string;
}
