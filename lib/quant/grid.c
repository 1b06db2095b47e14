/* The search looks at every point. A vector's error at step s is xx - 2 s gx + s² gg, so two sums
 * for each point serve all the steps that are tried. */
#include "quant/grid.h"

#include "base/memory.h"
#include "quant/objective.h"

enum { MAX_VECTORS = 8, MAX_GROUP_POINTS = 4 * GRID_MAX_POINTS, STEP_TRIES = 6 };

/* A block's weights with their signs taken out. */
typedef struct {
    float x[GRID_BLOCK], cost[GRID_BLOCK];
} grid_target;

/* For a group's vectors, and each point g: the sums of cost × x², cost × g × x and cost × g². */
typedef struct {
    _Alignas(64) float gx[MAX_GROUP_POINTS];
    float gg[MAX_GROUP_POINTS], xx[MAX_VECTORS];
} group_sums;

/* A point for each vector of a group, and their sums. */
typedef struct {
    uint16_t points[MAX_VECTORS];
    float gx, gg;
} group_choice;

static void set_target(const float *weights, const float *importance, grid_target *target) {
    float squares = 0, total = 0;
    for (int i = 0; i < GRID_BLOCK; i++) {
        target->x[i] = bounded_weight(weights[i]);
        target->cost[i] = importance ? importance[i] : 1;
        squares += target->x[i] * target->x[i];
        total += target->cost[i] / GRID_BLOCK;
    }
    float per_square = ratio_or_zero(GRID_BLOCK, squares), per_importance = ratio_or_zero(1, total);
    for (int i = 0; i < GRID_BLOCK; i++) {
        float x = target->x[i];
        target->cost[i] = error_cost(target->cost[i] * per_importance, x * x * per_square);
    }
}

/* Where the count of negatives must be even and is not, the cheapest weight gets the wrong sign. */
static uint8_t take_signs(grid_signs kind, float *x, const float *cost) {
    int signs = 0, cheapest = 0;
    float mean = 0, lowest_price = INFINITY;
    for (int i = 0; i < 8; i++) {
        signs |= (x[i] < 0) << i;
        x[i] = fabsf(x[i]);
        mean += x[i] / 8;
    }
    if (kind == GRID_FREE_SIGNS || !__builtin_parity((unsigned)signs)) return (uint8_t)signs;
    for (int i = 0; i < 8; i++) {
        float price = cost[i] * x[i] * (x[i] + mean);
        if (price >= lowest_price) continue;
        lowest_price = price;
        cheapest = i;
    }
    x[cheapest] = -x[cheapest];
    return (uint8_t)(signs ^ 1 << cheapest);
}

INLINED void sum_vector(const grid_format *format, int dimensions, const float *restrict x,
                        const float *restrict cost, float *restrict gx, float *restrict gg) {
    const float *restrict coordinates = format->coordinates;
    int count = format->point_count;
    for (int point = 0; point < count; point++) {
        float point_gx = 0, point_gg = 0;
        for (int i = 0; i < dimensions; i++) {
            float g = coordinates[i * count + point], costed = cost[i] * g;
            point_gx += costed * x[i];
            point_gg += costed * g;
        }
        gx[point] = point_gx;
        gg[point] = point_gg;
    }
}

VECTORISED static void sum_group(const grid_format *format, const grid_target *target, int group,
                                 group_sums *sums) {
    int dimensions = format->dimensions;
    for (int vector = 0; vector < format->group_weights / dimensions; vector++) {
        int start = group * format->group_weights + vector * dimensions;
        const float *x = target->x + start, *cost = target->cost + start;
        float *gx = sums->gx + vector * format->point_count;
        float *gg = sums->gg + vector * format->point_count;
        sums->xx[vector] = 0;
        for (int i = 0; i < dimensions; i++) sums->xx[vector] += cost[i] * x[i] * x[i];
        if (dimensions == 8) {
            sum_vector(format, 8, x, cost, gx, gg);
        } else {
            sum_vector(format, 4, x, cost, gx, gg);
        }
    }
}

/* NOLINTBEGIN(clang-analyzer-core.*): the analyser supposes formats with no points or weights. */

/* The point's number replaces its error's last bits, so that one integer minimum finds both. */
INLINED int nearest_point(const float *gx, const float *gg, float xx, int count, float step) {
    float twice = 2 * step, square = step * step;
    int32_t least = INT32_MAX;
    for (int point = 0; point < count; point++) {
        float error = xx + square * gg[point] - twice * gx[point];
        int32_t key = (int32_t)(float_to_bits(error) & -(uint32_t)GRID_MAX_POINTS) | point;
        least = MIN_OF(least, key);
    }
    return least & (GRID_MAX_POINTS - 1);
}

/* Less the group's xx. */
INLINED float choice_error(const group_choice *choice, float step) {
    return step * (step * choice->gg - 2 * choice->gx);
}

