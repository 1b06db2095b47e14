/* Narrowing a set of tokens, and drawing one. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "run/sample.h"

enum { STREAM_DRAW, STREAM_XTC, STREAM_COUNT };

static uint64_t splitmix64(uint64_t state) {
    state += 0x9e3779b97f4a7c15;
    state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
    state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
    return state ^ (state >> 31);
}

/* In [0, 1). It depends only on the seed and the position, and is the same on every machine. */
static double uniform(const ingot_sampler *sampler, int stream) {
    const uint64_t counter = sampler->chosen_count * STREAM_COUNT + (uint64_t)stream;
    return (double)(splitmix64(splitmix64(sampler->settings.seed) + counter) >> 11) * 0x1p-53;
}

/* Scores each token by its probability over the best one's, and returns the sum. */
static double weigh(sample_set *set, float temperature) {
    float best = -INFINITY;
    for (size_t i = 0; i < set->count; i++) best = MAX_OF(best, set->items[i].logit);
    double total = 0;
    for (size_t i = 0; i < set->count; i++) {
        set->items[i].score = expf((set->items[i].logit - best) / temperature);
        total += set->items[i].score;
    }
    return total;
}

static void keep_scores_from(sample_set *set, double least) {
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].score >= least) set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

static int compare_scores(const void *first, const void *second) {
    const sample_candidate *a = first, *b = second;
    if (a->score != b->score) return a->score < b->score ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Keeps the tokens whose surprise is nearest the entropy, until they pass `mass`. */
static void keep_typical(sample_set *set, float mass) {
    const double total = weigh(set, 1);
    double best = -INFINITY, mean_logit = 0;
    for (size_t i = 0; i < set->count; i++) {
        best = fmax(best, set->items[i].logit);
        mean_logit += set->items[i].score / total * set->items[i].logit;
    }
    /* Surprise minus entropy is the mean logit minus the token's. */
    for (size_t i = 0; i < set->count; i++) {
        set->items[i].score = (float)fabs(mean_logit - set->items[i].logit);
    }
    qsort(set->items, set->count, sizeof *set->items, compare_scores);
    size_t kept = 0;
    for (double sum = 0; kept < set->count && sum <= mass * total; kept++) {
        sum += exp(set->items[kept].logit - best);
    }
    set->count = MAX_OF(kept, 1);
}

/* How many of the first tokens it takes to reach this sum of scores; one more than the set has if
 * they all fall short. */
static size_t nucleus_size(const sample_set *set, double wanted) {
    double sum = 0;
    for (size_t i = 0; i < set->count; i++) {
        sum += set->items[i].score;
        if (sum >= wanted) return i + 1;
    }
    return set->count + 1;
}

static void keep_nucleus(sample_set *set, float mass) {
    sample_sort(set);
    const size_t size = nucleus_size(set, mass * (weigh(set, 1) + set->unlisted_mass));
    set->count = MIN_OF(set->count, size);
}

bool sample_is_settled(const ingot_sampling *settings, sample_set *set, sample_remainder rest) {
    if (settings->typical_p < 1) return false;
    const double total = weigh(set, 1);
    size_t likely = 0;
    while (likely < set->count && set->items[likely].score >= settings->min_p) likely++;
    if (rest.best_score >= settings->min_p) likely++;
    size_t fewest = likely, most = likely;
    if (settings->top_p < 1) {
        fewest = MIN_OF(likely, nucleus_size(set, settings->top_p * (total + rest.least_mass)));
        most = MIN_OF(likely, nucleus_size(set, settings->top_p * (total + rest.most_mass)));
    }
    set->unlisted_mass = rest.least_mass;
    return fewest == most && most <= set->count;
}

/* XTC: of the tokens that reach the threshold, only the least likely stays. */
static void exclude_top_choices(sample_set *set, float threshold) {
    const double least = threshold * weigh(set, 1);
    sample_candidate survivor = {.id = -1, .logit = INFINITY};
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        const sample_candidate item = set->items[i];
        if (item.score < least) {
            set->items[kept++] = item;
        } else if (sample_is_better(survivor, item)) {
            survivor = item;
        }
    }
    if (survivor.id >= 0) set->items[kept++] = survivor;
    set->count = kept;
}

/* Returns the token drawn, with its probability as its score. */
static sample_candidate draw(const ingot_sampler *sampler, sample_set *set) {
    const double total = weigh(set, sampler->settings.temperature);
    const double point = uniform(sampler, STREAM_DRAW) * total;
    size_t at = 0;
    for (double sum = set->items[0].score; sum <= point && at + 1 < set->count;) {
        sum += set->items[++at].score;
    }
    sample_candidate drawn = set->items[at];
    drawn.score = (float)(drawn.score / total);
    return drawn;
}

int32_t sample_filter_and_draw(const ingot_sampler *sampler, sample_set *set) {
    const ingot_sampling *settings = &sampler->settings;
    if (set->count == 1) return set->items[0].id;
    if (settings->typical_p < 1) keep_typical(set, settings->typical_p);
    if (settings->top_p < 1) keep_nucleus(set, settings->top_p);
    if (settings->min_p > 0) {
        weigh(set, 1);
        keep_scores_from(set, fmin(settings->min_p, 1));
    }
    /* A draw depends on the order, which must not tell whether picks or a row gave the set. */
    if (set->count <= INGOT_MAX_PICKS) sample_sort(set);
    if (uniform(sampler, STREAM_XTC) < settings->xtc_probability) {
        exclude_top_choices(set, settings->xtc_threshold);
    }
    return draw(sampler, set).id;
}

/* Mirostat 1 fits Zipf's law to the best tokens, and takes from it the k that gives surprise mu. */
static size_t mirostat_top_k(const ingot_sampler *sampler, const float *row, sample_set *set) {
    enum { FITTED_TOKENS = 100 };
    const int vocabulary = sampler->vocabulary;
    sample_select_best(row, vocabulary, (size_t)MIN_OF(FITTED_TOKENS, vocabulary), set);
    double products = 0, squares = 0;
    for (size_t i = 0; i + 1 < set->count; i++) {
        const double rank_step = log((double)(i + 2) / (double)(i + 1));
        const double logit_step = set->items[i].logit - set->items[i + 1].logit;
        products += rank_step * logit_step / sampler->settings.temperature;
        squares += rank_step * rank_step;
    }
    const double exponent = products / squares, excess = exponent - 1;
    const double k =
        pow(excess * exp2(sampler->mirostat_mu) / (1 - pow(vocabulary, -excess)), 1 / exponent);
    return (size_t)fmin(fmax(k, 1), vocabulary);
}

int32_t sample_mirostat(ingot_sampler *sampler, const float *row, sample_set *set) {
    const ingot_sampling *settings = &sampler->settings;
    if (settings->mirostat == 1) {
        sample_select_best(row, sampler->vocabulary, mirostat_top_k(sampler, row, set), set);
    } else {
        const double total = weigh(set, settings->temperature);
        keep_scores_from(set, fmin(total * exp2(-sampler->mirostat_mu), 1));
    }
    const sample_candidate drawn = draw(sampler, set);
    sampler->mirostat_mu -= settings->mirostat_eta * (-log2f(drawn.score) - settings->mirostat_tau);
    return drawn.id;
}
