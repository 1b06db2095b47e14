#include "quant/tile.h"

#include "base/memory.h"
#include "quant/objective.h"

enum { REFITS = 2 };

/* Keeps the sum of a block's importance finite. */
#define IMPORTANCE_SHRINK (1.0f / QUANT_MAX_BLOCK)

/* Four rounds of interleaving two halves turn a square of 16 × 16 over. */
INLINED void interleave(const float *restrict from, float *restrict to) {
    for (int i = 0; i < LANES * LANES / 2; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[LANES * LANES / 2 + i];
    }
}

INLINED void load_columns(float (*columns)[LANES], const float *values, int size, int groups) {
    _Alignas(64) float square[LANES * LANES], other[LANES * LANES];
    for (int start = 0; start < size; start += LANES) {
        for (int lane = 0; lane < groups; lane++)
            FOR_LANES(i) square[lane * LANES + i] = values[lane * size + start + i];
        if (groups < LANES)
            memset(square + groups * LANES, 0, sizeof(float) * LANES * (LANES - groups));
        interleave(square, other);
        interleave(other, square);
        interleave(square, other);
        interleave(other, (float *)(columns + start));
    }
}

/* Gives each lane the sum over its block's lanes. */
INLINED void sum_over_blocks(const quant_format *format, float *values) {
    int groups = format->block_weights / format->group_weights;
    for (int first = 0; groups > 1 && first < LANES; first += groups) {
        float sum = 0;
        for (int lane = first; lane < first + groups; lane++) sum += values[lane];
        for (int lane = first; lane < first + groups; lane++) values[lane] = sum;
    }
}

/* Bounds the weights, finds their extremes, and sums their squares and their importance. */
INLINED void survey(quant_tile *restrict tile, float *restrict squares,
                    float *restrict importance) {
    FOR_LANES(lane) {
        squares[lane] = importance[lane] = 0;
        tile->lowest[lane] = HALF_LARGEST;
        tile->highest[lane] = -HALF_LARGEST;
    }
    for (int i = 0, size = tile->format->group_weights; i < size; i++) {
        FOR_LANES(lane) {
            float x = bounded_weight(tile->x[i][lane]);
            float lowest = tile->lowest[lane], highest = tile->highest[lane];
            tile->x[i][lane] = x;
            tile->lowest[lane] = MIN_OF(lowest, x);
            tile->highest[lane] = MAX_OF(highest, x);
            squares[lane] += x * x;
            importance[lane] += tile->cost[i][lane] * IMPORTANCE_SHRINK;
        }
    }
}

/* Turns the importance in tile->cost into costs. */
INLINED void set_costs(quant_tile *tile) {
    float count = (float)tile->format->block_weights, squares[LANES], importance[LANES];
    float per_square[LANES], per_importance[LANES], total[LANES] = {0};
    survey(tile, squares, importance);
    sum_over_blocks(tile->format, squares);
    sum_over_blocks(tile->format, importance);
    /* Two levels clip every large weight, and favouring those would only inflate the rest. */
    float emphasis = tile->format->level_count > 2 ? count : 0;
    FOR_LANES(lane) {
        per_square[lane] = ratio_or_zero(emphasis, squares[lane]);
        per_importance[lane] = ratio_or_zero(count * IMPORTANCE_SHRINK, importance[lane]);
    }
    for (int i = 0, size = tile->format->group_weights; i < size; i++) {
        FOR_LANES(lane) {
            float x = tile->x[i][lane], relative = tile->cost[i][lane] * per_importance[lane];
            tile->cost[i][lane] = error_cost(relative, x * x * per_square[lane]);
            total[lane] += tile->cost[i][lane];
        }
    }
    memcpy(tile->total_cost, total, sizeof total);
}

INLINED void centre_groups(quant_tile *tile) {
    int size = tile->format->group_weights;
    float sum[LANES] = {0};
    for (int i = 0; i < size; i++)
        FOR_LANES(lane) sum[lane] += tile->cost[i][lane] * tile->x[i][lane];
    FOR_LANES(lane) tile->centre[lane] = sum[lane] / tile->total_cost[lane];
    for (int i = 0; i < size; i++) FOR_LANES(lane) tile->x[i][lane] -= tile->centre[lane];
}

