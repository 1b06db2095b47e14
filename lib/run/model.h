/* The inside of a model, for sessions and for tests that build graphs of their own. */
#ifndef INGOT_RUN_MODEL_H
#define INGOT_RUN_MODEL_H

#include "graph/graph.h"
#include "run/devices.h"

struct ingot_model {
    ingot_gguf *file;
    graph graph; /* ends with the logits' op and a PICK */
    device_set devices;
    bool borrows_devices; /* they were open before it, and stay open after it */
    ingot_model_info info;
    char device_names[(INGOT_MAX_DEVICES + 1) * sizeof((ingot_device_info){0}.name)];
    int context_limit; /* of learned positions; 0 where there is none */
    bool is_loaded, is_unfused;
    ingot_warnings warnings;
};

/* Given a graph and info's layers, width, vocabulary and trained context: opens the devices unless
 * it borrows them, places the ops and loads their weights. */
bool model_deploy(ingot_model *model, const ingot_model_options *options, ingot_error *error);

/* Fails on a token outside the vocabulary. */
bool model_check_ids(const ingot_model *model, const int32_t *ids, size_t count,
                     ingot_error *error);

/* Fills in the defaults, with the trained context for a context of 0, and checks the limits. */
bool model_resolve_capacity(const ingot_model *model, ingot_capacity *capacity, ingot_error *error);

/* Halves the context until every device has room, and warns if it had to. */
void model_fit_context(const ingot_model *model, ingot_capacity *capacity);

#endif