VECTORISED static void choose_points(const grid_format *format, const group_sums *sums, float step,
                                     group_choice *best) {
    int count = format->point_count / format->books;
    for (int book = 0; book < format->books; book++) {
        group_choice choice = {0};
        for (int vector = 0; vector < format->group_weights / format->dimensions; vector++) {
            int start = vector * format->point_count + book * count;
            int point =
                nearest_point(sums->gx + start, sums->gg + start, sums->xx[vector], count, step);
            choice.points[vector] = (uint16_t)(book * count + point);
            choice.gx += sums->gx[start + point];
            choice.gg += sums->gg[start + point];
        }
        if (book == 0 || choice_error(&choice, step) < choice_error(best, step)) *best = choice;
    }
}

/* The best step for a group, were any storable. */
static float fit_group(const grid_format *format, const grid_target *target, int group) {
    group_sums sums;
    sum_group(format, target, group, &sums);
    float extreme = 0, best_step = 0, best_error = 0;
    for (int i = 0; i < format->group_weights; i++)
        extreme = MAX_OF(extreme, fabsf(target->x[group * format->group_weights + i]));
    float step = (format->signs == GRID_NO_SIGNS ? 0.4f : 0.7f) * extreme / format->largest;
    for (int i = 0; i < STEP_TRIES; i++) {
        group_choice choice;
        choose_points(format, &sums, step, &choice);
        float fitted = ratio_or_zero(MAX_OF(choice.gx, 0), choice.gg);
        if (choice_error(&choice, fitted) < best_error) {
            best_error = choice_error(&choice, fitted);
            best_step = fitted;
        }
        step *= format->signs == GRID_NO_SIGNS ? 1.2f : 1.14f;
    }
    return best_step;
}

/* NOLINTEND(clang-analyzer-core.*) */

/* Sets a group's scale and points, from the storable steps around `ideal`. */
static group_choice store_group(const grid_format *format, const grid_target *target, int group,
                                float ideal, grid_block *block) {
    group_sums sums;
    sum_group(format, target, group, &sums);
    float unit = block->stored_unit / format->unit_factor, best_error = INFINITY;
    int top = format->scale_count - 1, vectors = format->group_weights / format->dimensions;
    int nearest = (int)nearest_within(0.5f * (ratio_or_zero(ideal, unit) - 1), 0, (float)top);
    group_choice best = {0};
    for (int scale = MAX_OF(nearest - 1, 0); scale <= MIN_OF(nearest + 1, top); scale++) {
        float step = unit * (float)(2 * scale + 1);
        group_choice choice;
        choose_points(format, &sums, step, &choice);
        if (choice_error(&choice, step) >= best_error) continue;
        best_error = choice_error(&choice, step);
        best = choice;
        block->scales[group] = (uint8_t)scale;
    }
    memcpy(block->points + group * vectors, best.points, sizeof *best.points * (size_t)vectors);
    return best;
}

/* For `count` weights from `first` on. */
static void choose_signs(const grid_format *format, grid_target *target, int first, int count,
                         grid_block *block) {
    for (int i = first; format->signs != GRID_NO_SIGNS && i < first + count; i += 8)
        block->signs[i / 8] = take_signs(format->signs, target->x + i, target->cost + i);
}

static void choose_block(const grid_format *format, grid_target *target, grid_block *block) {
    choose_signs(format, target, 0, GRID_BLOCK, block);
    int groups = GRID_BLOCK / format->group_weights;
    float ideal[16], widest = 0, gx = 0, gg = 0;
    for (int group = 0; group < groups; group++) {
        ideal[group] = fit_group(format, target, group);
        widest = MAX_OF(widest, ideal[group]);
    }
    block->stored_unit =
        storable_unit(widest * format->unit_factor / (float)(2 * format->scale_count - 1));
    for (int group = 0; group < groups; group++) {
        group_choice choice = store_group(format, target, group, ideal[group], block);
        float odd = (float)(2 * block->scales[group] + 1);
        gx += odd * choice.gx;
        gg += odd * odd * choice.gg;
    }
    block->stored_unit = storable_unit(ratio_or_zero(gx, gg) * format->unit_factor);
}

void quant_choose_grid_block(const grid_format *format, const float *weights,
                             const float *importance, grid_block *block) {
    grid_target target;
    set_target(weights, importance, &target);
    *block = (grid_block){0};
    choose_block(format, &target, block);
}

void quant_revise_grid_group(const grid_format *format, const float *weights,
                             const float *importance, int group, grid_block *block) {
    grid_target target;
    set_target(weights, importance, &target);
    choose_signs(format, &target, group * format->group_weights, format->group_weights, block);
    float step = block->stored_unit / format->unit_factor * (float)(2 * block->scales[group] + 1);
    store_group(format, &target, group, step, block);
}

void quant_encode_grid(ingot_type type, const float *weights, const float *importance,
                       uint8_t *blocks, size_t count) {
    const grid_format *format = quant_grid_format_of(type);
    for (size_t start = 0; start < count; start += GRID_BLOCK) {
        grid_block block;
        quant_choose_grid_block(format, weights + start, importance ? importance + start : NULL,
                                &block);
        format->pack(&block, blocks + ingot_type_bytes(type, start));
    }
}
