/* Choosing the next token from a row of logits. */
#ifndef INGOT_SAMPLING_H
#define INGOT_SAMPLING_H

#include "ingot/grammar.h"
#include "ingot/session.h"

typedef struct {
    int32_t token;
    float bias; /* added to its logit; -INFINITY bans it */
} ingot_logit_bias;

/* Start from ingot_default_sampling(). Biases, penalties, DRY and the grammar come first. Then
 * top-k, typical, top-p, min-p and XTC each narrow what the one before left, and the temperature
 * applies last. Mirostat, if on, takes the place of those five and follows the temperature. */
typedef struct {
    uint64_t seed;
    float temperature;      /* 0 takes the best token */
    int top_k;              /* 0 is off */
    float typical_p, top_p; /* 1 is off */
    float min_p;            /* 0 is off */
    float xtc_probability, xtc_threshold;
    int mirostat; /* 0 is off; or version 1 or 2 */
    float mirostat_tau, mirostat_eta;

    const ingot_logit_bias *biases;
    size_t bias_count;
    bool ignore_eos; /* ban the tokens that end generation */

    int penalty_window; /* the last tokens that count, the prompt's included; -1 is all */
    float repeat_penalty, presence_penalty, frequency_penalty;

    int dry_window; /* as penalty_window */
    float dry_multiplier, dry_base;
    int dry_allowed_length;
    const ingot_text *dry_breakers; /* a repetition does not reach across one of these */
    size_t dry_breaker_count;
} ingot_sampling;

ingot_sampling ingot_default_sampling(void);

/* The fewest picks with which ingot_sample_picks seldom fails to settle a choice. */
int ingot_sampling_picks(const ingot_sampling *settings);

/* One sequence's sampling state. Its choices depend only on the settings, the tokens so far and
 * the logits. It borrows the tokenizer, which may be NULL, and the arrays of the settings. */
typedef struct ingot_sampler ingot_sampler;

ingot_sampler *ingot_sampler_create(const ingot_sampling *settings, int vocabulary,
                                    const ingot_tokenizer *tokenizer, const int32_t *prompt,
                                    size_t prompt_count, ingot_error *error);
void ingot_sampler_free(ingot_sampler *sampler);

/* The tokens chosen from here on follow `grammar`, which is borrowed. */
bool ingot_sampler_constrain(ingot_sampler *sampler, ingot_grammar *grammar, ingot_error *error);
/* Whether there is a grammar, and the tokens chosen under it are a whole text of it. */
bool ingot_sampler_is_satisfied(const ingot_sampler *sampler);

/* Chooses a token, and adds it to the sampler's history. */
bool ingot_sample(ingot_sampler *sampler, const float *logits, int32_t *token, ingot_error *error);

/* Gives ingot_sample's result from only the best tokens of the row. Where they do not settle it,
 * `*token` is -1 and the sampler is unchanged: call ingot_sample then. */
bool ingot_sample_picks(ingot_sampler *sampler, const ingot_picks *picks, int32_t *token,
                        ingot_error *error);

#endif
