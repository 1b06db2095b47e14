/* The inside of a generator. */
#ifndef INGOT_RUN_GENERATE_GENERATOR_H
#define INGOT_RUN_GENERATE_GENERATOR_H

#include "ingot/generate.h"
#include "run/generate/answer.h"

typedef struct generator_slot generator_slot;

typedef struct generator_job {
    ingot_completion completion; /* first, since it is the caller's handle */
    ingot_generator *generator;
    ingot_request request;
    answer_builder answer;
    ingot_sampler *sampler;
    size_t logprob_capacity;
    double placed_at;                      /* by the generator's clock */
    generator_slot *slot;                  /* NULL while it waits, and once it has finished */
    struct generator_job *previous, *next; /* among the unfinished jobs, oldest first */
} generator_job;

/* One sequence of the session. When its job ends, its tokens stay for later jobs to reuse. */
struct generator_slot {
    int sequence;
    generator_job *job;
    ingot_tokens tokens;
    size_t evaluated; /* how many of them the session holds */
    size_t anchor_at; /* 0, or the length at which to copy this sequence to the anchor */

    /* The guesses that follow `tokens` in this step. */
    int32_t draft[INGOT_MAX_DRAFT];
    int draft_count;
    int draft_limit;           /* grows while guesses hold, and shrinks when they fail */
    ingot_tokens draft_tokens; /* what the draft model's sequence holds */
};

struct ingot_generator {
    const ingot_tokenizer *tokenizer;
    ingot_session *session;
    int vocabulary, context, batch, outputs, picks;
    double now; /* read before and after each evaluation */

    generator_slot *slots;
    int slot_count;
    /* A recurrent or windowed model cannot go back to a shared prefix, so one more slot, the last,
     * keeps a copy taken at that point and runs no job. NULL for other models. */
    generator_slot *anchor;

    generator_job *oldest, *newest;
    size_t pending;

    int draft_tokens, draft_vocabulary;
    ingot_session *draft_session;

    /* For building a step. */
    ingot_span *spans;
    int32_t *batch_tokens;
};

/* job.c */
/* Samples the job's next token from an output row. False only for a fault of the session. */
bool job_advance(generator_job *job, int row, ingot_error *error);

/* prefix.c */
size_t prefix_common(const int32_t *a, size_t a_count, const ingot_tokens *b);
/* Shortens what the session holds of a slot to `length`, or to less where it cannot. */
void prefix_rewind(ingot_generator *generator, generator_slot *slot, size_t length);
/* Gives the job a slot that holds as much of its prompt as any does. The job stays without one if
 * none is free, or if another job is about to evaluate more of that prompt. */
bool prefix_place(generator_job *job, ingot_error *error);
/* After a step: takes the copy that the slot's anchor_at asks for, once it is due. */
bool prefix_drop_anchor(ingot_generator *generator, generator_slot *slot, ingot_error *error);

/* draft.c */
bool draft_prepare(ingot_generator *generator, ingot_model *model,
                   const ingot_generator_options *options, ingot_error *error);
/* Sets the draft of every slot that has a job. */
bool draft_guess(ingot_generator *generator, ingot_error *error);

#endif
