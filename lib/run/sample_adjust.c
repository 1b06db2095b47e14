/* What changes single logits: biases, repetition penalties and DRY. */
#include <float.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "run/sample.h"

/* DRY follows a repetition this far past the allowed length, which bounds its time. */
enum { DRY_MAX_EXCESS = 128 };

static bool has_penalties(const ingot_sampling *settings) {
    return settings->penalty_window && (settings->repeat_penalty != 1 ||
                                        settings->presence_penalty || settings->frequency_penalty);
}

static bool has_dry(const ingot_sampling *settings) {
    return settings->dry_window && settings->dry_multiplier > 0 && settings->dry_base >= 1;
}

bool sample_has_penalties(const ingot_sampling *settings) {
    return has_penalties(settings) || has_dry(settings);
}

static sample_adjustment *adjustment_of(ingot_sampler *sampler, int32_t id, ingot_error *error) {
    sample_adjustment *adjustment = &sampler->adjustments[id];
    if (!adjustment->is_listed && !ingot_tokens_append(&sampler->adjusted, &id, 1, error)) {
        return NULL;
    }
    adjustment->is_listed = true;
    return adjustment;
}

static bool add_bias(ingot_sampler *sampler, int32_t id, float bias, ingot_error *error) {
    if (id < 0 || id >= sampler->vocabulary) {
        return FAIL(error, "logit bias: token %d is outside the vocabulary of %d", id,
                    sampler->vocabulary);
    }
    sample_adjustment *adjustment = adjustment_of(sampler, id, error);
    if (!adjustment) return false;
    adjustment->bias = fminf(adjustment->bias + bias, FLT_MAX);
    sampler->may_raise |= bias > 0;
    return true;
}

bool sample_prepare_biases(ingot_sampler *sampler, ingot_error *error) {
    const ingot_sampling *settings = &sampler->settings;
    const bool bans_ends = settings->ignore_eos && sampler->tokenizer;
    if (!settings->bias_count && !bans_ends && !sample_has_penalties(settings)) {
        return true;
    }
    sampler->adjustments =
        memory_new((size_t)sampler->vocabulary, sizeof(sample_adjustment), error);
    if (!sampler->adjustments) return false;
    sampler->may_raise = settings->repeat_penalty < 1 || settings->presence_penalty < 0 ||
                         settings->frequency_penalty < 0;
    for (size_t i = 0; i < settings->bias_count; i++) {
        if (!add_bias(sampler, settings->biases[i].token, settings->biases[i].bias, error)) {
            return false;
        }
    }
    for (int32_t id = 0; bans_ends && id < sampler->vocabulary; id++) {
        if (ingot_token_ends_generation(sampler->tokenizer, id) &&
            !add_bias(sampler, id, -INFINITY, error)) {
            return false;
        }
    }
    sampler->biased_count = sampler->adjusted.count;
    return true;
}

/* The last `window` tokens of the history. */
static ingot_tokens recent_tokens(const ingot_sampler *sampler, int window) {
    const ingot_tokens *history = &sampler->history;
    const size_t count = window < 0 ? history->count : MIN_OF(history->count, (size_t)window);
    return (ingot_tokens){count ? history->ids + history->count - count : NULL, count, 0};
}

/* How many of `ids` it takes to spell `word` from byte `offset` of the first; 0 if they do not. */
static size_t tokens_spelling(const ingot_tokenizer *tokenizer, const int32_t *ids, size_t count,
                              size_t offset, ingot_text word) {
    size_t matched = 0;
    for (size_t i = 0; i < count && word.size; i++, offset = 0) {
        const ingot_text bytes = ingot_token_bytes(tokenizer, ids[i]);
        for (size_t at = offset; at < bytes.size; at++) {
            if (bytes.data[at] != word.data[matched]) return 0;
            if (++matched == word.size) return i + 1;
        }
    }
    return 0;
}

