#include "quant/stream.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"
#include "quant/chunk.h"

/* A thread takes a task at a time. While a batch of tasks is encoded, the one before is written. */
enum {
    TASK_WEIGHTS = 4 * QUANT_CHUNK,
    BATCH_TASKS = 512,
    BATCH_WEIGHTS = BATCH_TASKS * TASK_WEIGHTS
};

typedef struct {
    const ingot_quantize_plan *plan;
    thread_pool *pool;
    ingot_gguf_writer *writer;
    ingot_error *error;
    uint64_t done, total; /* in weights */

    const ingot_planned_tensor *tensor;
    size_t start, end; /* the batch's weights */
    uint8_t *output;
    quant_tally tallies[BATCH_TASKS];

    uint8_t *unwritten;
    size_t unwritten_size;
    bool write_failed;
} stream;

static bool write_previous(stream *job) {
    if (job->unwritten_size > 0 &&
        !ingot_gguf_write(job->writer, job->unwritten, job->unwritten_size, job->error))
        job->write_failed = true;
    job->unwritten_size = 0;
    return !job->write_failed;
}

static void run_task(void *context, size_t item, int thread) {
    (void)thread;
    stream *job = context;
    if (item == 0) {
        write_previous(job);
        return;
    }
    size_t start = job->start + (item - 1) * TASK_WEIGHTS,
           end = MIN_OF(start + TASK_WEIGHTS, job->end);
    quant_tally tally = {0};
    for (; start < end && !tally.has_bad_weight; start += QUANT_CHUNK) {
        uint8_t *output = job->output + ingot_type_bytes(job->tensor->type, start - job->start);
        quant_encode_chunk(job->tensor, start, MIN_OF((size_t)QUANT_CHUNK, end - start), output,
                           &tally);
    }
    job->tallies[item - 1] = tally;
}

/* Drops the batch's part of the input's mapping from this process, which is done with it. */
static void release_input(const stream *job) {
    const ingot_gguf_tensor *source = job->tensor->source;
    const uint8_t *data = source->data;
    file_drop_pages(data + ingot_type_bytes(source->type, job->start),
                    data + ingot_type_bytes(source->type, job->end));
}

static bool run_batch(stream *job, quant_tally *sum) {
    size_t tasks = DIVIDE_UP(job->end - job->start, TASK_WEIGHTS);
    threads_for_each(job->pool, tasks + 1, run_task, job);
    if (job->write_failed) return false;
    for (const quant_tally *tally = job->tallies; tally < job->tallies + tasks; tally++) {
        if (tally->has_bad_weight) return quant_fail_on_weight(job->tensor, tally, job->error);
        sum->source_squares += tally->source_squares;
        sum->error_squares += tally->error_squares;
    }
    uint8_t *spare = job->unwritten;
    job->unwritten = job->output;
    job->unwritten_size = ingot_type_bytes(job->tensor->type, job->end - job->start);
    job->output = spare;
    release_input(job);
    job->done += job->end - job->start;
    ingot_progress progress = job->plan->options.progress;
    if (progress.function) progress.function(progress.context, job->done, job->total);
    return true;
}

static bool stream_tensor(stream *job, ingot_planned_tensor *tensor) {
    const ingot_gguf_tensor *source = tensor->source;
    size_t count = ingot_gguf_weight_count(source);
    if (!ingot_type_describe(source->type)->can_decode) {
        job->done += count;
        return write_previous(job) &&
               ingot_gguf_write(job->writer, source->data, source->size, job->error);
    }
    quant_tally sum = {0};
    job->tensor = tensor;
    for (job->start = 0; job->start < count; job->start = job->end) {
        job->end = MIN_OF(job->start + BATCH_WEIGHTS, count);
        if (!run_batch(job, &sum)) return false;
    }
    tensor->error = sum.source_squares > 0 ? sqrt(sum.error_squares / sum.source_squares) : 0;
    return true;
}

bool quant_stream_tensors(ingot_quantize_plan *plan, ingot_gguf_writer *writer,
                          ingot_error *error) {
    stream job = {.plan = plan, .writer = writer, .error = error};
    size_t buffer_size = 0;
    for (size_t i = 0; i < plan->count; i++) {
        size_t count = ingot_gguf_weight_count(plan->tensors[i].source);
        job.total += count;
        buffer_size = MAX_OF(buffer_size, ingot_type_bytes(plan->tensors[i].type,
                                                           MIN_OF(count, (size_t)BATCH_WEIGHTS)));
    }
    job.output = memory_new(buffer_size, 1, error);
    job.unwritten = memory_new(buffer_size, 1, error);
    job.pool = threads_create(plan->options.threads, error);
    bool ok = job.output && job.unwritten && job.pool;
    for (size_t i = 0; ok && i < plan->count; i++) ok = stream_tensor(&job, &plan->tensors[i]);
    ok = ok && write_previous(&job);
    threads_free(job.pool);
    free(job.unwritten);
    free(job.output);
    return ok;
}
