/* A thread takes a band of rows through all the columns, with one row to a vector lane. */
#include "quant/feedback/feedback.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "quant/feedback/search.h"
#include "quant/grid.h"
#include "quant/vector.h"

/* Errors reach the positions of their own stretch at once, and the rest in one product after it. */
enum { STRETCH = QUANT_MAX_BLOCK };

/* A thread's memory. */
typedef struct {
    const quant_matrix *matrix;
    const quant_metric *metric;
    int first_row, rows;
    float *source; /* [BAND_ROWS][width] */
    band_column decoded[QUANT_MAX_BLOCK];
    /* One block of each row, in the columns' own order. */
    float weights[BAND_ROWS * QUANT_MAX_BLOCK], importance[BAND_ROWS * QUANT_MAX_BLOCK];
    /* By position: what to aim at, and once that is rounded, the error. */
    band_column targets[];
} band;

typedef struct {
    const quant_matrix *matrix;
    band **bands;   /* by thread */
    double *losses; /* by band */
} encoding;

static int block_size(const band *job) {
    return ingot_type_describe(job->matrix->type)->block_weights;
}

static uint8_t *block_at(const band *job, int row, int column) {
    const quant_matrix *matrix = job->matrix;
    const size_t start = (size_t)(job->first_row + row) * matrix->width + column;
    return matrix->blocks + ingot_type_bytes(matrix->type, start);
}

static void set_targets(band *job) {
    const quant_metric *metric = job->metric;
    const int width = metric->width;
    const bool shifts = job->matrix->drift == DRIFT_OF_OUTPUTS;
    memset(job->targets, 0, sizeof *job->targets * width);
    for (int row = 0; row < job->rows; row++) {
        const float *weights = job->source + (size_t)row * width;
        const float *shift = shifts ? metric->drift + (size_t)(job->first_row + row) * width : NULL;
        for (int k = 0; k < width; k++)
            job->targets[k].rows[row] = weights[metric->columns[k]] + (shift ? shift[k] : 0);
    }
    if (job->matrix->drift != DRIFT_OF_INPUTS) return;
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasTrans, width, job->rows, width, 1, metric->drift,
                width, job->source, width, 1, (float *)job->targets, BAND_ROWS);
}

/* Copies `count` positions from `first` on to their places in job->weights. */
static void to_rows(band *job, const band_column *values, int first, int count) {
    const int size = block_size(job);
    for (int i = 0; i < count; i++) {
        float *place = job->weights + job->metric->columns[first + i] % size;
        for (int row = 0; row < BAND_ROWS; row++) place[row * size] = values[i].rows[row];
    }
}

static void start_block(band *job, int first) {
    const int size = block_size(job);
    to_rows(job, job->targets + first, first, size);
    for (int k = first; k < first + size; k++)
        job->importance[job->metric->columns[k] % size] = job->metric->cost[k];
    for (int row = 1; row < BAND_ROWS; row++)
        memcpy(job->importance + row * size, job->importance, sizeof(float) * size);
}

/* Turns the targets of `count` positions into errors, and feeds those to the rest of the stretch.
 */
VECTORISED static void settle(band *job, const band_column *decoded, int first, int count) {
    const int width = job->metric->width, end = MIN_OF(width, (first / STRETCH + 1) * STRETCH);
    for (int k = first; k < first + count; k++) {
        const float *spread = job->metric->spread + (size_t)k * width;
        band_column error;
        FOR_ROWS(row) error.rows[row] = job->targets[k].rows[row] - decoded[k - first].rows[row];
        job->targets[k] = error;
        for (int j = k + 1; j < end; j++) {
            const float share = spread[j];
            FOR_ROWS(row) job->targets[j].rows[row] -= share * error.rows[row];
        }
    }
}

static void encode_scalar_block(band *job, const quant_format *format, int first) {
    const int size = format->block_weights, group = format->group_weights;
    quant_scales scales[BAND_ROWS];
    quant_choose_scales(format, job->weights, job->importance, BAND_ROWS, scales);
    for (int at = 0; at < size; at += group) {
        quant_search_group(format, job->metric, first + at, job->targets + first + at, scales,
                           job->decoded + at);
        settle(job, job->decoded + at, first + at, group);
    }
    to_rows(job, job->decoded, first, size);
    for (int row = 0; row < job->rows; row++) {
        uint8_t codes[QUANT_MAX_BLOCK];
        quant_round_block(format, &scales[row], job->weights + row * size, codes);
        format->pack(&scales[row], codes,
                     block_at(job, row, job->metric->columns[first] / size * size));
    }
}

