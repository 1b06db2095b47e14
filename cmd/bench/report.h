/* Writes rows as they come, in one of llama-bench's formats. */
#ifndef INGOT_CMD_BENCH_REPORT_H
#define INGOT_CMD_BENCH_REPORT_H

#include "bench/plan.h"

typedef struct report report;

struct report {
    FILE *stream;
    const bench_plan *plan;
    void (*write_row)(report *self, json_t *row);
    void (*write_end)(report *self);
    json_t *rows; /* those already written */
};

/* Exits on an unknown format. With no format, nothing is written. */
report report_open(FILE *stream, const char *format, const bench_plan *plan);
void report_add(report *self, json_t *row);
void report_close(report *self);

void markdown_write_row(report *self, json_t *row);
void markdown_write_profiles(report *self);

#endif
