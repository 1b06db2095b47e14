#include "quant/feedback/metric.h"

#include <cblas.h>
#include <f77blas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "quant/grid.h"
#include "quant/scalar.h"

/* Positions whose agreement between the halves is judged together. */
enum { POOLED = 16 };

unsigned quant_runs_of(ingot_type type) {
    const quant_format *format = quant_format_of(type);
    const int group = format ? format->group_weights : quant_grid_format_of(type)->group_weights;
    return (unsigned)(ingot_type_describe(type)->block_weights | group);
}

static float square_sum(const quant_covariance *sums, int first, int second) {
    return sums->squares[(size_t)MIN_OF(first, second) * sums->width + MAX_OF(first, second)];
}

typedef struct {
    float energy;
    int column; /* the first of a run */
} ranked_run;

static int compare_runs(const void *first, const void *second) {
    const ranked_run *a = first, *b = second;
    if (a->energy != b->energy) return a->energy > b->energy ? -1 : 1;
    return a->column - b->column;
}

/* Strong inputs go first, while the most columns are left to make up for their errors. */
static void order_columns(const quant_covariance *sums, unsigned runs, ranked_run *ranks,
                          int *columns) {
    for (int i = 0; i < sums->width; i++) columns[i] = i;
    for (int outer = sums->width, size = QUANT_MAX_BLOCK; size >= 1; size /= 2) {
        if (!((runs | 1) & (unsigned)size)) continue;
        for (int *part = columns; part < columns + sums->width; part += outer) {
            for (int run = 0; run < outer / size; run++) {
                ranks[run] = (ranked_run){0, part[run * size]};
                for (int i = run * size; i < (run + 1) * size; i++)
                    ranks[run].energy += square_sum(sums, part[i], part[i]);
            }
            qsort(ranks, outer / size, sizeof *ranks, compare_runs);
            for (int i = 0; i < outer; i++) part[i] = ranks[i / size].column + i % size;
        }
        outer = size;
    }
}

/* The median of the diagonal, which outlier channels do not move as they do the mean; and never
 * near 0. It is 1 for a matrix that was never used. */
static bool find_unit(const quant_covariance *sums, ranked_run *ranks, float *unit,
                      ingot_error *error) {
    double total = 0;
    for (int i = 0; i < sums->width; i++) {
        ranks[i] = (ranked_run){square_sum(sums, i, i), i};
        total += ranks[i].energy;
    }
    if (!isfinite(total)) return FAIL(error, "its inputs are NaN or too large");
    qsort(ranks, sums->width, sizeof *ranks, compare_runs);
    *unit = fmaxf(ranks[sums->width / 2].energy, (float)(1e-6 * total / sums->width));
    if (*unit < 1e-30f) *unit = 1;
    return true;
}

/* Damping keeps feedback from trusting correlations that the sample shows by chance, and there are
 * more of those the fewer inputs it has for each column. Most of it stays however many there are:
 * feedback hides errors in the directions that the sample leaves quiet, and text of another kind is
 * loud in them. */
static void fill_reversed(quant_metric *metric, const quant_covariance *sums) {
    const int width = metric->width;
    const float scarcity = fminf((float)width / (float)(sums->count + 1), 10);
    const float own = 0.01f + 0.05f * scarcity;
    const float common = 1.0f + 0.6f * scarcity;
    for (int i = 0; i < width; i++) {
        float *row = metric->spread + (size_t)i * width;
        const int column = metric->columns[width - 1 - i];
        for (int j = 0; j <= i; j++)
            row[j] = square_sum(sums, column, metric->columns[width - 1 - j]) / metric->unit;
        row[i] += own * row[i] + common;
    }
}

/* The spread is the upper Cholesky factor of the inverse. That is the inverse of the lower factor,
 * with the order reversed before and after. LAPACK sees a lower triangle here as an upper one. */
