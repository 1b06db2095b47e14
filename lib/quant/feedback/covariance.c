#include "quant/feedback/covariance.h"

#include <cblas.h>
#include <stdlib.h>

#include "base/memory.h"

enum { BATCH = 512 };

bool quant_covariance_create(quant_covariance *sums, int width, int drift_width,
                             ingot_error *error) {
    const size_t row = sizeof(float) * width;
    *sums = (quant_covariance){
        .width = width,
        .drift_width = drift_width,
        .squares = memory_new(width, row, error),
        .cross = {memory_new(drift_width, row, error), memory_new(drift_width, row, error)},
        .inputs = memory_new(BATCH, row, error),
        .drifts = memory_new(drift_width, BATCH * sizeof(float), error)};
    return sums->squares && sums->cross[0] && sums->cross[1] && sums->inputs && sums->drifts;
}

void quant_covariance_free(quant_covariance *sums) {
    free(sums->squares);
    free(sums->cross[0]);
    free(sums->cross[1]);
    free(sums->inputs);
    free(sums->drifts);
}

static void sum_waiting(quant_covariance *sums) {
    const int width = sums->width, drift_width = sums->drift_width, count = sums->waiting;
    if (!count) return;
    cblas_ssyrk(CblasRowMajor, CblasUpper, CblasTrans, width, count, 1, sums->inputs, width, 1,
                sums->squares, width);
    if (drift_width) {
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, drift_width, width, count, 1,
                    sums->drifts, drift_width, sums->inputs, width, 1, sums->cross[sums->half],
                    width);
    }
    sums->waiting = 0;
}

void quant_covariance_add(quant_covariance *sums, const float *input, const float *original,
                          const float *quantized, float factor) {
    float *kept = sums->inputs + (size_t)sums->waiting * sums->width;
    float *drift = sums->drifts + (size_t)sums->waiting * sums->drift_width;
    for (int i = 0; i < sums->width; i++) kept[i] = factor * input[i];
    for (int i = 0; i < sums->drift_width; i++)
        drift[i] = original ? factor * (original[i] - quantized[i]) : 0;
    sums->count++;
    if (++sums->waiting == BATCH) sum_waiting(sums);
}

void quant_covariance_end_half(quant_covariance *sums) {
    sum_waiting(sums);
    sums->half = !sums->half;
}
