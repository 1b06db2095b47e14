/* A sampler's life, and its two ways in: a whole row, or a row's best tokens. */
#include "run/sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

ingot_sampling ingot_default_sampling(void) {
    static const ingot_text breakers[] = {{"\n", 1}, {":", 1}, {"\"", 1}, {"*", 1}};
    return (ingot_sampling){.temperature = 0.8F,
                            .top_k = 40,
                            .typical_p = 1,
                            .top_p = 0.95F,
                            .min_p = 0.05F,
                            .xtc_threshold = 0.1F,
                            .mirostat_tau = 5,
                            .mirostat_eta = 0.1F,
                            .penalty_window = 64,
                            .repeat_penalty = 1,
                            .dry_window = 64,
                            .dry_base = 1.75F,
                            .dry_allowed_length = 2,
                            .dry_breakers = breakers,
                            .dry_breaker_count = COUNT_OF(breakers)};
}

static bool check_tokens(const int32_t *ids, size_t count, int vocabulary, ingot_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= vocabulary) {
            return FAIL(error, "token %d is outside the vocabulary of %d", ids[i], vocabulary);
        }
    }
    return true;
}

ingot_sampler *ingot_sampler_create(const ingot_sampling *settings, int vocabulary,
                                    const ingot_tokenizer *tokenizer, const int32_t *prompt,
                                    size_t prompt_count, ingot_error *error) {
    ingot_sampler *sampler = memory_new(1, sizeof *sampler, error);
    if (!sampler) return NULL;
    *sampler = (ingot_sampler){.settings = *settings,
                               .vocabulary = vocabulary,
                               .tokenizer = tokenizer,
                               .mirostat_mu = 2 * settings->mirostat_tau};
    if (check_tokens(prompt, prompt_count, vocabulary, error) &&
        ingot_tokens_append(&sampler->history, prompt, prompt_count, error) &&
        sample_prepare_biases(sampler, error)) {
        return sampler;
    }
    ingot_sampler_free(sampler);
    return NULL;
}

void ingot_sampler_free(ingot_sampler *sampler) {
    if (!sampler) return;
    ingot_matcher_free(sampler->matcher);
    ingot_tokens_free(&sampler->history);
    ingot_tokens_free(&sampler->adjusted);
    free(sampler->adjustments);
    free(sampler->row);
    free(sampler->candidates);
    free(sampler);
}

bool ingot_sampler_constrain(ingot_sampler *sampler, ingot_grammar *grammar, ingot_error *error) {
    ingot_matcher_free(sampler->matcher);
    sampler->matcher = ingot_matcher_create(grammar, error);
    return sampler->matcher;
}

bool ingot_sampler_is_satisfied(const ingot_sampler *sampler) {
    return sampler->matcher && ingot_matcher_may_end(sampler->matcher);
}

static bool accept(ingot_sampler *sampler, int32_t token, ingot_error *error) {
    sampler->chosen_count++;
    return ingot_tokens_append(&sampler->history, &token, 1, error) &&
           (!sampler->matcher || ingot_matcher_accept(sampler->matcher, token, error));
}

static bool uses_mirostat(const ingot_sampling *settings) {
    return settings->mirostat && settings->temperature > 0;
}

/* How many of the best tokens decide the choice; 0 where every token may. */
static size_t deciding_count(const ingot_sampler *sampler) {
    const ingot_sampling *settings = &sampler->settings;
    if (settings->temperature <= 0) return 1;
    if (settings->mirostat || settings->top_k <= 0) return 0;
    return settings->top_k < sampler->vocabulary ? (size_t)settings->top_k : 0;
}

int ingot_sampling_picks(const ingot_sampling *settings) {
    enum { SPARE_FOR_END_TOKENS = 2 };
    if (settings->bias_count || sample_has_penalties(settings)) return INGOT_MAX_PICKS;
    const bool is_greedy = settings->temperature <= 0;
    if (!is_greedy && (settings->top_k <= 0 || settings->top_k >= INGOT_MAX_PICKS)) {
        return INGOT_MAX_PICKS;
    }
    const int spare = settings->ignore_eos ? SPARE_FOR_END_TOKENS : 0;
    return MIN_OF((is_greedy ? 1 : settings->top_k) + spare, INGOT_MAX_PICKS);
}