static bool factor(quant_metric *metric, ingot_error *error) {
    blasint width = metric->width, problem;
    float *matrix = metric->spread;
    spotrf_("U", &width, matrix, &width, &problem);
    if (!problem) strtri_("U", "N", &width, matrix, &width, &problem);
    if (problem) return FAIL(error, "the covariance of its inputs has no Cholesky factor");
    for (float *low = matrix, *high = matrix + (size_t)width * width - 1; low < high;) {
        const float value = *low;
        *low++ = *high;
        *high-- = value;
    }
    for (int k = 0; k < width; k++) {
        float *row = matrix + (size_t)k * width;
        const float inverse = 1 / row[k];
        metric->cost[k] = inverse * inverse;
        for (int j = k; j < width; j++) row[j] *= inverse;
    }
    return true;
}

static void multiply_by_spread(const quant_metric *metric, CBLAS_TRANSPOSE turn, float *matrix,
                               int rows) {
    cblas_strmm(CblasRowMajor, CblasRight, CblasUpper, turn, CblasUnit, rows, metric->width, 1,
                metric->spread, metric->width, matrix, metric->width);
}

/* Turns cross sums into those with uncorrelated inputs, one for each position. */
static void decorrelate(const quant_metric *metric, float *cross, int rows, float *scratch) {
    for (float *row = cross; row < cross + (size_t)rows * metric->width; row += metric->width) {
        for (int k = 0; k < metric->width; k++) scratch[k] = row[metric->columns[k]] / metric->unit;
        memcpy(row, scratch, sizeof *row * metric->width);
    }
    multiply_by_spread(metric, CblasTrans, cross, rows);
}

/* Least squares alone would fit the sample's noise too, and every layer would add that to the
 * drift on other text. So each coefficient keeps only the share on which the two halves agree. */
static void fit_drift(quant_metric *metric, quant_covariance *sums) {
    const int width = metric->width, rows = sums->drift_width;
    for (int half = 0; half < 2; half++)
        decorrelate(metric, sums->cross[half], rows, metric->drift);
    const float *first = sums->cross[0], *second = sums->cross[1];
    const size_t end = (size_t)rows * width;
    for (int start = 0; start < width; start += POOLED) {
        double agreed = 0, total = 0;
        for (size_t row = 0; row < end; row += width) {
            for (int k = start; k < start + POOLED; k++) {
                const double a = first[row + k], b = second[row + k];
                agreed += 4 * a * b / metric->cost[k];
                total += (a + b) * (a + b) / metric->cost[k];
            }
        }
        const float share = agreed > 0 && isfinite(total) ? (float)(agreed / total) : 0;
        for (size_t row = 0; row < end; row += width) {
            for (int k = start; k < start + POOLED; k++) {
                metric->drift[row + k] =
                    share > 0 ? share * (first[row + k] + second[row + k]) / metric->cost[k] : 0;
            }
        }
    }
    multiply_by_spread(metric, CblasNoTrans, metric->drift, rows);
}

bool quant_metric_create(quant_metric *metric, quant_covariance *sums, unsigned runs,
                         ingot_error *error) {
    const int width = sums->width;
    *metric = (quant_metric){.width = width,
                             .columns = memory_new(width, sizeof(int), error),
                             .spread = memory_new(width, sizeof(float) * width, error),
                             .cost = memory_new(width, sizeof(float), error),
                             .drift = memory_new(sums->drift_width, sizeof(float) * width, error)};
    ranked_run *ranks = memory_new(width, sizeof *ranks, error);
    const bool ok = metric->columns && metric->spread && metric->cost && metric->drift && ranks &&
                    find_unit(sums, ranks, &metric->unit, error);
    if (ok) order_columns(sums, runs, ranks, metric->columns);
    free(ranks);
    if (!ok) return false;
    fill_reversed(metric, sums);
    if (!factor(metric, error)) return false;
    if (sums->drift_width) fit_drift(metric, sums);
    return true;
}

void quant_metric_free(quant_metric *metric) {
    free(metric->columns);
    free(metric->spread);
    free(metric->cost);
    free(metric->drift);
}
