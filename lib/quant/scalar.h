/* Encoding the types that round each weight alone, in three steps that calibration also takes:
 * choose a block's scales, round weights against them, and pack. */
#ifndef INGOT_QUANT_SCALAR_H
#define INGOT_QUANT_SCALAR_H

#include "ingot/quant.h"

enum { QUANT_MAX_BLOCK = 256, QUANT_MAX_GROUPS = 16 };

/* A block's scales, exactly as they will be stored. In group g, a level decodes to
 * (unit × scale[g]) × level - min_unit × min[g]. A type without one of these has 1, or 0 for min.
 */
typedef struct {
    float unit, min_unit;
    int8_t scale[QUANT_MAX_GROUPS], min[QUANT_MAX_GROUPS];
} quant_scales;

typedef enum {
    QUANT_NO_OFFSET,
    QUANT_FREE_OFFSET, /* of either sign: min is -1, and min_unit the offset */
    QUANT_MINIMUMS     /* min is in [0, scale_high] */
} quant_offset_kind;

typedef struct {
    int block_weights, group_weights;
    int low, high; /* the outer levels */
    /* Code c is level low + c, or levels[c] where they are unevenly spaced. They ascend. */
    const float *levels;
    int level_count;
    int scale_low, scale_high; /* 0 and 0 where a block is one group */
    quant_offset_kind offset;
    bool unit_is_power_of_two; /* otherwise it is an F16 */
    /* The search puts a group's extreme weights at `tries` evenly spaced places, from `inside`
     * short of an outer level to `outside` past it. */
    struct {
        float inside, outside;
        int tries;
    } search;
    void (*pack)(const quant_scales *scales, const uint8_t *codes, uint8_t *block);
} quant_format;

/* NULL for float types, grid types and those that cannot be written. */
const quant_format *quant_format_of(ingot_type type);

/* Fills scales[0 .. block_count). Blocks are independent, so they may come from different rows,
 * and 16 of them take little longer than one. `importance` is as for ingot_quantize. */
void quant_choose_scales(const quant_format *format, const float *weights, const float *importance,
                         size_t block_count, quant_scales *scales);

/* The code nearest to `weight`, at `position` in its block. */
uint8_t quant_round(const quant_format *format, const quant_scales *scales, int position,
                    float weight);
/* As quant_round for every weight of a block. */
void quant_round_block(const quant_format *format, const quant_scales *scales, const float *weights,
                       uint8_t *codes);

static inline float quant_level(const quant_format *format, uint8_t code) {
    return format->levels ? format->levels[code] : (float)(format->low + code);
}

/* What ingot_dequantize will give for that code. */
static inline float quant_restore(const quant_format *format, const quant_scales *scales,
                                  int position, uint8_t code) {
    int group = position / format->group_weights;
    return scales->unit * (float)scales->scale[group] * quant_level(format, code) -
           scales->min_unit * (float)scales->min[group];
}

#endif