/* The logits as the adjustments and the grammar leave them. */
static const float *adjusted_row(ingot_sampler *sampler, const float *logits, ingot_error *error) {
    if (!sampler->adjustments && !sampler->matcher) return logits;
    const size_t count = (size_t)sampler->vocabulary;
    if (!sampler->row) sampler->row = memory_new(count, sizeof *sampler->row, error);
    if (!sampler->row || !sample_prepare_penalties(sampler, error)) return NULL;
    memcpy(sampler->row, logits, count * sizeof *logits);
    for (size_t i = 0; i < sampler->adjusted.count; i++) {
        const int32_t id = sampler->adjusted.ids[i];
        sampler->row[id] = sample_adjust(sampler, id, logits[id]);
    }
    if (sampler->matcher && !ingot_matcher_mask(sampler->matcher, sampler->row, count, error)) {
        return NULL;
    }
    return sampler->row;
}

bool ingot_sample(ingot_sampler *sampler, const float *logits, int32_t *token, ingot_error *error) {
    if (!sampler->candidates) {
        sampler->candidates =
            memory_new((size_t)sampler->vocabulary, sizeof *sampler->candidates, error);
    }
    const float *row = sampler->candidates ? adjusted_row(sampler, logits, error) : NULL;
    if (!row) return false;

    sample_set set = {.items = sampler->candidates};
    const size_t count = deciding_count(sampler);
    if (count) {
        sample_select_best(row, sampler->vocabulary, count, &set);
    } else {
        sample_select_plausible(row, sampler->vocabulary, &sampler->settings, &set);
    }
    if (!set.count) return FAIL(error, "the biases and the grammar leave no token to choose");
    *token = uses_mirostat(&sampler->settings) ? sample_mirostat(sampler, row, &set)
                                               : sample_filter_and_draw(sampler, &set);
    return accept(sampler, *token, error);
}

/* Bounds what top-k keeps beyond the `kept` tokens that are known, the best of which has `best`. */
static sample_remainder bound_remainder(const ingot_sampler *sampler, const ingot_picks *picks,
                                        size_t kept, float best) {
    /* Far more than a device's rounding of the row's sum. */
    static const double SLACK = 1e-3;
    const size_t deciding = deciding_count(sampler);
    const size_t unknown = (deciding ? deciding : (size_t)sampler->vocabulary) - kept;
    sample_remainder rest = {.best_score = expf(picks->logits[picks->count - 1] - best)};
    rest.most_mass = (double)unknown * rest.best_score * (1 + SLACK);
    if (sampler->adjustments) return rest;

    const double whole = exp((double)picks->log_sum - best);
    double unpicked = whole;
    for (int i = 0; i < picks->count; i++) unpicked -= exp((double)picks->logits[i] - best);
    rest.most_mass = fmin(rest.most_mass, unpicked + whole * SLACK);
    if (!deciding && !sampler->matcher) rest.least_mass = fmax(unpicked - whole * SLACK, 0);
    return rest;
}

bool ingot_sample_picks(ingot_sampler *sampler, const ingot_picks *picks, int32_t *token,
                        ingot_error *error) {
    *token = -1;
    if (!picks->count || uses_mirostat(&sampler->settings) || sampler->may_raise) return true;
    if (!sample_prepare_penalties(sampler, error)) return false;

    /* Every token outside the picks ranks below the last pick, and can only sink. A pick that
     * stays at or above that mark therefore has its true rank. */
    const sample_candidate mark = {picks->ids[picks->count - 1], picks->logits[picks->count - 1],
                                   0};
    sample_candidate items[INGOT_MAX_PICKS];
    sample_set set = {.items = items};
    for (int i = 0; i < picks->count; i++) {
        const int32_t id = picks->ids[i];
        const sample_candidate item = {id, sample_adjust(sampler, id, picks->logits[i]), 0};
        if (!sample_is_better(mark, item)) items[set.count++] = item;
    }
    sample_sort(&set);

    const size_t deciding = deciding_count(sampler);
    size_t kept = 0;
    for (size_t i = 0; i < set.count && (!deciding || kept < deciding); i++) {
        bool is_allowed = true;
        if (sampler->matcher &&
            !ingot_matcher_allows(sampler->matcher, items[i].id, &is_allowed, error)) {
            return false;
        }
        if (is_allowed) items[kept++] = items[i];
    }
    set.count = kept;
    if (!kept) return true;
    if (kept != deciding &&
        !sample_is_settled(&sampler->settings, &set,
                           bound_remainder(sampler, picks, kept, items[0].logit))) {
        return true;
    }
    *token = sample_filter_and_draw(sampler, &set);
    return accept(sampler, *token, error);
}