/* A grid rounds several weights as one, so here errors pass only from group to group. */
static void encode_grid_block(band *job, const grid_format *format, int first) {
    const int *columns = job->metric->columns, group = format->group_weights;
    grid_block choices[BAND_ROWS];
    for (int row = 0; row < job->rows; row++)
        quant_choose_grid_block(format, job->weights + row * GRID_BLOCK, job->importance,
                                &choices[row]);
    for (int at = first; at < first + GRID_BLOCK; at += group) {
        to_rows(job, job->targets + at, at, group);
        memset(job->decoded, 0, sizeof *job->decoded * group);
        for (int row = 0; row < job->rows; row++) {
            uint8_t *block = block_at(job, row, columns[at] / GRID_BLOCK * GRID_BLOCK);
            float decoded[GRID_BLOCK];
            quant_revise_grid_group(format, job->weights + row * GRID_BLOCK, job->importance,
                                    columns[at] % GRID_BLOCK / group, &choices[row]);
            format->pack(&choices[row], block);
            ingot_dequantize(job->matrix->type, block, decoded, GRID_BLOCK);
            for (int i = 0; i < group; i++)
                job->decoded[i].rows[row] = decoded[columns[at + i] % GRID_BLOCK];
        }
        settle(job, job->decoded, at, group);
    }
}

static double encode_band(band *job) {
    const quant_metric *metric = job->metric;
    const quant_format *format = quant_format_of(job->matrix->type);
    const int width = metric->width;
    set_targets(job);
    for (int start = 0; start < width; start += STRETCH) {
        const int end = MIN_OF(start + STRETCH, width);
        for (int first = start; first < end; first += block_size(job)) {
            start_block(job, first);
            if (format) {
                encode_scalar_block(job, format, first);
            } else {
                encode_grid_block(job, quant_grid_format_of(job->matrix->type), first);
            }
        }
        if (end == width) break;
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, width - end, BAND_ROWS, STRETCH, -1,
                    metric->spread + (size_t)start * width + end, width,
                    (const float *)(job->targets + start), BAND_ROWS, 1,
                    (float *)(job->targets + end), BAND_ROWS);
    }
    double loss = 0;
    for (int k = 0; k < width; k++) {
        const float *errors = job->targets[k].rows;
        loss += (double)metric->cost[k] * cblas_sdot(job->rows, errors, 1, errors, 1);
    }
    return loss * metric->unit;
}

static double encode_band_plainly(band *job) {
    const size_t count = (size_t)job->rows * job->matrix->width;
    float *decoded = (float *)job->targets;
    ingot_quantize(job->matrix->type, job->source, NULL, block_at(job, 0, 0), count);
    ingot_dequantize(job->matrix->type, block_at(job, 0, 0), decoded, count);
    double loss = 0;
    for (size_t i = 0; i < count; i++)
        loss += (double)(job->source[i] - decoded[i]) * (job->source[i] - decoded[i]);
    return loss;
}

static void run_band(void *context, size_t index, int thread) {
    const encoding *all = context;
    const quant_matrix *matrix = all->matrix;
    band *job = all->bands[thread];
    job->matrix = matrix;
    job->metric = matrix->metric;
    job->first_row = (int)index * BAND_ROWS;
    job->rows = MIN_OF(BAND_ROWS, matrix->rows - job->first_row);
    job->source = (float *)(job->targets + matrix->width);
    for (int row = 0; row < job->rows; row++) {
        ingot_dequantize(matrix->source_type,
                         matrix->source + (job->first_row + row) * matrix->source_stride,
                         job->source + (size_t)row * matrix->width, matrix->width);
    }
    all->losses[index] = job->metric ? encode_band(job) : encode_band_plainly(job);
}

bool quant_encode_with_feedback(const quant_matrix *matrix, thread_pool *pool, double *loss,
                                ingot_error *error) {
    const int threads = threads_count(pool), count = DIVIDE_UP(matrix->rows, BAND_ROWS);
    const size_t size = sizeof(band) + 2 * sizeof(band_column) * matrix->width;
    encoding all = {matrix, memory_new(threads, sizeof *all.bands, error),
                    memory_new(count, sizeof *all.losses, error)};
    bool ok = all.bands && all.losses;
    for (int i = 0; ok && i < threads; i++)
        ok = (all.bands[i] = aligned_alloc(_Alignof(band), size)) || FAIL(error, "out of memory");
    if (ok) {
        /* The threads here call OpenBLAS, which must not start its own under each of them. */
        const int before = openblas_get_num_threads();
        openblas_set_num_threads(1);
        threads_for_each(pool, count, run_band, &all);
        openblas_set_num_threads(before);
        for (int i = 0; i < count; i++) *loss += all.losses[i];
    }
    for (int i = 0; all.bands && i < threads; i++) free(all.bands[i]);
    free(all.bands);
    free(all.losses);
    return ok;
}
