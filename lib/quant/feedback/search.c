/* The candidates are those of the search without feedback, on a finer comb, as none is refitted. */
#include "quant/feedback/search.h"

#include <string.h>

#include "base/memory.h"
#include "quant/objective.h"

/* quant_scales for one group, a row to a lane. */
typedef struct {
    _Alignas(64) float unit[BAND_ROWS];
    float min_unit[BAND_ROWS], scale[BAND_ROWS], min[BAND_ROWS];
} candidate;

typedef struct {
    const quant_format *format;
    const float *spread, *cost; /* from the group's first position */
    size_t stride;
    const band_column *targets;
    band_column *decoded, lowest, highest, best_error;
    candidate best;
} search;

/* Target k, moved by the errors before it. They go four to a pass, so those from k on must be 0. */
INLINED void aim(const search *job, const band_column *errors, int k, band_column *wanted) {
    FOR_ROWS(row) wanted->rows[row] = job->targets[k].rows[row];
    for (int j = 0; j < k; j += 4) {
        const float *spread = job->spread + j * job->stride + k;
        const float a = spread[0], b = spread[job->stride];
        const float c = spread[2 * job->stride], d = spread[3 * job->stride];
        FOR_ROWS(row) {
            wanted->rows[row] = wanted->rows[row] - a * errors[j].rows[row] -
                                b * errors[j + 1].rows[row] - c * errors[j + 2].rows[row] -
                                d * errors[j + 3].rows[row];
        }
    }
}

/* Leaves the decoded weights in job->decoded, and gives what the errors cost. */
INLINED void round_with_feedback(const search *job, const candidate *scales, bool is_uneven,
                                 band_column *restrict cost) {
    const quant_format *format = job->format;
    const float low = (float)format->low, high = (float)format->high;
    float levels[16], borders[16];
    if (is_uneven) list_uneven_levels(format, levels, borders);
    band_column step, inverse, minimum, errors[QUANT_MAX_BLOCK], *restrict decoded = job->decoded;
    FOR_ROWS(row) {
        step.rows[row] = scales->unit[row] * scales->scale[row];
        inverse.rows[row] = ratio_or_zero(1, step.rows[row]);
        minimum.rows[row] = scales->min_unit[row] * scales->min[row];
        cost->rows[row] = 0;
    }
    memset(errors, 0, sizeof *errors * format->group_weights);
    for (int k = 0; k < format->group_weights; k++) {
        band_column wanted;
        aim(job, errors, k, &wanted);
        const float price = job->cost[k];
        FOR_ROWS(row) {
            const float scaled = (wanted.rows[row] + minimum.rows[row]) * inverse.rows[row];
            const float level = is_uneven ? nearest_uneven(scaled, levels, borders)
                                          : nearest_within(scaled, low, high);
            const float value = step.rows[row] * level - minimum.rows[row];
            const float error = wanted.rows[row] - value;
            decoded[k].rows[row] = value;
            errors[k].rows[row] = error;
            cost->rows[row] += price * error * error;
        }
    }
}

VECTORISED static void try_candidate(search *restrict job, const candidate *restrict scales) {
    band_column cost;
    if (job->format->levels) {
        round_with_feedback(job, scales, true, &cost);
    } else {
        round_with_feedback(job, scales, false, &cost);
    }
    FOR_ROWS(row) {
        if (cost.rows[row] < job->best_error.rows[row]) {
            job->best_error.rows[row] = cost.rows[row];
            job->best.unit[row] = scales->unit[row];
            job->best.min_unit[row] = scales->min_unit[row];
            job->best.scale[row] = scales->scale[row];
            job->best.min[row] = scales->min[row];
        }
    }
}

