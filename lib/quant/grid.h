/* Encoding the types that store 4 or 8 weights as one point of a grid: IQ1, IQ2 and IQ3. */
#ifndef INGOT_QUANT_GRID_H
#define INGOT_QUANT_GRID_H

#include "ingot/quant.h"

enum { GRID_BLOCK = 256, GRID_MAX_POINTS = 4096 };

/* All that a block stores. Weight i decodes to ±unit × (2 × scale + 1) × its point's coordinate. */
typedef struct {
    float stored_unit; /* unit × the format's unit_factor */
    uint8_t scales[16];
    uint16_t points[64];
    uint8_t signs[32]; /* bit i of byte n negates weight 8n + i */
} grid_block;

typedef enum {
    GRID_NO_SIGNS,
    GRID_EVEN_SIGNS, /* an even number of each 8 weights are negative */
    GRID_FREE_SIGNS
} grid_signs;

typedef struct {
    int dimensions, point_count;
    int books; /* the points fall in this many equal runs, and a group draws on only one */
    int group_weights, scale_count;
    grid_signs signs;
    float unit_factor;
    float largest;      /* coordinate */
    float *coordinates; /* [dimensions][point_count] */
    void (*pack)(const grid_block *choice, uint8_t *block);
} grid_format;

const grid_format *quant_grid_format_of(ingot_type type);

/* These take one block's weights, and `importance` as ingot_quantize does. */
void quant_choose_grid_block(const grid_format *format, const float *weights,
                             const float *importance, grid_block *block);
/* Chooses a group anew after its weights have moved, with the block's unit held. */
void quant_revise_grid_group(const grid_format *format, const float *weights,
                             const float *importance, int group, grid_block *block);

void quant_encode_grid(ingot_type type, const float *weights, const float *importance,
                       uint8_t *blocks, size_t count);

#endif
