/* Learning from a sample of text how to quantize a model. */
#ifndef INGOT_CALIBRATE_H
#define INGOT_CALIBRATE_H

#include "ingot/model.h"
#include "ingot/quantize.h"
#include "ingot/tokenizer.h"

/* `count` runs of `length` tokens, end to end. Each is evaluated from an empty cache. */
typedef struct {
    const int32_t *tokens;
    int count, length;
} ingot_chunks;

/* Measures the inputs of every matrix. The model must be unfused, and `capacity` gives the batch
 * and the cache types. `dataset` names the text in the file. */
ingot_importance *ingot_importance_measure(ingot_model *model, ingot_capacity capacity,
                                           ingot_chunks chunks, const char *dataset,
                                           ingot_progress progress, ingot_error *error);

/* The rest needs OpenBLAS, sets its thread count, and runs the model on the CPU. It works on a plan
 * made with options.calibrated, whose threads, warnings and progress it uses. */

/* Gives each matrix that no option pinned the type that makes the KL divergence least, in a file of
 * at most `size` bytes. It warns if it cannot come within 1% of that. Set plan->method first, as it
 * takes room too. */
bool ingot_calibrate_types(ingot_quantize_plan *plan, ingot_chunks chunks, uint64_t size,
                           ingot_error *error);

/* Fills `tokens` with `count` chunks of `length` that the model writes itself, always the same.
 * Added to a sample, they keep a calibration from neglecting the kinds of text that it lacks. The
 * tokenizer may be NULL. */
bool ingot_calibrate_invent(const ingot_quantize_plan *plan, const ingot_tokenizer *tokenizer,
                            int32_t *tokens, int count, int length, ingot_error *error);

/* Encodes the matrices with error feedback, for ingot_quantize_write. */
bool ingot_calibrate_weights(ingot_quantize_plan *plan, ingot_chunks chunks, ingot_error *error);

/* After that: the mean KL divergence from the input model over every token, in nats. */
bool ingot_calibrate_divergence(const ingot_quantize_plan *plan, ingot_chunks chunks,
                                double *divergence, ingot_error *error);

#endif
