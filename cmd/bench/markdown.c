/* The table for people: only the settings that vary get a column. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "bench/report.h"
#include "bench/row.h"

enum { CELL_SIZE = 64 };

typedef struct {
    const char *title;
    int width;
    const char *field; /* shown as it is, if there is no `format` */
    void (*format)(char *cell, const json_t *row);
    const char *flag; /* the column needs this option */
} column;

static void format_size(char *cell, const json_t *row) {
    snprintf(cell, CELL_SIZE, "%.2f MiB", row_number(row, "model_size") / 0x1p20);
}

static void format_parameters(char *cell, const json_t *row) {
    double count = row_number(row, "model_n_params");
    snprintf(cell, CELL_SIZE, count < 1e9 ? "%.2f M" : "%.2f B", count / (count < 1e9 ? 1e6 : 1e9));
}

static void format_load(char *cell, const json_t *row) {
    snprintf(cell, CELL_SIZE, "%.0f ms", row_number(row, "load_ms"));
}

static void format_first_token(char *cell, const json_t *row) {
    snprintf(cell, CELL_SIZE, "%.1f ms", row_number(row, "first_token_ms"));
}

static void format_peak(char *cell, const json_t *row) {
    snprintf(cell, CELL_SIZE, "%.0f MiB", row_number(row, "peak_memory") / 0x1p20);
}

static void format_bandwidth(char *cell, const json_t *row) {
    if (!row_has(row, "bandwidth_share")) return;
    snprintf(cell, CELL_SIZE, "%.1f (%.0f%%)", row_number(row, "bytes_per_second") / 1e9,
             100 * row_number(row, "bandwidth_share"));
}

static void format_rate(char *cell, const json_t *row) {
    snprintf(cell, CELL_SIZE, "%.2f ± %.2f%s", row_number(row, "avg_ts"),
             row_number(row, "stddev_ts"), row_flag(row, "noisy") ? " noisy" : "");
}

static void format_comparison(char *cell, const json_t *row) {
    if (!row_has(row, "speedup")) return;
    double speedup = row_number(row, "speedup");
    const char *verdict = !row_has(row, "differs")    ? "untested"
                          : !row_flag(row, "differs") ? "no clear difference"
                          : speedup > 1               ? "faster"
                                                      : "slower";
    snprintf(cell, CELL_SIZE, "%.3fx %s", speedup, verdict);
}

static const column COLUMNS[] = {{"size", 12, NULL, format_size, NULL},
                                 {"params", 8, NULL, format_parameters, NULL},
                                 {"device", 8, "devices", NULL, NULL},
                                 {"threads", 7, "n_threads", NULL, NULL},
                                 {"ngl", 5, "n_gpu_layers", NULL, "-ngl"},
                                 {"sm", 5, "split_mode", NULL, "-sm"},
                                 {"mg", 3, "main_gpu", NULL, "-mg"},
                                 {"ts", 7, "tensor_split", NULL, "-ts"},
                                 {"n_batch", 7, "n_batch", NULL, "-b"},
                                 {"type_k", 6, "type_k", NULL, "-ctk"},
                                 {"type_v", 6, "type_v", NULL, "-ctv"},
                                 {"np", 4, "n_parallel", NULL, "-np"},
                                 {"load", 8, NULL, format_load, NULL},
                                 {"peak", 9, NULL, format_peak, NULL},
                                 {"first token", 11, NULL, format_first_token, NULL},
                                 {"GB/s (of limit)", 15, NULL, format_bandwidth, NULL},
                                 {"test", 15, "test", NULL, NULL},
                                 {"t/s", 22, NULL, format_rate, NULL},
                                 {"against the first", 26, NULL, format_comparison, NULL}};

static bool is_shown(const report *self, const column *entry) {
    if (entry->format == format_comparison) return self->plan->interleave;
    if (!entry->flag || cli_was_given(entry->flag)) return true;
    return !strcmp(entry->flag, "-b") && cli_was_given("-ub");
}

static int width_of(const char *text) {
    int width = 0;
    for (; *text; text++) width += (*text & 0xC0) != 0x80;
    return width;
}

/* A negative width aligns to the left. */
static void write_cell(FILE *stream, const char *text, int width) {
    int padding = MAX_OF(abs(width) - width_of(text), 0);
    fprintf(stream, "| %*s", width > 0 ? padding : 0, "");
    while (*text) {
        size_t size = strcspn(text, "|");
        cli_print_escaped(stream, (ingot_text){text, size});
        text += size;
        if (*text) fputs("\\|", stream), text++;
    }
    fprintf(stream, "%*s ", width < 0 ? padding : 0, "");
}

