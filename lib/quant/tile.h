/* Sixteen groups of weights side by side, one to a vector lane, for the scale search.
 *
 * A group's weights x are fitted by a line: x ≈ step × level + offset. */
#ifndef INGOT_QUANT_TILE_H
#define INGOT_QUANT_TILE_H

#include "quant/scalar.h"
#include "quant/vector.h"

typedef struct {
    /* Where the format has offsets, x is measured from the group's weighted mean, `centre`. That
     * keeps the sums small, and their differences accurate. */
    _Alignas(64) float x[QUANT_MAX_BLOCK][LANES];
    float cost[QUANT_MAX_BLOCK][LANES];
    float centre[LANES], lowest[LANES], highest[LANES], total_cost[LANES];
    const quant_format *format;
} quant_tile;

typedef struct {
    _Alignas(64) float step[LANES];
    float offset[LANES]; /* from zero, not from the centre */
} quant_lines;

/* With each weight rounded to a level q: the sums of cost × q, cost × q² and cost × q × x. */
typedef struct {
    _Alignas(64) float q[LANES];
    float qq[LANES], qx[LANES];
} quant_sums;

/* Lanes past `groups` are zeros. */
void quant_tile_load(quant_tile *tile, const quant_format *format, const float *weights,
                     const float *importance, int groups);

void quant_tile_round(const quant_tile *tile, const quant_lines *lines, quant_sums *sums);

/* The best lines that the search finds, before they are rounded for storage. */
void quant_tile_fit(const quant_tile *tile, quant_lines *best);

/* The error of those levels on a line, less a constant of the group. */
INLINED float quant_tile_error(const quant_tile *tile, const quant_sums *sums, int lane, float step,
                               float offset) {
    float shift = offset - tile->centre[lane];
    return step * (step * sums->qq[lane] - 2 * sums->qx[lane]) +
           shift * (2 * step * sums->q[lane] + shift * tile->total_cost[lane]);
}

#endif
