/* One matrix at a time is calibrated in the probe type, and the rest of the model is run to see the
 * KL divergence. Divergence grows as the squared error of the matrix's outputs does, and that is
 * measured for the other types on a few rows. */
#include "run/calibrate/survey.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "run/calibrate/site.h"

enum { PROBE_LENGTH = 128, CHUNKS_PER_PROBE = 16, SAMPLE_ROWS = 16, SAMPLE_MATRICES = 4 };

typedef struct {
    ingot_quantize_plan *plan; /* a copy, in which only the matrices to survey are rounded */
    budget_item *items;
    ingot_model *model;
    thread_pool *pool;
    ingot_chunks sample, probes; /* for the covariances, and other text for the divergences */
    sweep *sampled;              /* goes through the model with `paused` */
    sweep *paused, *base,
        *trial; /* of the probes: at the site, at the end, and from one to the other */
    ingot_error *error;
} survey;

static budget_item *item_of(const survey *job, const ingot_planned_tensor *tensor) {
    return &job->items[tensor - job->plan->tensors];
}

static bool has_blocks(ingot_type type) { return ingot_type_describe(type)->block_weights > 1; }

/* Adds each choice's squared error on some rows to its harm. */
static bool sample_choices(const survey *job, budget_item *item, quant_matrix matrix) {
    const int step = DIVIDE_UP(matrix.rows, SAMPLE_ROWS);
    matrix.rows = DIVIDE_UP(matrix.rows, step);
    matrix.source_stride *= step;
    matrix.blocks = memory_new(SAMPLE_ROWS, ingot_type_bytes(INGOT_F16, matrix.width), job->error);
    bool ok = matrix.blocks != NULL;
    for (budget_choice *choice = item->choices; ok && choice < item->choices + item->count;
         choice++) {
        matrix.type = choice->type;
        if (has_blocks(choice->type) && choice->type != matrix.source_type)
            ok = quant_encode_with_feedback(&matrix, job->pool, &choice->harm, job->error);
    }
    free(matrix.blocks);
    return ok;
}

static bool is_first_use(const survey *job, const ingot_planned_tensor *tensor, int index) {
    for (const op *node = job->model->graph.ops; node < job->model->graph.ops + index; node++)
        if (node->kind == OP_EMBED && sweep_tensor_of(job->plan, node->embed.table) == tensor)
            return false;
    return true;
}

/* Runs the model from op `index` with `encoded` for the tensor, and turns its errors into harms. */
static bool probe(const survey *job, ingot_planned_tensor *tensor, uint8_t *encoded, int index) {
    if (!is_first_use(job, tensor, index)) index = 0;
    double divergence = 0, probe_error = 0;
    tensor->encoded = encoded;
    const bool ok = sweep_copy(job->trial, job->paused, job->error) &&
                    sweep_run(job->trial, index, sweep_op_count(job->model), job->error) &&
                    sweep_divergence(job->base, job->trial, &divergence, job->error);
    tensor->encoded = NULL;
    budget_item *item = item_of(job, tensor);
    for (int i = 0; i < item->count; i++)
        if (item->choices[i].type == SURVEY_PROBE_TYPE) probe_error = item->choices[i].harm;
    for (int i = 0; i < item->count; i++)
        item->choices[i].harm *= probe_error > 0 ? divergence / probe_error : 0;
    return ok;
}

static bool encode_site(const survey *job, const site *place, uint8_t *const *encoded) {
    const site_sample sample = {job->sampled, NULL, job->sample};
    unsigned runs = 0;
    for (int i = 0; i < place->tensor_count; i++) {
        const budget_item *item = item_of(job, place->tensors[i]);
        for (const budget_choice *choice = item->choices; choice < item->choices + item->count;
             choice++)
            runs |= has_blocks(choice->type) ? quant_runs_of(choice->type) : 0;
    }
    bool ok = true;
    for (int stacked = 0; ok && stacked < place->stacked; stacked++) {
        const bool is_sampled = stacked % DIVIDE_UP(place->stacked, SAMPLE_MATRICES) == 0;
        quant_metric metric;
        ok = site_measure(place, stacked, sample, runs, &metric, job->error);
        for (int i = 0; ok && i < place->tensor_count; i++) {
            quant_matrix matrix = tensor_matrix(place->tensors[i], stacked, encoded[i]);
            matrix.metric = &metric;
            double loss = 0;
            ok = quant_encode_with_feedback(&matrix, job->pool, &loss, job->error) &&
                 (!is_sampled || sample_choices(job, item_of(job, place->tensors[i]), matrix));
        }
        quant_metric_free(&metric);
    }
    return ok;
}

