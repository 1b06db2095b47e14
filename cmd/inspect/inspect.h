/* The reports of ingot-inspect. Each prints text or, under --json, adds to one object. All die on
 * failure. */
#ifndef INGOT_CMD_INSPECT_H
#define INGOT_CMD_INSPECT_H

#include "common/cli.h"

/* Arguments for "%.*s" that give a key's or a tensor's whole name. */
#define NAME_ARGS(name) (int)(name).size, (name).data

typedef struct {
    const char *path;
    const ingot_gguf *file;
    ingot_model_options options;
    json_t *json; /* NULL for text */
} inspection;

void report_summary(const inspection *self);
void report_tensors(const inspection *self);
void report_hashes(const inspection *self);
void report_value(const inspection *self, const char *key);
void report_difference(const inspection *self, const char *other_path);
void report_plan(const inspection *self);

typedef struct {
    bool runs_model;       /* compare the options' devices with ref */
    const char *base_path; /* the file that ref runs */
    const char *ids_path;  /* NULL for a built-in text */
} device_check;

/* Returns whether the file passed. */
bool report_checks(const inspection *self, const device_check *devices);

/* The model compiled for the CPU, with no weight loaded. */
ingot_model *inspection_compile(const inspection *self, ingot_error *error);

#endif