VECTORISED static void load_tile(quant_tile *tile, const float *weights, const float *importance,
                                 int groups) {
    int size = tile->format->group_weights;
    load_columns(tile->x, weights, size, groups);
    if (importance) {
        load_columns(tile->cost, importance, size, groups);
    } else {
        for (int i = 0; i < size; i++) FOR_LANES(lane) tile->cost[i][lane] = 1;
    }
    set_costs(tile);
    FOR_LANES(lane) tile->centre[lane] = 0;
    if (tile->format->offset != QUANT_NO_OFFSET) centre_groups(tile);
}

void quant_tile_load(quant_tile *tile, const quant_format *format, const float *weights,
                     const float *importance, int groups) {
    tile->format = format;
    load_tile(tile, weights, importance, groups);
}

typedef enum { EVEN, EVEN_WITH_OFFSET, UNEVEN } level_kind;

/* `kind` is a constant, so that no format pays for what another needs. */
INLINED void round_by_kind(const quant_tile *restrict tile, const quant_lines *restrict lines,
                           quant_sums *restrict result, level_kind kind) {
    const quant_format *format = tile->format;
    float low = (float)format->low, high = (float)format->high, levels[16], borders[16];
    if (kind == UNEVEN) list_uneven_levels(format, levels, borders);
    float inverse[LANES], shift[LANES], q[LANES], qq[LANES], qx[LANES];
    FOR_LANES(lane) {
        inverse[lane] = ratio_or_zero(1, lines->step[lane]);
        shift[lane] = lines->offset[lane] - tile->centre[lane];
        q[lane] = qq[lane] = qx[lane] = 0;
    }
    for (int i = 0, size = format->group_weights; i < size; i++) {
        FOR_LANES(lane) {
            float x = tile->x[i][lane];
            float scaled = (kind == EVEN_WITH_OFFSET ? x - shift[lane] : x) * inverse[lane];
            float level = kind == UNEVEN ? nearest_uneven(scaled, levels, borders)
                                         : nearest_within(scaled, low, high);
            float costed = tile->cost[i][lane] * level;
            if (kind == EVEN_WITH_OFFSET) q[lane] += costed;
            qq[lane] += costed * level;
            qx[lane] += costed * x;
        }
    }
    FOR_LANES(lane) {
        result->q[lane] = q[lane];
        result->qq[lane] = qq[lane];
        result->qx[lane] = qx[lane];
    }
}

INLINED void round_on_lines(const quant_tile *tile, const quant_lines *lines, quant_sums *sums) {
    if (tile->format->levels) {
        round_by_kind(tile, lines, sums, UNEVEN);
    } else if (tile->format->offset == QUANT_NO_OFFSET) {
        round_by_kind(tile, lines, sums, EVEN);
    } else {
        round_by_kind(tile, lines, sums, EVEN_WITH_OFFSET);
    }
}

VECTORISED static void round_tile(const quant_tile *tile, const quant_lines *lines,
                                  quant_sums *sums) {
    round_on_lines(tile, lines, sums);
}

void quant_tile_round(const quant_tile *tile, const quant_lines *lines, quant_sums *sums) {
    round_tile(tile, lines, sums);
}

typedef struct {
    quant_lines lines;
    float error[LANES];
} best_lines;

/* Replaces each line by the least-squares line through the levels that it gave. */
INLINED void refit(const quant_tile *restrict tile, const quant_sums *restrict sums,
                   quant_lines *restrict lines) {
    if (tile->format->offset == QUANT_NO_OFFSET) {
        FOR_LANES(lane) lines->step[lane] = ratio_or_zero(sums->qx[lane], sums->qq[lane]);
        return;
    }
    float largest_offset = tile->format->offset == QUANT_MINIMUMS ? 0 : HALF_LARGEST;
    FOR_LANES(lane) {
        float q = sums->q[lane], qq = sums->qq[lane], qx = sums->qx[lane],
              centre = tile->centre[lane];
        float mean_level = q / tile->total_cost[lane], spread = qq - mean_level * q;
        float fitted = ratio_or_zero(qx, spread), old = lines->step[lane];
        float step = spread > 1e-5f * qq ? fitted : old;
        float offset = centre - step * mean_level,
              through_zero = ratio_or_zero(qx + centre * q, qq);
        lines->step[lane] = offset > largest_offset ? through_zero : step;
        lines->offset[lane] = offset > largest_offset ? 0 : offset;
    }
}

