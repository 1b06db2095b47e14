/* From spans of tokens to a step, and from a step to its results. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "run/session.h"

enum { SLICE_MULTIPLE = 16 }; /* of tokens, which kernels take in tiles */

static bool check_tokens(const ingot_session *session, int sequence, const int32_t *tokens,
                         size_t count, ingot_error *error) {
    if (!session_check_sequence(session, sequence, error)) return false;
    const size_t length = session->lengths[sequence] + count;
    const int context = session->options.capacity.context;
    if (!count) return FAIL(error, "there are no tokens to evaluate");
    if (length > (size_t)context) {
        return FAIL(error, "%zu tokens do not fit in a context of %d", length, context);
    }
    return model_check_ids(session->model, tokens, count, error);
}

static bool check_spans(ingot_session *session, const ingot_span *spans, int span_count,
                        ingot_error *error) {
    const ingot_capacity *capacity = &session->options.capacity;
    int64_t tokens = 0, outputs = 0;
    memset(session->is_in_step, 0, capacity->sequences);
    for (const ingot_span *span = spans; span < spans + span_count; span++) {
        if (span->outputs < 0 || span->outputs > span->count) {
            return FAIL(error, "a span of %d tokens cannot give %d outputs", span->count,
                        span->outputs);
        }
        if (!check_tokens(session, span->sequence, span->tokens, span->count, error) ||
            (span->targets &&
             !model_check_ids(session->model, span->targets, span->outputs, error))) {
            return false;
        }
        if (session->is_in_step[span->sequence]) {
            return FAIL(error, "sequence %d has two spans in one step", span->sequence);
        }
        session->is_in_step[span->sequence] = true;
        tokens += span->count;
        outputs += span->outputs;
    }
    if (tokens < 1 || tokens > capacity->batch || outputs > capacity->outputs) {
        return FAIL(error, "a step takes 1 to %d tokens and up to %d outputs, not %lld and %lld",
                    capacity->batch, capacity->outputs, (long long)tokens, (long long)outputs);
    }
    return true;
}

static void append_span(ingot_session *session, const ingot_span *span) {
    step_header *step = session->step;
    const int start = session->lengths[span->sequence], end = start + span->count;
    step_span *entry = (step_span *)step_spans(step) + step->span_count;
    step_token *tokens = (step_token *)step_tokens(step) + step->token_count;
    step_output *outputs = (step_output *)step_outputs(step) + step->output_count;
    *entry = (step_span){step->token_count, span->count, span->sequence, {0}};
    for (int i = 0; i < span->count; i++) {
        tokens[i] = (step_token){span->tokens[i], start + i, step->span_count, {0}};
    }
    for (int i = 0; i < span->outputs; i++) {
        outputs[i] = (step_output){entry->first + span->count - span->outputs + i,
                                   span->targets ? span->targets[i] : -1};
    }
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) {
        if (!session->pages[pool].page_count) continue;
        const int32_t *table = pages_table(&session->pages[pool], span->sequence);
        const int pages = DIVIDE_UP(end, PAGE_TOKENS);
        entry->pages_at[pool] = step->words;
        memcpy((int32_t *)step + step->words, table, sizeof *table * pages);
        step->words += pages;
        for (int at = start; at < end; at++) {
            tokens[at - start].cells[pool] =
                table[at / PAGE_TOKENS] * PAGE_TOKENS + at % PAGE_TOKENS;
        }
    }
    step->span_count++;
    step->token_count += span->count;
    step->output_count += span->outputs;
    step->longest = MAX_OF(step->longest, end);
    session->lengths[span->sequence] = end;
}

static bool run_spans(ingot_session *session, const ingot_span *spans, int span_count,
                      ingot_error *error) {
    step_header *step = session->step;
    step->token_count = step->output_count = step->span_count = step->longest = 0;
    step->words =
        step->spans_at + session->options.capacity.sequences * sizeof(step_span) / sizeof(int32_t);
    for (int i = 0; i < span_count; i++) append_span(session, &spans[i]);
    return session_execute(session, error);
}

/* Slices touch less memory for activations. Only the last can have outputs, since each overwrites
 * the results of the one before. */
