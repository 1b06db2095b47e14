/* What the command line asks for: every test, under every setting. */
#ifndef INGOT_CMD_BENCH_PLAN_H
#define INGOT_CMD_BENCH_PLAN_H

#include "common/cli.h"

typedef struct {
    int prompt, generated, depth; /* tokens in each sequence */
    int sequences;
} bench_test;

typedef struct {
    const char *model;
    ingot_model_options options; /* with room for the largest test */
} bench_setting;

typedef struct {
    bench_test *tests;
    bench_setting *settings;
    size_t test_count, setting_count;
    int context; /* 0 gives each test just what it needs */
    int repetitions, delay;
    int picks; /* -1 leaves it to each setting's device */
    const char *format, *error_format;
    bool warm_up, interleave, allow_fallback, profile, progress;
} bench_plan;

/* Exits on wrong usage. The result lasts as long as the program. */
const bench_plan *plan_parse(int argc, char **argv);

static inline int plan_test_length(const bench_test *test) {
    return test->depth + test->prompt + test->generated;
}

#endif
