/* From each group's best line to scales that a block can store. */
#include "base/memory.h"
#include "quant/objective.h"
#include "quant/tile.h"

/* quant_scales, a group to a lane. */
typedef struct {
    _Alignas(64) float unit[LANES];
    float min_unit[LANES], scale[LANES], min[LANES];
} stored_lines;

INLINED int groups_of(const quant_format *format) {
    return format->block_weights / format->group_weights;
}

INLINED void store_single_groups(const quant_format *format, const quant_lines *lines,
                                 stored_lines *stored) {
    float min = format->offset == QUANT_FREE_OFFSET ? -1 : 0;
    FOR_LANES(lane) {
        stored->unit[lane] = storable_unit(lines->step[lane]);
        stored->min_unit[lane] = storable_unit(lines->offset[lane]);
        stored->scale[lane] = 1;
        stored->min[lane] = min;
    }
    if (format->unit_is_power_of_two) FOR_LANES(lane) stored->unit[lane] = lines->step[lane];
}

/* The block's largest step and minimum get the largest integers. */
INLINED void choose_units(const quant_format *format, const quant_lines *lines,
                          stored_lines *stored) {
    int groups = groups_of(format);
    float widest = (float)(format->scale_low < 0 ? format->scale_low : format->scale_high);
    for (int first = 0; first < LANES; first += groups) {
        float step = 0, minimum = 0;
        for (int lane = first; lane < first + groups; lane++) {
            step = fabsf(lines->step[lane]) > fabsf(step) ? lines->step[lane] : step;
            minimum = MAX_OF(minimum, -lines->offset[lane]);
        }
        float unit = storable_unit(step / widest), min_unit = storable_unit(minimum / widest);
        for (int lane = first; lane < first + groups; lane++) {
            stored->unit[lane] = unit;
            stored->min_unit[lane] = min_unit;
        }
    }
}

typedef struct {
    quant_sums sums;
    float error[LANES];
} best_integers;

/* Tries the scale `scale_move` from the nearest, with a minimum that keeps the middle of the line
 * in place, moved by `min_move`. */
INLINED void try_integers(const quant_tile *restrict tile, const quant_lines *restrict ideal,
                          float scale_move, float min_move, stored_lines *restrict stored,
                          best_integers *restrict best) {
    const quant_format *format = tile->format;
    float low = (float)format->scale_low, high = (float)format->scale_high;
    float middle = format->offset == QUANT_MINIMUMS ? 0.5f * (float)format->high : 0;
    float scale[LANES], min[LANES];
    quant_lines lines;
    quant_sums sums;
    FOR_LANES(lane) {
        float unit = stored->unit[lane], min_unit = stored->min_unit[lane],
              step = ideal->step[lane];
        scale[lane] = nearest_within(ratio_or_zero(step, unit) + scale_move, low, high);
        lines.step[lane] = unit * scale[lane];
        float minimum = middle * (lines.step[lane] - step) - ideal->offset[lane];
        min[lane] = nearest_within(ratio_or_zero(minimum, min_unit) + min_move, 0, high);
        lines.offset[lane] = -min_unit * min[lane];
    }
    quant_tile_round(tile, &lines, &sums);
    FOR_LANES(lane) {
        float error = quant_tile_error(tile, &sums, lane, lines.step[lane], lines.offset[lane]);
        if (error < best->error[lane]) {
            best->error[lane] = error;
            best->sums.q[lane] = sums.q[lane];
            best->sums.qq[lane] = sums.qq[lane];
            best->sums.qx[lane] = sums.qx[lane];
            stored->scale[lane] = scale[lane];
            stored->min[lane] = min[lane];
        }
    }
}

/* Least squares for one block's two units, with its integers and levels held. */
INLINED void refit_units(const quant_tile *tile, const best_integers *best, int first,
                         stored_lines *stored) {
    int end = first + groups_of(tile->format);
    double ss = 0, sm = 0, mm = 0, sx = 0, mx = 0;
    for (int lane = first; lane < end; lane++) {
        double scale = stored->scale[lane], min = -stored->min[lane], centre = tile->centre[lane];
        ss += scale * scale * best->sums.qq[lane];
        sm += scale * min * best->sums.q[lane];
        mm += min * min * tile->total_cost[lane];
        sx += scale * (best->sums.qx[lane] + centre * best->sums.q[lane]);
        mx += min * centre * tile->total_cost[lane];
    }
    if (ss == 0) return;
    double determinant = ss * mm - sm * sm;
    float min_unit = stored->min_unit[first];
    if (determinant > 1e-4 * ss * mm)
        min_unit = storable_unit((float)((ss * mx - sm * sx) / determinant));
    float unit = storable_unit((float)((sx - sm * min_unit) / ss)), gain = 0;
    for (int lane = first; lane < end; lane++) {
        gain += best->error[lane] - quant_tile_error(tile, &best->sums, lane,
                                                     unit * stored->scale[lane],
                                                     -min_unit * stored->min[lane]);
    }
    for (int lane = first; gain > 0 && lane < end; lane++) {
        stored->unit[lane] = unit;
        stored->min_unit[lane] = min_unit;
    }
}

INLINED void store_shared_units(const quant_tile *tile, const quant_lines *ideal,
                                stored_lines *stored) {
    best_integers best = {0};
    FOR_LANES(lane) best.error[lane] = INFINITY;
    choose_units(tile->format, ideal, stored);
    if (tile->format->offset == QUANT_MINIMUMS) {
        for (int move = -1; move <= 1; move++) {
            try_integers(tile, ideal, (float)move, -0.49f, stored, &best);
            try_integers(tile, ideal, (float)move, 0.49f, stored, &best);
        }
    } else {
        for (int move = -2; move <= 2; move++)
            try_integers(tile, ideal, (float)move, 0, stored, &best);
    }
    for (int first = 0; first < LANES; first += groups_of(tile->format))
        refit_units(tile, &best, first, stored);
}

VECTORISED static void store_lines(const quant_tile *tile, const quant_lines *ideal,
                                   stored_lines *stored) {
    if (groups_of(tile->format) == 1) {
        store_single_groups(tile->format, ideal, stored);
    } else {
        store_shared_units(tile, ideal, stored);
    }
}

void quant_choose_scales(const quant_format *format, const float *weights, const float *importance,
                         size_t block_count, quant_scales *scales) {
    int groups = groups_of(format);
    size_t tile_blocks = LANES / (size_t)groups;
    for (size_t done = 0; done < block_count; done += tile_blocks) {
        int blocks = (int)MIN_OF(tile_blocks, block_count - done);
        size_t start = done * (size_t)format->block_weights;
        quant_tile tile;
        quant_lines ideal;
        stored_lines stored = {0};
        quant_tile_load(&tile, format, weights + start, importance ? importance + start : NULL,
                        blocks * groups);
        quant_tile_fit(&tile, &ideal);
        store_lines(&tile, &ideal, &stored);
        for (int block = 0; block < blocks; block++) {
            int first = block * groups;
            quant_scales *result = &scales[done + (size_t)block];
            *result =
                (quant_scales){.unit = stored.unit[first], .min_unit = stored.min_unit[first]};
            for (int group = 0; group < groups; group++) {
                result->scale[group] = (int8_t)stored.scale[first + group];
                result->min[group] = (int8_t)stored.min[first + group];
            }
        }
    }
}
