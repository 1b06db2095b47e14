/* The scale search under error feedback, for one group of columns in many rows at once. */
#ifndef INGOT_QUANT_FEEDBACK_SEARCH_H
#define INGOT_QUANT_FEEDBACK_SEARCH_H

#include "quant/feedback/metric.h"
#include "quant/scalar.h"

enum { BAND_ROWS = 64 };

#define FOR_ROWS(row) _Pragma("omp simd") for (int row = 0; row < BAND_ROWS; row++) /* NOLINT */

/* One column of a band of rows. */
typedef struct {
    _Alignas(64) float rows[BAND_ROWS];
} band_column;

/* For the group that starts at position `first`: improves on its part of each row's `scales`, by
 * rounding `targets` with feedback under every candidate, and gives the decoded weights. */
void quant_search_group(const quant_format *format, const quant_metric *metric, int first,
                        const band_column *targets, quant_scales *scales, band_column *decoded);

#endif
