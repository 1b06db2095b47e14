/* Giving each op to a device, before any weight is uploaded. */
#ifndef INGOT_GRAPH_PLACE_H
#define INGOT_GRAPH_PLACE_H

#include "graph/backend.h"
#include "graph/graph.h"

typedef struct {
    device *const *devices; /* the host first, then the GPUs */
    int device_count;
    int layers;
    const ingot_model_options *options;
    ingot_capacity capacity; /* to leave room for; defaults resolved */
} placement;

/* Gives layers to devices, splits what they decline, and moves what they still decline to the host.
 * Afterwards each weight record belongs to one op. Returns how many ops went to the host against
 * the options' wishes. A failure is left in the graph. */
int graph_place(graph *g, const placement *request);

/* What a device can give to weights and sessions. */
uint64_t place_budget(const device *target, const device *host);

/* What a GPU gives up for an op's weights and its cache or state, and for running any step. */
uint64_t place_gpu_op_bytes(const graph *g, const ingot_capacity *capacity, const op *node,
                            int column_multiple);
uint64_t place_gpu_step_bytes(const graph *g, const ingot_capacity *capacity);

#endif
