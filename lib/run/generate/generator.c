/* The generator's life, and the step that batches its jobs. */
#include "run/generate/generator.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"

ingot_capacity ingot_generator_capacity(const ingot_generator_options *options) {
    ingot_capacity capacity = options->capacity;
    const int64_t rows = (int64_t)capacity.sequences * (1 + options->draft_tokens);
    capacity.outputs = (int)MIN_OF(rows, capacity.batch);
    return capacity;
}

static bool prepare(ingot_generator *generator, ingot_model *model,
                    const ingot_generator_options *options, ingot_error *error) {
    if (options->draft_tokens < 0 || options->draft_tokens > INGOT_MAX_DRAFT) {
        return FAIL(error, "a draft has up to %d tokens", INGOT_MAX_DRAFT);
    }
    const ingot_model_info *info = ingot_model_describe(model);
    generator->picks = MIN_OF(options->picks ? options->picks : INGOT_MAX_PICKS, info->vocabulary);
    ingot_session_options session = {.capacity = ingot_generator_capacity(options),
                                     .picks = generator->picks};
    const bool has_anchor =
        (info->is_recurrent || info->has_window) && !options->is_for_one_request;
    session.capacity.sequences += has_anchor;
    generator->session = ingot_session_create(model, &session, error);
    if (!generator->session) return false;

    const ingot_capacity *capacity = ingot_session_capacity(generator->session);
    generator->vocabulary = info->vocabulary;
    generator->context = capacity->context;
    generator->batch = capacity->batch;
    generator->outputs = capacity->outputs;
    const size_t count = (size_t)capacity->sequences;
    generator->slots = memory_new(count, sizeof *generator->slots, error);
    generator->spans = memory_new(count, sizeof *generator->spans, error);
    generator->batch_tokens = memory_new((size_t)capacity->batch, sizeof(int32_t), error);
    if (!generator->slots || !generator->spans || !generator->batch_tokens) return false;
    generator->slot_count = capacity->sequences;
    for (int i = 0; i < generator->slot_count; i++) generator->slots[i].sequence = i;
    if (has_anchor) generator->anchor = &generator->slots[count - 1];
    return draft_prepare(generator, model, options, error);
}

ingot_generator *ingot_generator_create(ingot_model *model, const ingot_tokenizer *tokenizer,
                                        const ingot_generator_options *options,
                                        ingot_error *error) {
    ingot_generator *generator = memory_new(1, sizeof *generator, error);
    if (!generator) return NULL;
    generator->tokenizer = tokenizer;
    if (prepare(generator, model, options, error)) return generator;
    ingot_generator_free(generator);
    return NULL;
}

void ingot_generator_free(ingot_generator *generator) {
    if (!generator) return;
    for (int i = 0; i < generator->slot_count; i++) {
        ingot_tokens_free(&generator->slots[i].tokens);
        ingot_tokens_free(&generator->slots[i].draft_tokens);
    }
    ingot_session_free(generator->session);
    ingot_session_free(generator->draft_session);
    free(generator->slots);
    free(generator->spans);
    free(generator->batch_tokens);
    free(generator);
}

int ingot_generator_context(const ingot_generator *generator) { return generator->context; }

size_t ingot_generator_pending(const ingot_generator *generator) { return generator->pending; }

/* Only the oldest jobs are looked at, so that a long queue does not slow each step. */
static bool place_jobs(ingot_generator *generator, ingot_error *error) {
    int room = generator->slot_count - (generator->anchor != NULL);
    for (generator_job *job = generator->oldest; job && room; job = job->next, room--) {
        if (!job->slot && !prefix_place(job, error)) return false;
    }
    return true;
}

typedef struct {
    int spans, tokens, rows;
} step_size;

/* Adds as much of what the slot has yet to evaluate, and then of its draft, as the step holds. */
static void add_span(ingot_generator *generator, generator_slot *slot, step_size *size) {
    const int room = generator->batch - size->tokens, rows = generator->outputs - size->rows;
    if (!room || !rows) return;
    const size_t end = slot->anchor_at ? slot->anchor_at : slot->tokens.count;
    const int count = (int)MIN_OF(end - slot->evaluated, (size_t)room);
    const bool is_last = slot->evaluated + (size_t)count == slot->tokens.count;
    const int guesses = is_last ? MIN_OF(slot->draft_count, MIN_OF(room - count, rows - 1)) : 0;

    int32_t *tokens = generator->batch_tokens + size->tokens;
    memcpy(tokens, slot->tokens.ids + slot->evaluated, (size_t)count * sizeof *tokens);
    memcpy(tokens + count, slot->draft, (size_t)guesses * sizeof *tokens);
    const ingot_span span = {slot->sequence, tokens, count + guesses, is_last + guesses, NULL};
    generator->spans[size->spans++] = span;
    size->tokens += span.count;
    size->rows += span.outputs;
}

/* Jobs that are generating go first, so that a long prompt does not hold up their text. */
static step_size build_step(ingot_generator *generator) {
    step_size size = {0};
    for (int is_prompt_pass = 0; is_prompt_pass <= 1; is_prompt_pass++) {
        int room = generator->slot_count;
        for (generator_job *job = generator->oldest; job && room; job = job->next, room--) {
            generator_slot *slot = job->slot;
            if (slot && (slot->tokens.count - slot->evaluated > 1) == is_prompt_pass) {
                add_span(generator, slot, &size);
            }
        }
    }
    return size;
}

/* Each row is sampled as plain decoding would sample it. The next row is of use only if the token
 * chosen is the guess that it was computed from. */
static bool take_rows(ingot_generator *generator, const ingot_span *span, int first_row,
                      ingot_error *error) {
    generator_slot *slot = &generator->slots[span->sequence];
    generator_job *job = slot->job;
    const int guesses = MAX_OF(span->outputs - 1, 0);
    slot->evaluated += (size_t)(span->count - guesses);
    job->completion.evaluated_tokens = (int)MIN_OF(slot->evaluated, job->request.prompt_count);
    int accepted = 0;
    for (int i = 0; i < span->outputs; i++) {
        if (!job_advance(job, first_row + i, error)) return false;
        if (!job->slot || i == guesses) break;
        if (slot->tokens.ids[slot->tokens.count - 1] != slot->draft[i]) break;
        accepted++;
    }
    if (!guesses) return prefix_drop_anchor(generator, slot, error);

    job->completion.drafted_tokens += guesses;
    job->completion.accepted_tokens += accepted;
    slot->draft_limit = accepted == guesses ? MAX_OF(2 * guesses, slot->draft_limit) : accepted + 1;
    const size_t valid = slot->evaluated + (size_t)accepted;
    slot->evaluated += (size_t)guesses;
    prefix_rewind(generator, slot, valid);
    return true;
}

bool ingot_generator_step(ingot_generator *generator, ingot_error *error) {
    generator->now = clock_seconds();
    if (!place_jobs(generator, error) || !draft_guess(generator, error)) return false;
    const step_size size = build_step(generator);
    if (!size.spans) return true;
    if (!ingot_session_step(generator->session, generator->spans, size.spans, error)) return false;
    generator->now = clock_seconds();
    for (int i = 0, row = 0; i < size.spans; row += generator->spans[i++].outputs) {
        if (!take_rows(generator, &generator->spans[i], row, error)) return false;
    }
    return true;
}