VECTORISED static void try_lines(const quant_tile *restrict tile, quant_lines *restrict lines,
                                 best_lines *restrict best) {
    quant_sums sums;
    round_on_lines(tile, lines, &sums);
    if (!tile->format->unit_is_power_of_two) refit(tile, &sums, lines);
    FOR_LANES(lane) {
        float step = lines->step[lane], offset = lines->offset[lane];
        float error = quant_tile_error(tile, &sums, lane, step, offset);
        float old_step = best->lines.step[lane], old_offset = best->lines.offset[lane];
        float old_error = best->error[lane];
        best->lines.step[lane] = error < old_error ? step : old_step;
        best->lines.offset[lane] = error < old_error ? offset : old_offset;
        best->error[lane] = error < old_error ? error : old_error;
    }
}

INLINED float extreme_of(const quant_tile *tile, int lane) {
    float lowest = tile->lowest[lane], highest = tile->highest[lane];
    return -lowest > highest ? lowest : highest;
}

INLINED void try_extreme_at(const quant_tile *tile, float level, best_lines *best) {
    quant_lines lines;
    float inverse = 1 / level;
    FOR_LANES(lane) {
        lines.step[lane] = extreme_of(tile, lane) * inverse;
        lines.offset[lane] = 0;
    }
    try_lines(tile, &lines, best);
}

/* Where the levels are lopsided, a step of the other sign is another choice. */
INLINED void search_through_zero(const quant_tile *tile, best_lines *best) {
    const quant_format *format = tile->format;
    for (int i = 0; i < format->search.tries; i++) {
        float past = overshoot(format, i, format->search.tries);
        try_extreme_at(tile, (float)format->low - past, best);
        if (format->high != -format->low) try_extreme_at(tile, (float)format->high + past, best);
    }
}

INLINED void search_both_ends(const quant_tile *tile, best_lines *best) {
    const quant_format *format = tile->format;
    float ceiling = format->offset == QUANT_MINIMUMS ? 0 : HALF_LARGEST;
    for (int i = 0; i < format->search.tries; i++) {
        for (int j = 0; j < format->search.tries; j++) {
            float below = overshoot(format, i, format->search.tries),
                  above = overshoot(format, j, format->search.tries);
            float inverse = 1 / ((float)format->high + below + above);
            quant_lines lines;
            FOR_LANES(lane) {
                float lowest = MIN_OF(tile->lowest[lane], ceiling);
                float step = (tile->highest[lane] - lowest) * inverse;
                lines.step[lane] = step;
                lines.offset[lane] = lowest + below * step;
            }
            try_lines(tile, &lines, best);
        }
    }
}

/* Tries the extreme weight at 4 to 8 steps, then at twice and four times as many. */
INLINED void search_powers_of_two(const quant_tile *tile, best_lines *best) {
    for (int shift = 2; shift <= 4; shift++) {
        quant_lines lines;
        FOR_LANES(lane) {
            int exponent = (int)(float_to_bits(extreme_of(tile, lane)) >> 23 & 255) - shift;
            lines.step[lane] = float_from_bits((uint32_t)MAX_OF(exponent, 1) << 23);
            lines.offset[lane] = 0;
        }
        try_lines(tile, &lines, best);
    }
}

VECTORISED static void fit_tile(const quant_tile *tile, quant_lines *result) {
    best_lines best = {0};
    FOR_LANES(lane) best.error[lane] = INFINITY;
    if (tile->format->unit_is_power_of_two) {
        search_powers_of_two(tile, &best);
    } else if (tile->format->offset == QUANT_NO_OFFSET) {
        search_through_zero(tile, &best);
    } else {
        search_both_ends(tile, &best);
    }
    for (int i = 0; i < REFITS; i++) {
        quant_lines lines = best.lines;
        try_lines(tile, &lines, &best);
    }
    *result = best.lines;
}

void quant_tile_fit(const quant_tile *tile, quant_lines *best) { fit_tile(tile, best); }
