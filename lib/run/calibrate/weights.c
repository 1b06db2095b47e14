/* Calibrating a plan's weights. Two sweeps go through the model side by side, the original and the
 * one being quantized, so each matrix is fitted from the inputs that it will really get to the
 * outputs that it should have given. */
#include <cblas.h>
#include <stdlib.h>

#include "base/memory.h"
#include "quant/chunk.h"
#include "run/calibrate/site.h"

typedef struct {
    ingot_quantize_plan *plan;
    ingot_chunks chunks;
    ingot_model *model;
    thread_pool *pool;
    sweep *original, *quantized;
    ingot_error *error;
} calibration;

/* Tables that are only looked up have no inputs to measure. Nor has a matrix that the model does
 * not use as the file holds it, and that is worth a word. */
static bool encode_the_rest(const calibration *job) {
    ingot_quantize_plan *plan = job->plan;
    bool *is_at_site = sites_find_tensors(plan, job->model, job->error), ok = is_at_site != NULL;
    for (size_t i = 0; ok && i < plan->count; i++) {
        ingot_planned_tensor *tensor = &plan->tensors[i];
        if (is_at_site[i] || !tensor_is_rounded(tensor)) continue;
        if (!tensor->is_embedding) {
            warning_send(plan->options.warnings, "%.*s is rounded without calibration",
                         TEXT_ARGS(tensor->source->name));
        }
        ok = tensor_encode_plainly(tensor, job->pool, job->error);
    }
    free(is_at_site);
    return ok;
}

static bool encode_site(const calibration *job, const site *place) {
    const site_sample sample = {job->original, job->quantized, job->chunks};
    unsigned runs = 0;
    bool ok = true;
    for (int i = 0; ok && i < place->tensor_count; i++) {
        runs |= quant_runs_of(place->tensors[i]->type);
        ok = (place->tensors[i]->encoded = tensor_new_bytes(place->tensors[i], job->error)) != NULL;
    }
    for (int stacked = 0; ok && stacked < place->stacked; stacked++) {
        quant_metric metric;
        ok = site_measure(place, stacked, sample, runs, &metric, job->error);
        for (int i = 0; ok && i < place->tensor_count; i++) {
            quant_matrix matrix =
                tensor_matrix(place->tensors[i], stacked, place->tensors[i]->encoded);
            matrix.metric = &metric;
            /* Moving an embedding to suit its outputs would change every layer's inputs. */
            matrix.drift = place->tensors[i]->is_embedding ? DRIFT_NONE : place->drift;
            double loss = 0;
            ok = quant_encode_with_feedback(&matrix, job->pool, &loss, job->error);
        }
        quant_metric_free(&metric);
    }
    return ok;
}

static bool calibrate_op(const calibration *job, int index) {
    /* The logits are large, and nothing here needs them. */
    const int end = MIN_OF(index + 1, sweep_op_count(job->model) - 1);
    site sites[OP_MAX_SITES];
    const int count = sites_of(job->plan, &job->model->graph.ops[index], sites);
    if (!sweep_run(job->original, index, end, job->error)) return false;
    for (const site *place = sites; place < sites + count; place++) {
        const bool reads_results = place->is_hidden || place->drift == DRIFT_OF_OUTPUTS;
        if (reads_results && !sweep_run(job->quantized, index, end, job->error)) return false;
        if (!encode_site(job, place)) return false;
    }
    return sweep_run(job->quantized, index, end, job->error);
}

bool ingot_calibrate_weights(ingot_quantize_plan *plan, ingot_chunks chunks, ingot_error *error) {
    if (!quant_check_weights(plan, error)) return false;
    calibration job = {plan, chunks, sweep_model(plan, chunks.length, false, error),
                       .error = error};
    bool ok = job.model && (job.pool = threads_create(plan->options.threads, error)) &&
              (job.original = sweep_create(job.model, NULL, chunks, error)) &&
              (job.quantized = sweep_create(job.model, plan, chunks, error)) &&
              encode_the_rest(&job);
    if (ok) openblas_set_num_threads(threads_count(job.pool));
    const ingot_progress progress = plan->options.progress;
    for (int index = 0; ok && index < sweep_op_count(job.model); index++) {
        ok = calibrate_op(&job, index);
        if (progress.function)
            progress.function(progress.context, index + 1, sweep_op_count(job.model));
    }
    sweep_free(job.quantized);
    sweep_free(job.original);
    threads_free(job.pool);
    ingot_model_free(job.model);
    return ok;
}

static bool compare_chunk(const ingot_model *model, const ingot_quantize_plan *plan,
                          ingot_chunks chunk, double *divergence, ingot_error *error) {
    sweep *original = sweep_create(model, NULL, chunk, error);
    sweep *quantized = original ? sweep_create(model, plan, chunk, error) : NULL;
    const bool ok = quantized && sweep_run(original, 0, sweep_op_count(model), error) &&
                    sweep_run(quantized, 0, sweep_op_count(model), error) &&
                    sweep_divergence(original, quantized, divergence, error);
    sweep_free(quantized);
    sweep_free(original);
    return ok;
}

bool ingot_calibrate_divergence(const ingot_quantize_plan *plan, ingot_chunks chunks,
                                double *divergence, ingot_error *error) {
    ingot_model *model = sweep_model(plan, chunks.length, false, error);
    bool ok = model != NULL;
    *divergence = 0;
    for (int i = 0; ok && i < chunks.count; i++) {
        const ingot_chunks one = {chunks.tokens + (size_t)i * chunks.length, 1, chunks.length};
        double mean = 0;
        ok = compare_chunk(model, plan, one, &mean, error);
        *divergence += mean / chunks.count;
    }
    ingot_model_free(model);
    return ok;
}