static void write_rule(FILE *stream, int width) {
    fputs("| ", stream);
    for (int i = 1; i < abs(width); i++) putc('-', stream);
    fputs(width < 0 ? "- " : ": ", stream);
}

/* Folders are left out unless they are all that tells two models apart. */
static const char *short_name(const bench_plan *plan, const char *name) {
    for (size_t i = 0; i < plan->setting_count; i++) {
        const char *other = plan->settings[i].model;
        if (strcmp(other, name) && !strcmp(file_base_name(other), file_base_name(name)))
            return name;
    }
    return file_base_name(name);
}

static int name_width(const bench_plan *plan) {
    int width = width_of("model");
    for (size_t i = 0; i < plan->setting_count; i++) {
        width = MAX_OF(width, width_of(short_name(plan, plan->settings[i].model)));
    }
    return -width;
}

static void write_heading(report *self) {
    write_cell(self->stream, "model", name_width(self->plan));
    for (const column *entry = COLUMNS; entry < COLUMNS + COUNT_OF(COLUMNS); entry++) {
        if (is_shown(self, entry)) write_cell(self->stream, entry->title, entry->width);
    }
    fputs("|\n", self->stream);
    write_rule(self->stream, name_width(self->plan));
    for (const column *entry = COLUMNS; entry < COLUMNS + COUNT_OF(COLUMNS); entry++) {
        if (is_shown(self, entry)) write_rule(self->stream, entry->width);
    }
    fputs("|\n", self->stream);
}

void markdown_write_row(report *self, json_t *row) {
    if (!json_array_size(self->rows)) write_heading(self);
    write_cell(self->stream, short_name(self->plan, row_string(row, "model_filename")),
               name_width(self->plan));
    for (const column *entry = COLUMNS; entry < COLUMNS + COUNT_OF(COLUMNS); entry++) {
        if (!is_shown(self, entry)) continue;
        char cell[CELL_SIZE] = "";
        const char *text = entry->field ? row_string(row, entry->field) : NULL;
        if (entry->format) {
            entry->format(cell, row);
        } else if (!text) {
            snprintf(cell, sizeof cell, "%.0f", row_number(row, entry->field));
        }
        write_cell(self->stream, text ? text : cell, entry->width);
    }
    fputs("|\n", self->stream);
}

/* The same op in every layer. */
typedef struct {
    const char *kind, *weight, *device;
    int count;
    double seconds;
} op_group;

static int by_time(const void *first, const void *second) {
    double a = ((const op_group *)first)->seconds, b = ((const op_group *)second)->seconds;
    return (a < b) - (a > b);
}

/* `groups` has room for every op. Returns how many there are, slowest first. */
static size_t group_ops(const json_t *ops, op_group *groups) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        const char *weight = row_string(op, "weight");
        if (!strncmp(weight, "blk.", 4)) weight += 4 + strspn(weight + 4, "0123456789.");
        groups[count] = (op_group){row_string(op, "kind"), weight, row_string(op, "device"), 0, 0};
        op_group *group = groups;
        while (strcmp(group->kind, groups[count].kind) || strcmp(group->weight, weight) ||
               strcmp(group->device, groups[count].device)) {
            group++;
        }
        count += group == groups + count;
        group->count++;
        group->seconds += row_number(op, "seconds");
    }
    qsort(groups, count, sizeof *groups, by_time);
    return count;
}

static void write_profile(FILE *stream, const json_t *ops) {
    op_group *groups = cli_allocate(json_array_size(ops), sizeof *groups);
    size_t count = group_ops(ops, groups);
    double total = 0;
    for (size_t i = 0; i < count; i++) total += groups[i].seconds;
    fputs(
        "| op         | weight                       | device   | count |         ms |  share |\n"
        "| ---------- | ---------------------------- | -------- | ----: | ---------: | -----: |\n",
        stream);
    for (const op_group *group = groups; group < groups + count; group++) {
        write_cell(stream, group->kind, -10);
        write_cell(stream, group->weight, -28);
        fprintf(stream, "| %-8s | %5d | %10.3f | %5.1f%% |\n", group->device, group->count,
                group->seconds * 1e3, 100 * group->seconds / total);
    }
    free(groups);
}

void markdown_write_profiles(report *self) {
    for (size_t i = 0; self->plan->profile && i < json_array_size(self->rows); i++) {
        const json_t *row = json_array_get(self->rows, i);
        fprintf(self->stream, "\nRow %zu, %s:\n\n", i + 1, row_string(row, "test"));
        write_profile(self->stream, json_object_get(row, "profile"));
    }
}
