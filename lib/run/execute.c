/* Running a filled-in step through the segments. */

#include "base/clock.h"
#include "base/memory.h"
#include "run/session.h"

int session_value_rows(const ingot_session *session, int value) {
    const bool per_output = session->model->graph.values[value].per_output;
    return per_output ? session->step->output_count : session->step->token_count;
}

static size_t value_bytes(const ingot_session *session, const workspace *space, int value) {
    return sizeof(float) * space->values[value].width * session_value_rows(session, value);
}

const float *session_read_value(ingot_session *session, int device_index, int value, int via,
                                ingot_error *error) {
    const workspace *space = &session->workspaces[device_index];
    const backend *driver = space->device->backend;
    const device_buffer *buffer = space->values[value].buffer;
    if (buffer->host) return driver->wait(space->device, error) ? buffer->host : NULL;
    ingot_bytes *copy = &session->staging[via];
    const size_t size = value_bytes(session, space, value);
    const bool ok = memory_reserve(&copy->data, &copy->capacity, size, 1, error) &&
                    driver->read(space->device, buffer, 0, copy->data, size, error);
    return ok ? (const float *)copy->data : NULL;
}

static bool fetch_inputs(ingot_session *session, const segment *run, const workspace *space,
                         ingot_error *error) {
    for (size_t i = 0; i < run->transfer_count; i++) {
        const int value = run->transfers[i].value;
        const size_t size = value_bytes(session, space, value);
        if (!size) continue;
        const float *rows = session_read_value(session, run->transfers[i].source, value, 0, error);
        if (!rows || !space->device->backend->write(space->device, space->values[value].buffer, 0,
                                                    rows, size, error)) {
            return false;
        }
    }
    return true;
}

static int bucket_of(int rows) {
    int bucket = 0;
    while ((1 << bucket) / 2 < rows) bucket++;
    return bucket;
}

static void *plan_for(ingot_session *session, segment *run, int token_count, int output_count,
                      int span_count, ingot_error *error) {
    const workspace *space = &session->workspaces[session->ops[run->first].device];
    const int tokens = bucket_of(token_count), outputs = bucket_of(output_count);
    const bool has_lone_tokens = space->device->info.is_gpu && span_count == token_count;
    void **plan = &run->plans[(tokens * BUCKET_COUNT + outputs) * 2 + has_lone_tokens];
    if (*plan) return *plan;
    const ingot_capacity *capacity = &session->options.capacity;
    program work = {.ops = session->ops + run->first,
                    .op_count = run->count,
                    .values = space->values,
                    .caches = session->caches,
                    .states = session->states,
                    .escapes = run->escapes ? run->escapes : session->every_value,
                    .step = session->step,
                    .step_copy = space->step_copy,
                    .max_tokens = MIN_OF((1 << tokens) / 2, capacity->batch),
                    .max_outputs = MIN_OF((1 << outputs) / 2, capacity->outputs),
                    .context = capacity->context,
                    .has_lone_tokens = has_lone_tokens};
    work.max_spans = MIN_OF(work.max_tokens, capacity->sequences);
    return *plan = space->device->backend->prepare(space->device, &work, error);
}

static bool has_work(const ingot_session *session, const segment *run) {
    for (int i = run->first; i < run->first + run->count; i++) {
        if (session_value_rows(session, session->ops[i].out.value)) return true;
    }
    return false;
}

static bool run_segment(ingot_session *session, segment *run, ingot_error *error) {
    const workspace *space = &session->workspaces[session->ops[run->first].device];
    const backend *driver = space->device->backend;
    if (!fetch_inputs(session, run, space, error)) return false;
    if (!has_work(session, run)) return true;
    const step_header *step = session->step;
    void *plan =
        plan_for(session, run, step->token_count, step->output_count, step->span_count, error);
    if (!plan) return false;
    if (run->escapes) {
        if (!driver->run(space->device, plan, error)) return false;
        /* Generation follows a prompt, and its step can be recorded while a GPU works on that. Any
         * failure is left for that step to meet. */
        if (space->device->info.is_gpu && step->output_count == 1)
            plan_for(session, run, 1, 1, 1, &(ingot_error){0});
        return true;
    }

    const double start = clock_seconds();
    if (!driver->run(space->device, plan, error) || !driver->wait(space->device, error))
        return false;
    session->op_seconds[run->first] += clock_seconds() - start;
    return session_observe(session, run->first, error);
}

/* Queued behind the step, so that a token costs a GPU one round trip. */
static bool fetch_picks(ingot_session *session, ingot_error *error) {
    if (!session->options.picks || !session->step->output_count) return true;
    const op *pick = &session->ops[session->op_count - 1];
    const workspace *space = &session->workspaces[pick->device];
    return space->device->backend->read(space->device, space->values[pick->out.value].buffer, 0,
                                        session->picks,
                                        value_bytes(session, space, pick->out.value), error);
}

bool session_execute(ingot_session *session, ingot_error *error) {
    const workspace *spaces = session->workspaces, *end = spaces + session->model->devices.count;
    const size_t size = sizeof(int32_t) * session->step->words;
    for (const workspace *space = spaces; space < end; space++) {
        if (space->step_copy && !space->device->backend->write(space->device, space->step_copy, 0,
                                                               session->step, size, error)) {
            return false;
        }
    }
    for (int i = 0; i < session->segment_count; i++) {
        if (!run_segment(session, &session->segments[i], error)) return false;
    }
    if (!fetch_picks(session, error)) return false;
    for (const workspace *space = spaces; space < end; space++) {
        if (!space->device->backend->wait(space->device, error)) return false;
    }
    return true;
}
