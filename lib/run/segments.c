/* Cutting a session's ops into runs on one device, and giving their values buffers there. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "run/session.h"

static bool prepare_workspace(ingot_session *session, workspace *space, ingot_error *error) {
    if (space->values) return true;
    const graph *g = &session->model->graph;
    space->slots = memory_new(session->layout.slot_count, sizeof *space->slots, error);
    space->values = memory_new(g->value_count, sizeof *space->values, error);
    if (!space->slots || !space->values) return false;
    for (size_t i = 0; i < g->value_count; i++) {
        space->values[i] = (value_binding){NULL, g->values[i].width, g->values[i].per_output};
    }
    const operand picks = session->ops[g->op_count - 1].out;
    space->values[picks.value].width = picks.width;
    if (!space->device->info.is_gpu) return true;
    space->step_copy = space->device->backend->allocate(space->device, session->step_bytes, error);
    return space->step_copy != NULL;
}

static bool bind(ingot_session *session, workspace *space, int value, ingot_error *error) {
    const int slot = session->layout.slot_of_value[value];
    if (!space->slots[slot]) {
        space->slots[slot] = space->device->backend->allocate(
            space->device, session->layout.slot_bytes[slot], error);
    }
    space->values[value].buffer = space->slots[slot];
    return space->slots[slot] || FAIL_WITHIN(error, "activations for a batch of %d (lower -b)",
                                             session->options.capacity.batch);
}

/* `maker` gives, by value, the device of the op that wrote it. */
static bool bind_op(ingot_session *session, segment *run, const op *node, int *maker,
                    ingot_error *error) {
    workspace *space = &session->workspaces[node->device];
    if (!prepare_workspace(session, space, error)) return false;
    const operand *inputs[OP_MAX_INPUTS];
    for (int n = op_inputs(node, inputs); n--;) {
        const int value = inputs[n]->value;
        if (space->values[value].buffer) continue;
        if (!bind(session, space, value, error) ||
            !memory_reserve(&run->transfers, &run->transfer_capacity, run->transfer_count + 1,
                            sizeof(transfer), error)) {
            return false;
        }
        run->transfers[run->transfer_count++] = (transfer){value, maker[value]};
    }
    maker[node->out.value] = node->device;
    const int hidden = node->kind == OP_EXPERTS ? node->experts.hidden.value : 0;
    return bind(session, space, node->out.value, error) &&
           (!hidden || bind(session, space, hidden, error));
}

static bool find_escapes(const ingot_session *session, segment *run, ingot_error *error) {
    const size_t value_count = session->model->graph.value_count;
    run->escapes = memory_new(value_count, sizeof(bool), error);
    for (size_t value = 0; run->escapes && value < value_count; value++) {
        run->escapes[value] = session->layout.last_use[value] >= run->first + run->count;
    }
    return run->escapes != NULL;
}

bool session_cut_segments(ingot_session *session, ingot_error *error) {
    const graph *g = &session->model->graph;
    const ingot_session_options *options = &session->options;
    const bool one_at_a_time = options->profile || options->tap || options->trace;
    if (!layout_values(g, &options->capacity, &session->layout, error)) return false;
    session->segments = memory_new(session->op_count, sizeof(segment), error);
    session->every_value = memory_new(g->value_count, sizeof(bool), error);
    int *maker = memory_new(g->value_count, sizeof(int), error);
    bool ok = session->segments && session->every_value && maker;
    if (ok) memset(session->every_value, true, g->value_count);
    for (int i = 0; ok && i < session->op_count; i++) {
        const op *node = &session->ops[i];
        if (!i || one_at_a_time || node->device != node[-1].device) {
            session->segments[session->segment_count++].first = i;
        }
        segment *run = &session->segments[session->segment_count - 1];
        run->count++;
        ok = bind_op(session, run, node, maker, error);
    }
    free(maker);
    for (segment *run = session->segments; ok && run < session->segments + session->segment_count;
         run++) {
        run->plans = memory_new(PLAN_COUNT, sizeof(void *), error);
        ok = run->plans && (one_at_a_time || find_escapes(session, run, error));
    }
    return ok;
}

void session_free_segments(ingot_session *session) {
    for (int i = 0; i < session->segment_count; i++) {
        segment *run = &session->segments[i];
        device *owner = session_device(session, session->ops[run->first].device);
        for (int bucket = 0; run->plans && bucket < PLAN_COUNT; bucket++) {
            if (run->plans[bucket]) owner->backend->free_plan(owner, run->plans[bucket]);
        }
        free(run->plans);
        free(run->transfers);
        free(run->escapes);
    }
    for (workspace *space = session->workspaces;
         space < session->workspaces + session->model->devices.count; space++) {
        for (int slot = 0; space->slots && slot < session->layout.slot_count; slot++) {
            if (space->slots[slot])
                space->device->backend->release(space->device, space->slots[slot]);
        }
        if (space->step_copy) space->device->backend->release(space->device, space->step_copy);
        free(space->slots);
        free(space->values);
    }
    free(session->segments);
    free(session->every_value);
    layout_free(&session->layout);
}
