/* Measuring an importance matrix through a session's tap. */
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "ingot/calibrate.h"
#include "ingot/session.h"
#include "quant/imatrix.h"

typedef struct {
    const ingot_gguf *file;
    /* By tensor, from its first use: for each stacked matrix the columns' sums, then a count. */
    double **sums;
    ingot_error *error;
    bool failed;
} meter;

static void add_inputs(void *context, const ingot_tap *tap) {
    meter *job = context;
    const ingot_gguf_tensor *tensor = ingot_gguf_find_tensor(job->file, tap->weight);
    if (job->failed || !tensor || tensor->shape[0] != tap->width) return;
    const size_t width = tap->width;
    double **kept = &job->sums[tensor - ingot_gguf_tensor_at(job->file, 0)];
    if (!*kept) *kept = memory_new(tensor->shape[2] * (width + 1), sizeof(double), job->error);
    job->failed = !*kept;
    if (job->failed) return;
    /* Heads that the file holds as one matrix share their sums. */
    double *sums = *kept + (tap->matrix_count == tensor->shape[2] ? tap->matrix : 0) * (width + 1);
    for (const float *row = tap->rows; row < tap->rows + tap->row_count * width; row += width)
        for (size_t i = 0; i < width; i++) sums[i] += (double)row[i] * row[i];
    sums[width] += tap->row_count;
}

/* Every token is an output, or the last layer would see only one in each step. */
static bool run_chunk(ingot_session *session, const int32_t *tokens, int length, const meter *job) {
    const int batch = ingot_session_capacity(session)->batch;
    ingot_session_rewind(session, 0, 0);
    for (int done = 0; done < length; done += batch) {
        const int count = MIN_OF(batch, length - done);
        const ingot_span span = {0, tokens + done, count, count, NULL};
        if (!ingot_session_step(session, &span, 1, job->error) || job->failed ||
            !ingot_session_logits(session, count - 1, job->error)) {
            return false;
        }
    }
    return true;
}

static bool add_entry(ingot_importance *importance, const ingot_gguf_tensor *tensor,
                      const double *sums, ingot_error *error) {
    const size_t width = tensor->shape[0], matrices = tensor->shape[2];
    float *squares = memory_new(matrices * (width + 1), sizeof(float), error);
    if (!squares) return false;
    float *counts = squares + matrices * width;
    for (size_t matrix = 0; matrix < matrices; matrix++, sums += width + 1) {
        for (size_t i = 0; i < width; i++) squares[matrix * width + i] = (float)sums[i];
        counts[matrix] = (float)sums[width];
    }
    const bool ok = imatrix_add(importance, tensor->name, width, matrices, squares, counts, error);
    free(squares);
    return ok;
}

ingot_importance *ingot_importance_measure(ingot_model *model, ingot_capacity capacity,
                                           ingot_chunks chunks, const char *dataset,
                                           ingot_progress progress, ingot_error *error) {
    const ingot_gguf *file = ingot_model_file(model);
    const size_t tensors = ingot_gguf_tensor_count(file);
    meter job = {file, memory_new(tensors, sizeof *job.sums, error), error, false};
    capacity.context = chunks.length;
    capacity.sequences = 1;
    capacity.outputs = capacity.batch = MIN_OF(capacity.batch, chunks.length);
    const ingot_session_options options = {capacity, .tap = add_inputs, .context = &job};
    ingot_session *session = job.sums ? ingot_session_create(model, &options, error) : NULL;
    ingot_importance *importance = session ? memory_new(1, sizeof *importance, error) : NULL;
    bool ok = importance && imatrix_set_dataset(importance, ingot_text_of(dataset), error);
    for (int i = 0; ok && i < chunks.count; i++) {
        ok = run_chunk(session, chunks.tokens + (size_t)i * chunks.length, chunks.length, &job);
        if (progress.function) progress.function(progress.context, i + 1, chunks.count);
    }
    for (size_t i = 0; job.sums && i < tensors; i++) {
        if (ok && job.sums[i])
            ok = add_entry(importance, ingot_gguf_tensor_at(file, i), job.sums[i], error);
        free(job.sums[i]);
    }
    free(job.sums);
    ingot_session_free(session);
    if (!ok || !imatrix_sort(importance, error)) {
        ingot_importance_free(importance);
        return NULL;
    }
    importance->chunk_count = chunks.count;
    importance->chunk_size = chunks.length;
    return importance;
}
