/* The result of one test under one setting, as named fields. */
#ifndef INGOT_CMD_BENCH_ROW_H
#define INGOT_CMD_BENCH_ROW_H

#include "bench/runner.h"

/* Every row of a run has the same fields in the same order; one that does not apply is null.
 * `baseline`, if given, took turns with `self` at the same test. */
json_t *row_create(const runner *self, const runner *baseline);

static inline double row_number(const json_t *row, const char *field) {
    return json_number_value(json_object_get(row, field));
}

static inline const char *row_string(const json_t *row, const char *field) {
    return json_string_value(json_object_get(row, field));
}

static inline bool row_has(const json_t *row, const char *field) {
    return !json_is_null(json_object_get(row, field));
}

static inline bool row_flag(const json_t *row, const char *field) {
    return json_is_true(json_object_get(row, field));
}

#endif
