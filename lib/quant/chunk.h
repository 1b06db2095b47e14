/* Encoding a stretch of a planned tensor, and measuring what that changed. */
#ifndef INGOT_QUANT_CHUNK_H
#define INGOT_QUANT_CHUNK_H

#include "ingot/quantize.h"

/* Whole blocks of every type, and small enough to stay in the nearest cache. */
enum { QUANT_CHUNK = 2048 };

typedef struct {
    double source_squares, error_squares;
    /* The first weight that is not finite or that the type cannot reach, and its place. */
    bool has_bad_weight;
    float bad_weight;
    size_t bad_index;
} quant_tally;

/* Puts the bytes for weights [start, start + count) of the tensor in `output`, and adds to `tally`.
 * The source's type can be decoded. `start` is a multiple of QUANT_CHUNK, and `count` at most that.
 */
void quant_encode_chunk(const ingot_planned_tensor *tensor, size_t start, size_t count,
                        uint8_t *output, quant_tally *tally);

/* Describes the tally's bad weight, and returns false. */
bool quant_fail_on_weight(const ingot_planned_tensor *tensor, const quant_tally *tally,
                          ingot_error *error);

/* Looks for a bad weight in all of a plan's tensors, before a job that would be long. */
bool quant_check_weights(const ingot_quantize_plan *plan, ingot_error *error);

#endif