static bool run_in_slices(ingot_session *session, ingot_span rest, ingot_error *error) {
    const int wanted = session->slice_tokens;
    for (int slices = (rest.count + wanted / 2) / wanted; slices > 1; slices--) {
        const int count = ROUND_UP(rest.count / slices, SLICE_MULTIPLE);
        if (count > rest.count - rest.outputs) break;
        if (!run_spans(session, &(ingot_span){rest.sequence, rest.tokens, count, 0, NULL}, 1,
                       error))
            return false;
        rest.tokens += count;
        rest.count -= count;
    }
    return run_spans(session, &rest, 1, error);
}

bool ingot_session_step(ingot_session *session, const ingot_span *spans, int span_count,
                        ingot_error *error) {
    if (!check_spans(session, spans, span_count, error)) return false;
    bool ok = true;
    for (int i = 0; ok && i < span_count; i++)
        ok = session_make_room(session, spans[i].sequence, spans[i].count, error);
    const bool is_sliced = session->slice_tokens && span_count == 1;
    if (ok && (is_sliced ? run_in_slices(session, spans[0], error)
                         : run_spans(session, spans, span_count, error))) {
        return true;
    }
    /* A step that broke off leaves its caches and states half written. */
    for (int i = 0; i < span_count; i++) ingot_session_rewind(session, spans[i].sequence, 0);
    session->step->output_count = 0;
    return false;
}

bool ingot_session_feed(ingot_session *session, int sequence, const int32_t *tokens, size_t count,
                        ingot_error *error) {
    if (!check_tokens(session, sequence, tokens, count, error)) return false;
    while (count) {
        const size_t part = MIN_OF(count, (size_t)session->options.capacity.batch);
        const ingot_span span = {sequence, tokens, (int)part, part == count, NULL};
        if (!ingot_session_step(session, &span, 1, error)) return false;
        tokens += part;
        count -= part;
    }
    return true;
}

static bool all_finite(const float *values, int count) {
    enum { LANES = 16 };
    /* x × 0 is 0 only for a finite x, and sums in lanes compile to vector code. */
    float lanes[LANES] = {0}, sum = 0;
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += values[i + lane] * 0;
    }
    for (; i < count; i++) sum += values[i] * 0;
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum == 0;
}

static bool check_row(const ingot_session *session, int row, ingot_error *error) {
    const int count = session->step->output_count;
    return (row >= 0 && row < count) ||
           FAIL(error, "no output row %d: the step gave %d", row, count);
}

static bool fail_on_logits(const ingot_session *session, int row, ingot_error *error) {
    const step_token *token = &step_tokens(session->step)[step_outputs(session->step)[row].token];
    return FAIL(error,
                "the logits at position %d are NaN or infinite; ingot-inspect --check finds "
                "damaged weights",
                token->position);
}

const float *ingot_session_logits(ingot_session *session, int row, ingot_error *error) {
    if (!check_row(session, row, error)) return NULL;
    const op *maker = &session->ops[session->model->graph.op_count - 2];
    const workspace *space = &session->workspaces[maker->device];
    const device_buffer *buffer = space->values[maker->out.value].buffer;
    const size_t width = maker->out.width, start = width * row;
    float *logits = (buffer->host ? (float *)buffer->host : session->logits) + start;
    if (!buffer->host && !space->device->backend->read(space->device, buffer, sizeof(float) * start,
                                                       logits, sizeof(float) * width, error)) {
        return NULL;
    }
    return all_finite(logits, (int)width) || fail_on_logits(session, row, error) ? logits : NULL;
}

bool ingot_session_picks(ingot_session *session, int row, ingot_picks *picks, ingot_error *error) {
    if (!session->options.picks) return FAIL(error, "this session was made without picks");
    if (!check_row(session, row, error)) return false;
    const op *pick = &session->ops[session->op_count - 1];
    const float *found = session->picks + (size_t)row * pick->out.width;
    if (!isfinite(found[PICK_LOG_SUM])) return fail_on_logits(session, row, error);
    picks->log_sum = found[PICK_LOG_SUM];
    picks->target_logit = found[PICK_TARGET];
    picks->count = pick->pick.count;
    for (int i = 0; i < picks->count; i++) {
        picks->ids[i] = (int32_t)found[PICK_PAIRS + 2 * i];
        picks->logits[i] = found[PICK_PAIRS + 2 * i + 1];
    }
    return true;
}
