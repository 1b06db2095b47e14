#include "perplexity/evaluate.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/threads.h"

/* A thread's room for one row of a logits file. */
typedef struct {
    uint8_t *bytes;
    float *logits;
    bool failed;
    ingot_error error;
} workspace;

typedef struct {
    const evaluation *evaluation;
    token_score *const *scores;
    schedule steps;
    int vocabulary;

    /* Only where whole rows are needed. */
    thread_pool *pool;
    workspace *workspaces;
    const float **logits; /* by session and then by row; the base is the last session */
    uint8_t *coded_rows;  /* of one step, on their way to a logits file */
} job;

static size_t session_count(const evaluation *self) { return self->model_count + !!self->base; }

static subject *subject_at(const evaluation *self, size_t index) {
    return index < self->model_count ? &self->models[index] : self->base;
}

static bool needs_rows(const evaluation *self) {
    return self->base || self->logits_in || self->logits_out;
}

void evaluation_start(const evaluation *self, const ingot_capacity *shape) {
    for (size_t i = 0; i < session_count(self); i++)
        subject_start(subject_at(self, i), shape, !needs_rows(self));
}

/* Only one model is ever asked to keep part of a sequence. */
static int rewind_sequence(void *context, int sequence, int length) {
    const evaluation *self = ((job *)context)->evaluation;
    for (size_t i = 0; i < session_count(self); i++) {
        length = ingot_session_rewind(subject_at(self, i)->session, sequence, length);
    }
    return length;
}

static void score_picks(job *self, size_t model) {
    const subject *tested = &self->evaluation->models[model];
    for (int row = 0; row < self->steps.row_count; row++) {
        ingot_picks picks;
        ingot_error error;
        subject_check(tested, ingot_session_picks(tested->session, row, &picks, &error), &error);
        token_score *score = &self->scores[model][self->steps.rows[row].score];
        score->loss = picks.log_sum - picks.target_logit;
        score->is_top = picks.ids[0] == self->steps.rows[row].target;
    }
}

static const float **logits_of(const job *self, size_t session, size_t row) {
    return &self->logits[session * (size_t)self->steps.capacity.outputs + row];
}

static float loss_of(const ingot_distribution *distribution, int32_t target) {
    return (float)(distribution->log_sum - distribution->logits[target]);
}

static void score_row(void *context, size_t row, int thread) {
    const job *self = context;
    const evaluation *setup = self->evaluation;
    const output_row *output = &self->steps.rows[row];
    workspace *space = &self->workspaces[thread];
    ingot_distribution base = {0};
    if (setup->base)
        base = ingot_distribution_of(*logits_of(self, setup->model_count, row), self->vocabulary);
    if (setup->logits_in &&
        (space->failed ||
         !logits_read_row(setup->logits_in, output->file_row, space->bytes, &space->error) ||
         !ingot_logits_row_read(space->bytes, self->vocabulary, space->logits, &base,
                                &space->error))) {
        space->failed = true;
        return;
    }
    for (size_t model = 0; model < setup->model_count; model++) {
        ingot_distribution own =
            ingot_distribution_of(*logits_of(self, model, row), self->vocabulary);
        token_score *score = &self->scores[model][output->score];
        score->loss = loss_of(&own, output->target);
        score->is_top = own.top == (base.logits ? base.top : output->target);
        if (base.logits) {
            score->base_loss = loss_of(&base, output->target);
            score->divergence = (float)ingot_divergence(&base, &own);
        }
        if (setup->logits_out) {
            ingot_logits_row_write(
                &own, self->coded_rows + row * ingot_logits_row_size(&setup->logits_out->header));
        }
    }
}

static void score_rows(job *self) {
    const evaluation *setup = self->evaluation;
    size_t rows = (size_t)self->steps.row_count;
    for (size_t i = 0; i < session_count(setup); i++) {
        const subject *tested = subject_at(setup, i);
        for (size_t row = 0; row < rows; row++) {
            ingot_error error;
            *logits_of(self, i, row) = ingot_session_logits(tested->session, (int)row, &error);
            subject_check(tested, *logits_of(self, i, row), &error);
        }
    }
    threads_for_each(self->pool, rows, score_row, self);
    for (int thread = 0; thread < threads_count(self->pool); thread++) {
        const workspace *space = &self->workspaces[thread];
        if (space->failed) cli_die("%s: %s", setup->logits_in->path, space->error.message);
    }
    if (setup->logits_out) {
        logits_write(setup->logits_out, self->coded_rows,
                     rows * ingot_logits_row_size(&setup->logits_out->header));
    }
}

static void prepare_rows(job *self) {
    const evaluation *setup = self->evaluation;
    size_t outputs = (size_t)self->steps.capacity.outputs;
    ingot_error error;
    self->pool = threads_create(ingot_model_describe(setup->models->model)->threads, &error);
    CLI_CHECK(self->pool, &error);
    self->logits = cli_allocate(session_count(setup) * outputs, sizeof *self->logits);
    self->workspaces = cli_allocate((size_t)threads_count(self->pool), sizeof *self->workspaces);
    for (int thread = 0; setup->logits_in && thread < threads_count(self->pool); thread++) {
        self->workspaces[thread].bytes =
            cli_allocate(ingot_logits_row_size(&setup->logits_in->header), 1);
        self->workspaces[thread].logits = cli_allocate((size_t)self->vocabulary, sizeof(float));
    }
    if (setup->logits_out)
        self->coded_rows = cli_allocate(outputs, ingot_logits_row_size(&setup->logits_out->header));
}

static void free_job(job *self) {
    for (int thread = 0; self->pool && thread < threads_count(self->pool); thread++) {
        free(self->workspaces[thread].bytes);
        free(self->workspaces[thread].logits);
    }
    free(self->workspaces);
    free(self->logits);
    free(self->coded_rows);
    threads_free(self->pool);
    schedule_free(&self->steps);
}

void evaluation_run(const evaluation *self, const window *windows, size_t count,
                    token_score *const *scores, ingot_progress progress) {
    job work = {
        .evaluation = self, .scores = scores, .vocabulary = subject_vocabulary(self->models)};
    work.steps = schedule_create(ingot_session_capacity(self->models->session), windows, count,
                                 rewind_sequence, &work);
    if (needs_rows(self)) prepare_rows(&work);
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < count; i++) total += (uint64_t)windows[i].length - 1;

    while (schedule_next(&work.steps)) {
        for (size_t i = 0; i < session_count(self); i++) {
            const subject *tested = subject_at(self, i);
            ingot_error error;
            subject_check(tested,
                          ingot_session_step(tested->session, work.steps.spans,
                                             work.steps.span_count, &error),
                          &error);
            if (!needs_rows(self)) score_picks(&work, i);
        }
        if (needs_rows(self)) score_rows(&work);
        done += (uint64_t)work.steps.token_count;
        if (progress.function) progress.function(progress.context, done, total);
    }
    free_job(&work);
}
