/* What a session may hold, and the memory that it takes. */
#include "base/memory.h"
#include "graph/layout.h"
#include "graph/place.h"
#include "run/model.h"

/* Together these keep a cache cell's number, and the step's size, within 31 bits. */
enum { MAX_CONTEXT = 1 << 24, MAX_SEQUENCES = 1024, MAX_BATCH = 1 << 16, MAX_CELLS = 1 << 30 };
enum { SMALLEST_FITTED_CONTEXT = 512, CONTEXT_WHEN_PAGING = 4096 };

ingot_capacity ingot_default_capacity(void) {
    return (ingot_capacity){
        .sequences = 1, .batch = 512, .key_type = INGOT_F16, .value_type = INGOT_F16};
}

static bool check_range(const char *what, int value, int highest, ingot_error *error) {
    return (value >= 1 && value <= highest) ||
           FAIL(error, "the %s must be from 1 to %d, not %d", what, highest, value);
}

bool model_resolve_capacity(const ingot_model *model, ingot_capacity *capacity,
                            ingot_error *error) {
    if (!check_range("number of sequences", capacity->sequences, MAX_SEQUENCES, error) ||
        !check_range("batch", capacity->batch, MAX_BATCH, error)) {
        return false;
    }
    const int longest = MIN_OF(MAX_CONTEXT, MAX_CELLS / capacity->sequences);
    if (!capacity->context) capacity->context = MIN_OF(model->info.trained_context, longest);
    if (!capacity->outputs) capacity->outputs = capacity->sequences;
    capacity->outputs = MIN_OF(capacity->outputs, capacity->batch);
    if (model->context_limit && capacity->context > model->context_limit) {
        return FAIL(error, "a context of %d is longer than the %d positions that this model has",
                    capacity->context, model->context_limit);
    }
    return check_range("context", capacity->context, longest, error) &&
           check_range("number of outputs", capacity->outputs, MAX_BATCH, error) &&
           layout_check_cache_types(&model->graph, capacity, error);
}

uint64_t ingot_model_session_bytes(const ingot_model *model, const ingot_capacity *capacity) {
    const graph *g = &model->graph;
    ingot_error error;
    ingot_capacity resolved = *capacity;
    if (!model_resolve_capacity(model, &resolved, &error)) return 0;
    uint64_t bytes = layout_activation_bytes(g, &resolved);
    for (size_t i = 0; i < g->op_count; i++) bytes += layout_op_memory(g, &resolved, &g->ops[i]);
    return bytes;
}

static bool has_room(const ingot_model *model, const ingot_capacity *capacity, int index) {
    const graph *g = &model->graph;
    uint64_t weights = 0, caches = 0, on_gpu = 0;
    for (size_t i = 0; i < g->op_count; i++) {
        if (g->ops[i].device != index) continue;
        weights += ingot_model_op(model, (int)i).weight_bytes;
        caches += layout_op_memory(g, capacity, &g->ops[i]);
        on_gpu += place_gpu_op_bytes(g, capacity, &g->ops[i],
                                     model->devices.items[index]->backend->column_multiple);
    }
    if (!caches) return true;
    const uint64_t budget = place_budget(model->devices.items[index], model->devices.items[0]);
    if (index > 0) return on_gpu + place_gpu_step_bytes(g, capacity) <= budget;
    /* The host can page weights in from the file, so no context makes such a model fit. */
    if (weights > budget) return capacity->context <= CONTEXT_WHEN_PAGING;
    return weights + caches + layout_activation_bytes(g, capacity) <= budget;
}

void model_fit_context(const ingot_model *model, ingot_capacity *capacity) {
    const int trained = capacity->context;
    for (int i = 0; i < model->devices.count; i++) {
        while (capacity->context >= 2 * SMALLEST_FITTED_CONTEXT && !has_room(model, capacity, i)) {
            capacity->context /= 2;
        }
    }
    if (capacity->context == trained) return;
    warning_send(model->warnings,
                 "memory is short, so the context is %d tokens and not the trained %d; -c sets it",
                 capacity->context, trained);
}