static bool survey_site(const survey *job, const site *place, int index) {
    uint8_t *encoded[OP_MAX_PARTS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < place->tensor_count; i++)
        ok = (encoded[i] = tensor_new_bytes(place->tensors[i], job->error)) != NULL;
    ok = ok && encode_site(job, place, encoded);
    for (int i = 0; i < place->tensor_count; i++) {
        ok = ok && probe(job, place->tensors[i], encoded[i], index);
        free(encoded[i]);
    }
    return ok;
}

static bool survey_the_rest(const survey *job) {
    bool *is_at_site = sites_find_tensors(job->plan, job->model, job->error);
    bool ok = is_at_site != NULL;
    for (size_t i = 0; ok && i < job->plan->count; i++) {
        ingot_planned_tensor *tensor = &job->plan->tensors[i];
        if (is_at_site[i] || !tensor_is_rounded(tensor)) continue;
        ok = tensor_encode_plainly(tensor, job->pool, job->error);
        uint8_t *encoded = tensor->encoded;
        ok = ok && sample_choices(job, &job->items[i], tensor_matrix(tensor, 0, encoded)) &&
             probe(job, tensor, encoded, 0);
        free(encoded);
    }
    free(is_at_site);
    return ok;
}

static bool survey_model(const survey *job) {
    const int count = sweep_op_count(job->model);
    const ingot_progress progress = job->plan->options.progress;
    if (!sweep_run(job->base, 0, count, job->error) || !survey_the_rest(job)) return false;
    for (int index = 0; index < count; index++) {
        const int end = MIN_OF(index + 1, count - 1);
        site sites[OP_MAX_SITES];
        const int site_count = sites_of(job->plan, &job->model->graph.ops[index], sites);
        if (!sweep_run(job->sampled, index, end, job->error)) return false;
        for (int i = 0; i < site_count; i++)
            if (!survey_site(job, &sites[i], index)) return false;
        if (!sweep_run(job->paused, index, end, job->error)) return false;
        if (progress.function) progress.function(progress.context, index + 1, count);
    }
    return true;
}

static ingot_quantize_plan *plan_for_probes(const ingot_quantize_plan *plan,
                                            const budget_item *items, ingot_error *error) {
    const size_t size = sizeof *plan + plan->count * sizeof *plan->tensors;
    ingot_quantize_plan *copy = memory_new(1, size, error);
    if (!copy) return NULL;
    memcpy(copy, plan, size);
    for (size_t i = 0; i < plan->count; i++) {
        copy->tensors[i].type = items[i].count ? SURVEY_PROBE_TYPE : copy->tensors[i].source->type;
        copy->tensors[i].encoded = NULL;
    }
    return copy;
}

/* The first half of the chunks is the sample, and the openings of some others are the probes. */
static int32_t *divide_text(survey *job, ingot_chunks chunks) {
    const int others = DIVIDE_UP(chunks.count, 2), length = MIN_OF(chunks.length, PROBE_LENGTH);
    const int count = MIN_OF(others, MAX_OF(2, chunks.count / CHUNKS_PER_PROBE));
    int32_t *tokens = memory_new(count, sizeof *tokens * length, job->error);
    for (int i = 0; tokens && i < count; i++) {
        const size_t chunk = chunks.count - 1 - i * (others / count);
        memcpy(tokens + i * length, chunks.tokens + chunk * chunks.length, sizeof *tokens * length);
    }
    job->sample = (ingot_chunks){chunks.tokens, MAX_OF(chunks.count / 2, 1), chunks.length};
    job->probes = (ingot_chunks){tokens, count, length};
    return tokens;
}

bool survey_harms(const ingot_quantize_plan *plan, ingot_chunks chunks, budget_item *items,
                  ingot_error *error) {
    if (chunks.count < 1) return FAIL(error, "there are no tokens to evaluate");
    survey job = {plan_for_probes(plan, items, error), items, .error = error};
    int32_t *probe_tokens = job.plan ? divide_text(&job, chunks) : NULL;
    bool ok = probe_tokens && (job.model = sweep_model(plan, chunks.length, true, error)) &&
              (job.pool = threads_create(plan->options.threads, error)) &&
              (job.sampled = sweep_create(job.model, NULL, job.sample, error)) &&
              (job.paused = sweep_create(job.model, NULL, job.probes, error)) &&
              (job.base = sweep_create(job.model, NULL, job.probes, error)) &&
              (job.trial = sweep_create(job.model, job.plan, job.probes, error));
    if (ok) openblas_set_num_threads(threads_count(job.pool));
    ok = ok && survey_model(&job);
    sweep_free(job.trial);
    sweep_free(job.base);
    sweep_free(job.paused);
    sweep_free(job.sampled);
    threads_free(job.pool);
    ingot_model_free(job.model);
    free(probe_tokens);
    free(job.plan);
    return ok;
}
