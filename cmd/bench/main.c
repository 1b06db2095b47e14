/* ingot-bench: the speed of prompts and of generation. */
#include <stdlib.h>
#include <unistd.h>

#include "bench/report.h"
#include "bench/row.h"

typedef struct {
    const bench_plan *plan;
    report reports[2];
    runner *runners; /* the settings that are loaded together */
    size_t runner_count;
    ingot_progress progress;
    uint64_t runs_done;
} bench;

static void count_run(bench *self, const runner *timed) {
    const bench_plan *plan = self->plan;
    uint64_t total = plan->setting_count * plan->test_count * (uint64_t)plan->repetitions;
    self->runs_done++;
    if (plan->progress) {
        fprintf(stderr, "ingot-bench: run %llu of %llu: ", (unsigned long long)self->runs_done,
                (unsigned long long)total);
        cli_print_escaped(stderr, ingot_text_of(timed->setting->model));
        putc('\n', stderr);
    } else {
        self->progress.function(self->progress.context, self->runs_done, total);
    }
}

static void write_result(bench *self, runner *timed) {
    if (self->plan->profile) runner_profile(timed);
    json_t *row = row_create(timed, timed == self->runners ? NULL : self->runners);
    report_add(&self->reports[0], row);
    report_add(&self->reports[1], row);
    if (row_flag(row, "noisy")) {
        cli_warn("%s: %s is noisy, varying by %.0f%%; is the machine idle?", timed->setting->model,
                 row_string(row, "test"),
                 100 * row_number(row, "stddev_ts") / row_number(row, "avg_ts"));
    }
    json_decref(row);
}

static void run_test(bench *self, const bench_test *test) {
    size_t count = self->runner_count;
    if (self->plan->delay) sleep((unsigned)self->plan->delay);
    for (size_t i = 0; i < count; i++) runner_open(&self->runners[i], test);
    for (int round = 0; round < self->plan->repetitions; round++) {
        /* Every other round goes backwards, so that drift favours nobody. */
        for (size_t i = 0; i < count; i++) {
            runner *timed = &self->runners[round % 2 ? count - 1 - i : i];
            runner_time(timed, round);
            count_run(self, timed);
        }
    }
    for (size_t i = 0; i < count; i++) runner_close(&self->runners[i]);
    for (size_t i = 0; i < count; i++) write_result(self, &self->runners[i]);
}

int main(int argc, char **argv) {
    const bench_plan *plan = plan_parse(argc, argv);
    bench self = {.plan = plan,
                  .reports = {report_open(stdout, plan->format, plan),
                              report_open(stderr, plan->error_format, plan)},
                  .runner_count = plan->interleave ? plan->setting_count : 1,
                  .progress = cli_progress("measuring")};
    self.runners = cli_allocate(self.runner_count, sizeof *self.runners);
    for (size_t first = 0; first < plan->setting_count; first += self.runner_count) {
        footprint empty = footprint_start();
        for (size_t i = 0; i < self.runner_count; i++) {
            runner_load(&self.runners[i], plan, &plan->settings[first + i], empty);
        }
        for (size_t i = 0; i < plan->test_count; i++) run_test(&self, &plan->tests[i]);
        for (size_t i = 0; i < self.runner_count; i++) runner_unload(&self.runners[i]);
    }
    cli_erase_bar();
    report_close(&self.reports[0]);
    report_close(&self.reports[1]);
    free(self.runners);
    return cli_finish(EXIT_SUCCESS);
}
