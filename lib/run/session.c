/* Making and freeing a session's memory. */
#include "run/session.h"

#include <stdlib.h>

#include "base/memory.h"

static bool copy_ops(ingot_session *session, ingot_error *error) {
    const graph *g = &session->model->graph;
    session->ops = memory_new(g->op_count, sizeof(op), error);
    session->op_seconds = memory_new(g->op_count, sizeof(double), error);
    if (!session->ops || !session->op_seconds) return false;
    for (size_t i = 0; i < g->op_count; i++) session->ops[i] = g->ops[i];
    op *last = &session->ops[g->op_count - 1];
    last->pick.count = MIN_OF(last->pick.count, session->options.picks);
    last->out.width = PICK_PAIRS + 2 * last->pick.count;
    session->op_count = (int)g->op_count - !last->pick.count;

    const size_t outputs = session->options.capacity.outputs;
    const bool is_remote = session->model->devices.items[last[-1].device]->info.is_gpu;
    session->picks = memory_new(outputs * last->out.width, sizeof(float), error);
    session->logits =
        memory_new(is_remote ? outputs * last->pick.logits.width : 0, sizeof(float), error);
    return session->picks && session->logits;
}

static bool create_step(ingot_session *session, ingot_error *error) {
    const graph *g = &session->model->graph;
    const ingot_capacity *capacity = &session->options.capacity;
    session->window = layout_window(g);
    size_t table_words = 0;
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) {
        const int pages = layout_sequence_pages(g, capacity, pool);
        const int table_size = pages ? DIVIDE_UP(capacity->context, PAGE_TOKENS) : 0;
        if (!pages_create(&session->pages[pool], capacity->sequences, table_size, pages, error)) {
            return false;
        }
        table_words += (size_t)table_size * capacity->sequences;
    }
    const int word = sizeof(int32_t);
    step_header header = {.tokens_at = sizeof header / word};
    header.outputs_at = header.tokens_at + capacity->batch * sizeof(step_token) / word;
    header.spans_at = header.outputs_at + capacity->outputs * sizeof(step_output) / word;
    session->step_bytes =
        (header.spans_at + table_words) * word + capacity->sequences * sizeof(step_span);
    session->step = memory_new(1, session->step_bytes, error);
    if (session->step) *session->step = header;
    session->lengths = memory_new(capacity->sequences, sizeof(int), error);
    session->is_in_step = memory_new(capacity->sequences, sizeof(bool), error);
    return session->step && session->lengths && session->is_in_step;
}

static bool create_caches_and_states(ingot_session *session, ingot_error *error) {
    const graph *g = &session->model->graph;
    const ingot_capacity *capacity = &session->options.capacity;
    session->caches = memory_new(g->cache_count, sizeof *session->caches, error);
    session->states = memory_new(g->state_count, sizeof *session->states, error);
    if (!session->caches || !session->states) return false;
    for (size_t i = 0; i < g->cache_count; i++) {
        device *owner = session_device(session, g->caches[i].device);
        cache_binding *cache = &session->caches[i];
        *cache = layout_cache(&g->caches[i], capacity);
        const size_t size = cache->page_bytes * session->pages[cache->pool].page_count;
        cache->buffer = owner->backend->allocate(owner, size, error);
        if (!cache->buffer) {
            return FAIL_WITHIN(error, "a cache for %d × %d tokens (lower -c)", capacity->sequences,
                               capacity->context);
        }
    }
    for (size_t i = 0; i < g->state_count; i++) {
        device *owner = session_device(session, g->states[i].device);
        const size_t floats = g->states[i].floats;
        session->states[i] = (state_binding){
            owner->backend->allocate(owner, floats * sizeof(float) * capacity->sequences, error),
            floats};
        if (!session->states[i].buffer) return false;
    }
    return true;
}

/* Experts share few tokens even in a whole batch, and callbacks are promised whole steps. */
static int slice_tokens(const ingot_model *model, const ingot_session_options *options) {
    if (options->tap || options->trace) return 0;
    for (size_t i = 0; i < model->graph.op_count; i++) {
        if (model->graph.ops[i].device || model->graph.ops[i].kind == OP_EXPERTS) return 0;
    }
    const device *host = model->devices.items[0];
    return host->backend->slice_tokens ? host->backend->slice_tokens(host) : 0;
}

static bool resolve_options(ingot_model *model, ingot_session_options *options,
                            ingot_error *error) {
    if (!model->is_loaded) return FAIL(error, "a model loaded with plan_only has no sessions");
    if (options->tap && !model->is_unfused) return FAIL(error, "a tap needs an unfused model");
    if (options->picks < 0 || options->picks > INGOT_MAX_PICKS) {
        return FAIL(error, "a session makes at most %d picks", INGOT_MAX_PICKS);
    }
    const bool is_given = options->capacity.context != 0;
    if (!model_resolve_capacity(model, &options->capacity, error)) return false;
    if (!is_given) model_fit_context(model, &options->capacity);
    if (options->capacity.context > model->info.trained_context) {
        warning_send(model->warnings,
                     "a context of %d is longer than the %d that the model was trained on",
                     options->capacity.context, model->info.trained_context);
    }
    return true;
}

ingot_session *ingot_session_create(ingot_model *model, const ingot_session_options *options,
                                    ingot_error *error) {
    ingot_session *session = memory_new(1, sizeof *session, error);
    if (!session) return NULL;
    session->model = model;
    session->options = *options;
    session->slice_tokens = slice_tokens(model, options);
    for (int i = 0; i < model->devices.count; i++)
        session->workspaces[i].device = model->devices.items[i];
    if (resolve_options(model, &session->options, error) && copy_ops(session, error) &&
        create_step(session, error) && create_caches_and_states(session, error) &&
        session_cut_segments(session, error)) {
        return session;
    }
    ingot_session_free(session);
    return NULL;
}

void ingot_session_free(ingot_session *session) {
    if (!session) return;
    const graph *g = &session->model->graph;
    session_free_segments(session);
    for (size_t i = 0; session->caches && i < g->cache_count && session->caches[i].buffer; i++) {
        device *owner = session_device(session, g->caches[i].device);
        owner->backend->release(owner, session->caches[i].buffer);
    }
    for (size_t i = 0; session->states && i < g->state_count && session->states[i].buffer; i++) {
        device *owner = session_device(session, g->states[i].device);
        owner->backend->release(owner, session->states[i].buffer);
    }
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) pages_free(&session->pages[pool]);
    for (size_t i = 0; i < COUNT_OF(session->staging); i++) ingot_bytes_free(&session->staging[i]);
    free(session->caches);
    free(session->states);
    free(session->ops);
    free(session->op_seconds);
    free(session->step);
    free(session->lengths);
    free(session->is_in_step);
    free(session->logits);
    free(session->picks);
    free(session);
}

const ingot_capacity *ingot_session_capacity(const ingot_session *session) {
    return &session->options.capacity;
}

double ingot_session_op_seconds(const ingot_session *session, int index) {
    return session->op_seconds[index];
}
