#include "bench/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

enum { DUMP_FLAGS = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10) };

static char *dump(const json_t *value) {
    char *text = json_dumps(value, DUMP_FLAGS);
    if (!text) cli_die("out of memory");
    return text;
}

static void write_dump(report *self, const char *before, const json_t *value, const char *after) {
    char *text = dump(value);
    fprintf(self->stream, "%s%s%s", before, text, after);
    free(text);
}

static void write_quoted(FILE *stream, const char *text, char quote) {
    putc(quote, stream);
    while (*text) {
        ingot_text part = {text, (size_t)(strchrnul(text, quote) - text)};
        if (isatty(fileno(stream))) {
            cli_print_escaped(stream, part);
        } else {
            fwrite(part.data, 1, part.size, stream);
        }
        text += part.size;
        if (*text) fprintf(stream, "%c%c", quote, *text), text++;
    }
    putc(quote, stream);
}

/* The fields of a CSV or SQL row. An array becomes its JSON text. */
static void write_values(report *self, json_t *row, char quote, const char *null) {
    const char *field, *separator = "";
    json_t *value;
    json_object_foreach(row, field, value) {
        fputs(separator, self->stream);
        separator = ",";
        if (json_is_null(value)) {
            fputs(null, self->stream);
        } else if (json_is_boolean(value)) {
            putc(json_is_true(value) ? '1' : '0', self->stream);
        } else if (json_is_number(value)) {
            write_dump(self, "", value, "");
        } else {
            char *text = json_is_string(value) ? NULL : dump(value);
            write_quoted(self->stream, text ? text : json_string_value(value), quote);
            free(text);
        }
    }
}

static void write_names(report *self, json_t *row, bool with_types) {
    const char *field, *separator = "";
    json_t *value;
    json_object_foreach(row, field, value) {
        const char *type = json_is_string(value) || json_is_array(value) ? " TEXT"
                           : json_is_real(value) || json_is_null(value)  ? " REAL"
                                                                         : " INTEGER";
        fprintf(self->stream, "%s%s%s", separator, field, with_types ? type : "");
        separator = ",";
    }
}

static bool is_first(const report *self) { return !json_array_size(self->rows); }

static void write_csv(report *self, json_t *row) {
    if (is_first(self)) {
        write_names(self, row, false);
        putc('\n', self->stream);
    }
    write_values(self, row, '"', "");
    putc('\n', self->stream);
}

static void write_sql(report *self, json_t *row) {
    if (is_first(self)) {
        fputs("CREATE TABLE IF NOT EXISTS ingot_bench (", self->stream);
        write_names(self, row, true);
        fputs(");\n", self->stream);
    }
    fputs("INSERT INTO ingot_bench (", self->stream);
    write_names(self, row, false);
    fputs(") VALUES (", self->stream);
    write_values(self, row, '\'', "NULL");
    fputs(");\n", self->stream);
}

static void write_line(report *self, json_t *row) { write_dump(self, "", row, "\n"); }

static void write_element(report *self, json_t *row) {
    write_dump(self, is_first(self) ? "[\n" : ",\n", row, "");
}

static void end_array(report *self) { fputs("\n]\n", self->stream); }

report report_open(FILE *stream, const char *format, const bench_plan *plan) {
    static const struct {
        const char *name;
        void (*write_row)(report *, json_t *);
        void (*write_end)(report *);
    } FORMATS[] = {{"md", markdown_write_row, markdown_write_profiles},
                   {"csv", write_csv, NULL},
                   {"json", write_element, end_array},
                   {"jsonl", write_line, NULL},
                   {"sql", write_sql, NULL}};
    if (!format || !strcmp(format, "none")) return (report){0};
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (strcmp(format, FORMATS[i].name)) continue;
        return (report){stream, plan, FORMATS[i].write_row, FORMATS[i].write_end, json_array()};
    }
    cli_usage_error("unknown format '%s'; expected md, csv, json, jsonl or sql", format);
}

void report_add(report *self, json_t *row) {
    if (!self->stream) return;
    cli_erase_bar();
    self->write_row(self, row);
    cli_flush();
    if (json_array_append(self->rows, row)) cli_die("out of memory");
}

void report_close(report *self) {
    if (self->write_end) self->write_end(self);
    json_decref(self->rows);
}