/* Tries the storable line nearest to weight = step × level + offset. */
INLINED void try_line(search *job, const band_column *step, const band_column *offset) {
    const quant_format *format = job->format;
    const float low = (float)format->scale_low, high = (float)format->scale_high;
    candidate next = job->best;
    if (format->group_weights == format->block_weights) {
        FOR_ROWS(row) {
            next.unit[row] = storable_unit(step->rows[row]);
            next.min_unit[row] = storable_unit(offset->rows[row]);
        }
    } else {
        FOR_ROWS(row) {
            next.scale[row] =
                nearest_within(ratio_or_zero(step->rows[row], next.unit[row]), low, high);
            next.min[row] =
                nearest_within(ratio_or_zero(-offset->rows[row], next.min_unit[row]), 0, high);
        }
    }
    try_candidate(job, &next);
}

INLINED void try_extreme_at(search *job, float level) {
    band_column step, offset = {0};
    FOR_ROWS(row) {
        const float lowest = job->lowest.rows[row], highest = job->highest.rows[row];
        step.rows[row] = (-lowest > highest ? lowest : highest) / level;
    }
    try_line(job, &step, &offset);
}

INLINED void search_through_zero(search *job) {
    const quant_format *format = job->format;
    for (int i = 0, tries = 2 * format->search.tries; i < tries; i++) {
        const float past = overshoot(format, i, tries);
        try_extreme_at(job, (float)format->low - past);
        if (format->high != -format->low) try_extreme_at(job, (float)format->high + past);
    }
}

INLINED void search_both_ends(search *job) {
    const quant_format *format = job->format;
    const float ceiling = format->offset == QUANT_MINIMUMS ? 0 : HALF_LARGEST;
    const int tries = format->search.tries + 3;
    for (int i = 0; i < tries * tries; i++) {
        const float below = overshoot(format, i / tries, tries);
        const float levels = (float)format->high + below + overshoot(format, i % tries, tries);
        band_column step, offset;
        FOR_ROWS(row) {
            const float lowest = MIN_OF(job->lowest.rows[row], ceiling);
            step.rows[row] = (job->highest.rows[row] - lowest) / levels;
            offset.rows[row] = lowest + below * step.rows[row];
        }
        try_line(job, &step, &offset);
    }
}

VECTORISED static void search_lines(search *job) {
    job->lowest = job->highest = job->targets[0];
    for (int k = 1; k < job->format->group_weights; k++) {
        FOR_ROWS(row) {
            const float value = job->targets[k].rows[row];
            const float lowest = job->lowest.rows[row], highest = job->highest.rows[row];
            job->lowest.rows[row] = MIN_OF(lowest, value);
            job->highest.rows[row] = MAX_OF(highest, value);
        }
    }
    if (job->format->offset == QUANT_NO_OFFSET) {
        search_through_zero(job);
    } else {
        search_both_ends(job);
    }
}

void quant_search_group(const quant_format *format, const quant_metric *metric, int first,
                        const band_column *targets, quant_scales *scales, band_column *decoded) {
    const int group = metric->columns[first] % format->block_weights / format->group_weights;
    search job = {.format = format,
                  .spread = metric->spread + (size_t)first * metric->width + first,
                  .cost = metric->cost + first,
                  .stride = (size_t)metric->width,
                  .targets = targets,
                  .decoded = decoded};
    for (int row = 0; row < BAND_ROWS; row++) {
        job.best.unit[row] = scales[row].unit;
        job.best.min_unit[row] = scales[row].min_unit;
        job.best.scale[row] = scales[row].scale[group];
        job.best.min[row] = scales[row].min[group];
        job.best_error.rows[row] = INFINITY;
    }
    candidate chosen = job.best;
    try_candidate(&job, &chosen);
    if (format->search.tries > 1) {
        search_lines(&job);
        chosen = job.best;
        try_candidate(&job, &chosen);
    }
    for (int row = 0; row < BAND_ROWS; row++) {
        scales[row].unit = chosen.unit[row];
        scales[row].min_unit = chosen.min_unit[row];
        scales[row].scale[group] = (int8_t)chosen.scale[row];
        scales[row].min[group] = (int8_t)chosen.min[row];
    }
}
