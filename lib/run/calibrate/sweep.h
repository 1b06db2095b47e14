/* Taking many chunks through a model together, an op at a time. A session does the reverse. Between
 * two ops, the caller sees every token's values and may change the weights. */
#ifndef INGOT_RUN_CALIBRATE_SWEEP_H
#define INGOT_RUN_CALIBRATE_SWEEP_H

#include "ingot/calibrate.h"
#include "run/model.h"

/* The plan's input, compiled for the CPU so that every matrix's input is a value. Unless it is
 * `resident`, each op loads its weights as it runs and frees them after. */
ingot_model *sweep_model(const ingot_quantize_plan *plan, int context, bool resident,
                         ingot_error *error);

/* All the ops of such a model but the final PICK. The last gives the logits. */
static inline int sweep_op_count(const ingot_model *model) {
    return (int)model->graph.op_count - 1;
}

/* The planned tensor that holds a weight, or NULL for one that was computed at load. */
ingot_planned_tensor *sweep_tensor_of(const ingot_quantize_plan *plan, const weight *record);

typedef struct sweep sweep;

/* With a `plan`, those of its tensors that are encoded when an op runs replace the model's. */
sweep *sweep_create(const ingot_model *model, const ingot_quantize_plan *plan, ingot_chunks chunks,
                    ingot_error *error);
void sweep_free(sweep *self);

/* Runs ops [first, end). One that writes no cache may be run again, before the next. */
bool sweep_run(sweep *self, int first, int end, ingot_error *error);

/* Brings `to` to the point that `from` has reached. Both have the same model and chunks. */
bool sweep_copy(sweep *to, const sweep *from, ingot_error *error);

/* One token's columns of a value that is still alive. */
const float *sweep_row(const sweep *self, int chunk, int token, operand columns);

/* The mean KL divergence between two sweeps that have run to the end. */
bool sweep_divergence(const sweep *base, const sweep *other, double *mean, ingot_error *error);

#endif
