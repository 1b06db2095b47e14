/* The inside of a sampler. */
#ifndef INGOT_RUN_SAMPLE_H
#define INGOT_RUN_SAMPLE_H

#include "ingot/sampling.h"

typedef struct {
    int32_t id;
    float logit;
    float score; /* scratch for the filter at work */
} sample_candidate;

/* The tokens still in the running. None has a logit of -INFINITY. */
typedef struct {
    sample_candidate *items;
    size_t count;
    /* The sum of exp(logit - best logit) over tokens that top-p must count but cannot keep. */
    double unlisted_mass;
} sample_set;

/* Why one token's logit changes. */
typedef struct {
    float bias;
    int occurrences;   /* in the penalty window */
    int repeat_length; /* of the longest repetition that it would extend */
    bool is_listed;    /* in ingot_sampler.adjusted */
} sample_adjustment;

struct ingot_sampler {
    ingot_sampling settings;
    int vocabulary;
    const ingot_tokenizer *tokenizer;
    ingot_matcher *matcher;
    ingot_tokens history;
    uint64_t chosen_count;
    float mirostat_mu;

    sample_adjustment *adjustments; /* by token; NULL where the settings change no logit */
    ingot_tokens adjusted;          /* the biased tokens, then those of this step's penalties */
    size_t biased_count;
    bool may_raise; /* an adjustment can lift a token from outside the picks */

    /* One entry for each token, allocated when a whole row is first needed. */
    float *row;
    sample_candidate *candidates;
};

/* sample_adjust.c */
bool sample_has_penalties(const ingot_sampling *settings);
bool sample_prepare_biases(ingot_sampler *sampler, ingot_error *error);
bool sample_prepare_penalties(ingot_sampler *sampler, ingot_error *error);
float sample_adjust(const ingot_sampler *sampler, int32_t id, float logit);

/* sample_select.c. The order is by falling logit, and the lower id wins a tie. */
bool sample_is_better(sample_candidate a, sample_candidate b);
void sample_sort(sample_set *set);
/* Fills `set` with the best `count` tokens of the row, in order. */
void sample_select_best(const float *row, int vocabulary, size_t count, sample_set *set);
/* Fills `set`, in no order, with every token that the settings' filters might keep. */
void sample_select_plausible(const float *row, int vocabulary, const ingot_sampling *settings,
                             sample_set *set);

/* What is known of the tokens that rank below a set. The unit is its best token's probability. */
typedef struct {
    float best_score;
    double least_mass, most_mass;
} sample_remainder;

/* sample_filter.c. Each takes a set that is not empty. */
/* Whether top-p and min-p keep the same tokens of a sorted set, and none of the remainder, whatever
 * that holds. If so, the set stands for both in sample_filter_and_draw. */
bool sample_is_settled(const ingot_sampling *settings, sample_set *set, sample_remainder rest);
/* These two reorder the set. */
int32_t sample_filter_and_draw(const ingot_sampler *sampler, sample_set *set);
int32_t sample_mirostat(ingot_sampler *sampler, const float *row, sample_set *set);

#endif
