/* Starting a job from what other sequences have already evaluated. */
#include "base/memory.h"
#include "run/generate/generator.h"

/* An anchor that serves a job moves on only for a gain of this many tokens. */
enum { ANCHOR_MOVE_TOKENS = 32 };

size_t prefix_common(const int32_t *a, size_t a_count, const ingot_tokens *b) {
    size_t count = 0;
    while (count < MIN_OF(a_count, b->count) && a[count] == b->ids[count]) count++;
    return count;
}

void prefix_rewind(ingot_generator *generator, generator_slot *slot, size_t length) {
    if (length >= slot->evaluated) return;
    slot->evaluated = (size_t)ingot_session_rewind(generator->session, slot->sequence, (int)length);
}

/* The last token of a prompt is always evaluated, for its logits. */
static size_t shared_with(const generator_job *job, const ingot_tokens *tokens) {
    return prefix_common(job->request.prompt, job->request.prompt_count - 1, tokens);
}

/* How much of the job's prompt a copy of this slot would give. */
static size_t reusable(const generator_job *job, const generator_slot *slot) {
    const size_t shared = MIN_OF(shared_with(job, &slot->tokens), slot->evaluated);
    return (size_t)ingot_session_reach(job->generator->session, slot->sequence, (int)shared);
}

static bool is_worth_waiting(const generator_job *job, size_t available) {
    const ingot_generator *generator = job->generator;
    for (int i = 0; i < generator->slot_count; i++) {
        const generator_slot *slot = &generator->slots[i];
        if (!slot->job || slot->evaluated >= slot->job->request.prompt_count) continue;
        size_t coming = shared_with(job, &slot->tokens);
        if (generator->anchor) coming = coming < slot->anchor_at ? 0 : slot->anchor_at;
        if (coming > available) return true;
    }
    return false;
}

/* Of the prefixes that the job shares with others, the shortest that is at least half as long as
 * the longest: the instruction that all prompts share, not the words that two have by chance. */
typedef struct {
    size_t least, longest, chosen;
} anchor_search;

static void consider(anchor_search *search, size_t shared) {
    if (shared < search->least) return;
    search->longest = MAX_OF(search->longest, shared);
    if (!search->chosen || shared < search->chosen) search->chosen = shared;
}

static size_t anchor_point(const generator_job *job, size_t reused) {
    const ingot_generator *generator = job->generator;
    anchor_search search = {.least = reused ? reused + ANCHOR_MOVE_TOKENS : 1};
    for (int pass = 0; pass < 2; pass++) {
        search = (anchor_search){.least = MAX_OF(search.least, search.longest / 2)};
        const generator_job *other = job->next;
        for (int i = 0; i < generator->slot_count; i++) {
            consider(&search, shared_with(job, &generator->slots[i].tokens));
            if (!other) continue;
            const ingot_tokens prompt = {(int32_t *)other->request.prompt,
                                         other->request.prompt_count - 1, 0};
            consider(&search, shared_with(job, &prompt));
            other = other->next;
        }
    }
    return search.chosen;
}

static bool copy_slot(ingot_generator *generator, const generator_slot *from, generator_slot *to,
                      ingot_error *error) {
    if (!ingot_session_fork(generator->session, from->sequence, to->sequence, error)) return false;
    to->evaluated = from->evaluated;
    return true;
}

bool prefix_place(generator_job *job, ingot_error *error) {
    ingot_generator *generator = job->generator;
    generator_slot *source = NULL, *target = NULL;
    size_t available = 0, in_target = 0;
    for (int i = 0; i < generator->slot_count; i++) {
        generator_slot *slot = &generator->slots[i];
        const size_t length = reusable(job, slot);
        if (length > available) {
            source = slot;
            available = length;
        }
        if (!slot->job && slot != generator->anchor && (!target || length > in_target)) {
            target = slot;
            in_target = length;
        }
    }
    if (!target || is_worth_waiting(job, available)) return true;

    if (available > in_target && !copy_slot(generator, source, target, error)) return false;
    prefix_rewind(generator, target, available);
    target->anchor_at = generator->anchor ? anchor_point(job, target->evaluated) : 0;
    target->tokens.count = 0;
    target->draft_limit = 2;
    target->job = job;
    job->slot = target;
    job->placed_at = generator->now;
    job->completion.reused_tokens = (int)target->evaluated;
    return ingot_tokens_append(&target->tokens, job->request.prompt, job->request.prompt_count,
                               error);
}

bool prefix_drop_anchor(ingot_generator *generator, generator_slot *slot, ingot_error *error) {
    if (!slot->anchor_at || slot->evaluated < slot->anchor_at) return true;
    slot->anchor_at = 0;
    generator_slot *anchor = generator->anchor;
    anchor->tokens.count = 0;
    return copy_slot(generator, slot, anchor, error) &&
           ingot_tokens_append(&anchor->tokens, slot->tokens.ids, slot->evaluated, error);
}