/* How many of `ids` the longest breaker that starts in the first of them covers; 0 if none does. */
static size_t breaker_length(const ingot_sampler *sampler, const int32_t *ids, size_t count) {
    const ingot_sampling *settings = &sampler->settings;
    const size_t size = sampler->tokenizer ? ingot_token_bytes(sampler->tokenizer, *ids).size : 0;
    size_t longest = 0;
    for (size_t offset = 0; offset < size; offset++) {
        for (size_t i = 0; i < settings->dry_breaker_count; i++) {
            const size_t length =
                tokens_spelling(sampler->tokenizer, ids, count, offset, settings->dry_breakers[i]);
            longest = MAX_OF(longest, length);
        }
    }
    return longest;
}

/* How many final tokens may count as a repetition: those after the last breaker. */
static size_t repeat_limit(const ingot_sampler *sampler, ingot_tokens recent) {
    const size_t limit =
        MIN_OF(recent.count, (size_t)sampler->settings.dry_allowed_length + DRY_MAX_EXCESS);
    for (size_t back = 1; back <= limit; back++) {
        const size_t length = breaker_length(sampler, recent.ids + recent.count - back, back);
        if (length) return back - length;
    }
    return limit;
}

/* Wherever the latest tokens occurred before, the token that followed would extend a repetition. */
static bool find_repetitions(ingot_sampler *sampler, ingot_error *error) {
    const ingot_tokens recent = recent_tokens(sampler, sampler->settings.dry_window);
    const size_t limit = repeat_limit(sampler, recent);
    const size_t least = (size_t)MAX_OF(sampler->settings.dry_allowed_length, 1);
    for (size_t next = 1; limit >= least && next < recent.count; next++) {
        size_t length = 0;
        while (length < MIN_OF(limit, next) &&
               recent.ids[next - 1 - length] == recent.ids[recent.count - 1 - length]) {
            length++;
        }
        if (length < least || breaker_length(sampler, &recent.ids[next], 1)) continue;
        sample_adjustment *adjustment = adjustment_of(sampler, recent.ids[next], error);
        if (!adjustment) return false;
        adjustment->repeat_length = MAX_OF(adjustment->repeat_length, (int)length);
    }
    return true;
}

bool sample_prepare_penalties(ingot_sampler *sampler, ingot_error *error) {
    const ingot_sampling *settings = &sampler->settings;
    for (size_t i = 0; i < sampler->adjusted.count; i++) {
        sample_adjustment *adjustment = &sampler->adjustments[sampler->adjusted.ids[i]];
        *adjustment =
            (sample_adjustment){.bias = adjustment->bias, .is_listed = i < sampler->biased_count};
    }
    sampler->adjusted.count = sampler->biased_count;

    const ingot_tokens recent =
        recent_tokens(sampler, has_penalties(settings) ? settings->penalty_window : 0);
    for (size_t i = 0; i < recent.count; i++) {
        sample_adjustment *adjustment = adjustment_of(sampler, recent.ids[i], error);
        if (!adjustment) return false;
        adjustment->occurrences++;
    }
    return !has_dry(settings) || find_repetitions(sampler, error);
}

float sample_adjust(const ingot_sampler *sampler, int32_t id, float logit) {
    if (!sampler->adjustments || !sampler->adjustments[id].is_listed) return logit;
    const ingot_sampling *settings = &sampler->settings;
    const sample_adjustment *adjustment = &sampler->adjustments[id];
    if (isinf(adjustment->bias)) return -INFINITY;
    double value = (double)logit + adjustment->bias;
    if (adjustment->occurrences) {
        value = value > 0 ? value / settings->repeat_penalty : value * settings->repeat_penalty;
        value -= (double)adjustment->occurrences * settings->frequency_penalty +
                 settings->presence_penalty;
    }
    if (adjustment->repeat_length) {
        const int excess = adjustment->repeat_length - settings->dry_allowed_length;
        value -= settings->dry_multiplier * pow(settings->dry_base, excess);
    }
    /* Only a ban takes a token out of the running, however heavy a penalty. */
    return (float)fmin(fmax(value, -FLT_MAX / 4), FLT_MAX / 4);
}
