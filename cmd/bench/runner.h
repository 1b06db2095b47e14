/* One loaded setting, and the test that it is running. Every function dies on failure. */
#ifndef INGOT_CMD_BENCH_RUNNER_H
#define INGOT_CMD_BENCH_RUNNER_H

#include "bench/footprint.h"
#include "bench/plan.h"

typedef struct {
    const bench_plan *plan;
    const bench_setting *setting;
    ingot_model *model;
    int picks; /* tokens fetched from each output row; 0 is the whole row */
    double load_seconds;
    double bandwidth; /* 0 until a test needs it; NAN where it cannot be measured */
    footprint memory;
    int64_t load_peak;

    const bench_test *test;
    ingot_session *session;
    ingot_span *spans;
    int32_t *tokens;     /* of one step */
    ingot_bytes *states; /* of each sequence at the test's depth, where it cannot be rewound */
    bool has_depth;
    unsigned seed;

    /* Results, which last until the next runner_open. */
    double *seconds, *first_token_seconds; /* of each repetition */
    double *op_seconds;                    /* after runner_profile */
} runner;

void runner_load(runner *self, const bench_plan *plan, const bench_setting *setting,
                 footprint empty);
void runner_unload(runner *self);

/* Reaches the test's depth, and warms up. */
void runner_open(runner *self, const bench_test *test);
void runner_time(runner *self, int repetition);
void runner_close(runner *self);

/* After runner_close: repeats the test an op at a time. */
void runner_profile(runner *self);

#endif
