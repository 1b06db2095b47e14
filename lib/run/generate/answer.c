#include "run/generate/answer.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* How model families mark their reasoning. An empty closer marks an answer that has none. */
static const struct {
    const char *opener, *closer;
} blocks[] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<seed:think>", "</seed:think>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<|channel>thought", "<channel|>"},
    {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"},
    {"<|channel|>final<|message|>", ""},
};

static ingot_text after(ingot_text text, size_t size) {
    return (ingot_text){text.data + size, text.size - size};
}

static ingot_text without_leading_space(ingot_text text) {
    while (text.size && text_is_space(text.data[0])) text = after(text, 1);
    return text;
}

static size_t size_without_trailing_space(ingot_text text) {
    while (text.size && text_is_space(text.data[text.size - 1])) text.size--;
    return text.size;
}

static void cut(ingot_bytes *bytes, size_t size) {
    bytes->size = size;
    if (bytes->data) bytes->data[size] = '\0';
}

/* The first place, from `start`, where `word` occurs or where the text ends partway through it.
 * `must_be_whole` rules out the latter. The text's size if there is none. */
static size_t find(ingot_text text, size_t start, ingot_text word, bool must_be_whole) {
    for (size_t at = start; word.size && at < text.size; at++) {
        const size_t size = MIN_OF(word.size, text.size - at);
        if (must_be_whole && size < word.size) break;
        if (!memcmp(text.data + at, word.data, size)) return at;
    }
    return text.size;
}

static bool add_text(answer_builder *answer, ingot_text bytes, ingot_error *error) {
    ingot_completion *completion = answer->completion;
    if (answer->phase == ANSWER_AFTER_REASONING) bytes = without_leading_space(bytes);
    if (!bytes.size || answer->phase == ANSWER_STOPPED) return true;
    answer->phase = ANSWER_TEXT;
    if (!ingot_bytes_append(&completion->text, bytes.data, bytes.size, error)) return false;

    const ingot_text text = text_of_bytes(completion->text);
    size_t stop = text.size, doubt = text.size;
    for (size_t i = 0; i < answer->request->stop_count; i++) {
        const ingot_text word = answer->request->stops[i];
        const size_t whole = find(text, completion->settled_text, word, true);
        const size_t partial = find(text, completion->settled_text, word, false);
        stop = MIN_OF(stop, whole);
        doubt = MIN_OF(doubt, partial);
    }
    if (stop < text.size) {
        answer->phase = ANSWER_STOPPED;
        cut(&completion->text, stop);
    }
    const size_t settled = ingot_utf8_complete((ingot_text){text.data, doubt});
    completion->settled_text = MAX_OF(completion->settled_text, settled);
    return true;
}

static bool add_token_text(answer_builder *answer, int32_t token, ingot_error *error) {
    return ingot_token_is_control(answer->tokenizer, token) ||
           add_text(answer, ingot_token_bytes(answer->tokenizer, token), error);
}

/* What was held back is text after all. It is built again, to leave out control tokens. */
static bool decide_on_text(answer_builder *answer, ingot_error *error) {
    const ingot_tokens *tokens = &answer->completion->tokens;
    answer->phase = ANSWER_TEXT;
    cut(&answer->completion->reasoning, 0);
    for (size_t i = 0; i < tokens->count; i++) {
        if (!add_token_text(answer, tokens->ids[i], error)) return false;
    }
    return true;
}

static void keep_only(ingot_bytes *bytes, ingot_text part) {
    if (part.size) memmove(bytes->data, part.data, part.size);
    cut(bytes, part.size);
}

static bool look_for_closer(answer_builder *answer, ingot_error *error) {
    ingot_completion *completion = answer->completion;
    ingot_bytes *reasoning = &completion->reasoning;
    if (!completion->settled_reasoning) {
        keep_only(reasoning, without_leading_space(text_of_bytes(*reasoning)));
    }
    const ingot_text text = text_of_bytes(*reasoning), closer = answer->closer;
    const size_t end = closer.size ? find(text, completion->settled_reasoning, closer, false) : 0;
    const ingot_text body = {text.data, size_without_trailing_space((ingot_text){text.data, end})};
    completion->settled_reasoning =
        MAX_OF(completion->settled_reasoning, ingot_utf8_complete(body));
    if (text.size - end < closer.size) return true;

    /* A grammar starts with the next token, and decides for itself about white space. */
    const bool has_grammar = answer->request->grammar;
    answer->phase = has_grammar ? ANSWER_TEXT : ANSWER_AFTER_REASONING;
    const bool ok = has_grammar || add_text(answer, after(text, end + closer.size), error);
    cut(reasoning, body.size);
    completion->settled_reasoning = body.size;
    return ok;
}

static bool look_for_opener(answer_builder *answer, ingot_error *error) {
    ingot_bytes *held = &answer->completion->reasoning;
    const ingot_text text = without_leading_space(text_of_bytes(*held));
    bool may_open = false;
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        const size_t size = strlen(blocks[i].opener);
        if (memcmp(text.data, blocks[i].opener, MIN_OF(size, text.size))) continue;
        may_open = true;
        if (text.size < size) continue;
        answer->phase = ANSWER_REASONING;
        answer->closer = ingot_text_of(blocks[i].closer);
        keep_only(held, after(text, size));
        return look_for_closer(answer, error);
    }
    return may_open || decide_on_text(answer, error);
}

ingot_text ingot_open_reasoning_closer(ingot_text prompt) {
    const size_t end = size_without_trailing_space(prompt);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        const size_t size = strlen(blocks[i].opener);
        if (size <= end && !memcmp(prompt.data + end - size, blocks[i].opener, size)) {
            return ingot_text_of(blocks[i].closer);
        }
    }
    return ingot_text_of("");
}

bool answer_start(answer_builder *answer, ingot_error *error) {
    enum { TAIL_TOKENS = 32 };
    const ingot_request *request = answer->request;
    answer->phase = ANSWER_TEXT;
    if (!request->separates_reasoning || !answer->tokenizer) return true;
    /* A grammar holds from the first token, unless the prompt has opened a block. */
    if (!request->grammar) answer->phase = ANSWER_UNDECIDED;

    const size_t count = MIN_OF(request->prompt_count, TAIL_TOKENS);
    ingot_bytes tail = {0};
    const bool ok =
        ingot_detokenize(answer->tokenizer, request->prompt + request->prompt_count - count, count,
                         true, &tail, error);
    answer->closer = ingot_open_reasoning_closer(text_of_bytes(tail));
    if (answer->closer.size) answer->phase = ANSWER_REASONING;
    ingot_bytes_free(&tail);
    return ok;
}

bool answer_extend(answer_builder *answer, ingot_error *error) {
    if (!answer->tokenizer) return true;
    ingot_completion *completion = answer->completion;
    const int32_t token = completion->tokens.ids[completion->tokens.count - 1];
    if (answer->phase > ANSWER_REASONING) return add_token_text(answer, token, error);
    /* Markers are often control tokens, so here their text counts. */
    const ingot_text bytes = ingot_token_bytes(answer->tokenizer, token);
    if (!ingot_bytes_append(&completion->reasoning, bytes.data, bytes.size, error)) return false;
    return answer->phase == ANSWER_UNDECIDED ? look_for_opener(answer, error)
                                             : look_for_closer(answer, error);
}

bool answer_finish(answer_builder *answer, ingot_error *error) {
    ingot_completion *completion = answer->completion;
    const bool ok = answer->phase != ANSWER_UNDECIDED || decide_on_text(answer, error);
    completion->settled_text = completion->text.size;
    completion->settled_reasoning = completion->reasoning.size;
    return ok;
}
