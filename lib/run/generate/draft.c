/* Guessing the tokens to come. A guess changes the speed, never the result. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "run/generate/generator.h"

enum { SHORTEST_NGRAM = 3, LONGEST_NGRAM = 16 };
/* A draft model stops guessing where it is less sure than this. */
static const float LEAST_CONFIDENCE = 0.5F;

/* Sizes may differ by padding at the end. */
static bool have_same_tokens(const ingot_model *first, const ingot_model *second) {
    const ingot_gguf_value *a = ingot_gguf_find(ingot_model_file(first), "tokenizer.ggml.tokens");
    const ingot_gguf_value *b = ingot_gguf_find(ingot_model_file(second), "tokenizer.ggml.tokens");
    if (!a || !b) {
        return ingot_model_describe(first)->vocabulary == ingot_model_describe(second)->vocabulary;
    }
    return !memcmp(a->data, b->data, MIN_OF(a->size, b->size) / 10 * 9);
}

bool draft_prepare(ingot_generator *generator, ingot_model *model,
                   const ingot_generator_options *options, ingot_error *error) {
    ingot_model *drafter = options->draft_model;
    if (!options->draft_tokens) return true;
    if (ingot_model_describe(model)->is_recurrent ||
        (drafter && ingot_model_describe(drafter)->is_recurrent)) {
        warning_send(options->warnings,
                     "speculation is off: a recurrent model cannot take back a wrong guess");
        return true;
    }
    generator->draft_tokens = options->draft_tokens;
    if (!drafter) return true;
    if (!have_same_tokens(model, drafter)) {
        return FAIL(error, "%s: the draft model's vocabulary differs from the model's",
                    ingot_gguf_path(ingot_model_file(drafter)));
    }
    generator->draft_vocabulary = ingot_model_describe(drafter)->vocabulary;
    ingot_session_options session = {.capacity = *ingot_session_capacity(generator->session),
                                     .picks = 1};
    session.capacity.outputs = MIN_OF(session.capacity.outputs, session.capacity.sequences);
    generator->draft_session = ingot_session_create(drafter, &session, error);
    return generator->draft_session;
}

/* A step yields one token more than it has guesses. */
static int guesses_wanted(const ingot_generator *generator, const generator_slot *slot) {
    if (!slot->job || slot->tokens.count - slot->evaluated != 1) return 0;
    const int max_tokens = slot->job->request.max_tokens;
    int room = generator->context - (int)slot->tokens.count;
    if (max_tokens >= 0) room = MIN_OF(room, max_tokens - (int)slot->job->completion.tokens.count);
    return MIN_OF(room - 1, MIN_OF(slot->draft_limit, generator->draft_tokens));
}

/* Copies what followed the longest, and then the latest, earlier occurrence of the last tokens. */
static void guess_from_ngrams(generator_slot *slot, int wanted) {
    const int32_t *ids = slot->tokens.ids;
    const size_t count = slot->tokens.count;
    size_t best_length = SHORTEST_NGRAM - 1, from = 0;
    for (size_t end = count - 1; end > best_length && best_length < LONGEST_NGRAM; end--) {
        size_t length = 0;
        while (length < MIN_OF(end, LONGEST_NGRAM) &&
               ids[end - 1 - length] == ids[count - 1 - length]) {
            length++;
        }
        if (length <= best_length) continue;
        best_length = length;
        from = end;
    }
    /* A copy that reaches the end of the tokens goes round again, as the repetition would. */
    for (; from && slot->draft_count < wanted; slot->draft_count++) {
        slot->draft[slot->draft_count] = ids[from + (size_t)slot->draft_count % (count - from)];
    }
}

/* Brings the draft model's sequence up to all but the slot's last token. */
static bool catch_up(ingot_generator *generator, generator_slot *slot, ingot_error *error) {
    ingot_tokens *held = &slot->draft_tokens;
    const size_t wanted = slot->tokens.count - 1;
    const size_t common = prefix_common(slot->tokens.ids, wanted, held);
    if (common < held->count) {
        held->count =
            (size_t)ingot_session_rewind(generator->draft_session, slot->sequence, (int)common);
    }
    const int32_t *missing = slot->tokens.ids + held->count;
    const size_t count = wanted - held->count;
    return !count ||
           (ingot_session_feed(generator->draft_session, slot->sequence, missing, count, error) &&
            ingot_tokens_append(held, missing, count, error));
}

static bool drafter_knows_tokens(const ingot_generator *generator, const generator_slot *slot) {
    for (size_t i = 0; i < slot->tokens.count; i++) {
        if (slot->tokens.ids[i] >= generator->draft_vocabulary) return false;
    }
    return true;
}

/* One more guess for each of the first `*count` spans. Keeps those that should go on. */
static bool guess_once(ingot_generator *generator, int *count, ingot_error *error) {
    ingot_span *spans = generator->spans;
    if (!ingot_session_step(generator->draft_session, spans, *count, error)) return false;
    int kept = 0;
    for (int row = 0; row < *count; row++) {
        generator_slot *slot = &generator->slots[spans[row].sequence];
        ingot_picks picks;
        if (!ingot_tokens_append(&slot->draft_tokens, spans[row].tokens, 1, error) ||
            !ingot_session_picks(generator->draft_session, row, &picks, error)) {
            return false;
        }
        if (picks.ids[0] >= generator->vocabulary ||
            expf(picks.logits[0] - picks.log_sum) < LEAST_CONFIDENCE) {
            continue;
        }
        int32_t *guess = &slot->draft[slot->draft_count++];
        *guess = picks.ids[0];
        if (slot->draft_count < guesses_wanted(generator, slot)) {
            spans[kept++] = (ingot_span){slot->sequence, guess, 1, 1, NULL};
        }
    }
    *count = kept;
    return true;
}

bool draft_guess(ingot_generator *generator, ingot_error *error) {
    int count = 0;
    for (int i = 0; generator->draft_tokens && i < generator->slot_count; i++) {
        generator_slot *slot = &generator->slots[i];
        const int wanted = guesses_wanted(generator, slot);
        slot->draft_count = 0;
        if (wanted <= 0) continue;
        if (!generator->draft_session) {
            guess_from_ngrams(slot, wanted);
        } else if (count < generator->outputs && drafter_knows_tokens(generator, slot)) {
            if (!catch_up(generator, slot, error)) return FAIL_WITHIN(error, "draft model");
            const int32_t *last = &slot->tokens.ids[slot->tokens.count - 1];
            generator->spans[count++] = (ingot_span){slot->sequence, last, 1, 1, NULL};
        }
    }
    while (count) {
        if (!guess_once(generator, &count, error)) return FAIL_WITHIN(error, "draft model");
    }
    return true;
}
