/* Runs the same windows through several models in step, so that no logits need keeping. */
#ifndef INGOT_CMD_PERPLEXITY_EVALUATE_H
#define INGOT_CMD_PERPLEXITY_EVALUATE_H

#include "perplexity/logits.h"
#include "perplexity/schedule.h"
#include "perplexity/subject.h"

typedef struct {
    float loss, base_loss, divergence; /* in nats */
    uint32_t position, size;           /* the token's place in its text, and its bytes */
    bool is_top; /* the likeliest token is also the base's or, with no base, the text's */
} token_score;

typedef struct {
    subject *models;
    size_t model_count;
    /* At most one of these three. */
    subject *base;
    const logits_file *logits_in, *logits_out;
} evaluation;

/* Starts every session, each with the same shape of step. */
void evaluation_start(const evaluation *self, const ingot_capacity *shape);

/* Sets the losses, divergence and is_top of scores[model][...], or dies. */
void evaluation_run(const evaluation *self, const window *windows, size_t count,
                    token_score *const *scores, ingot_progress progress);

#endif
