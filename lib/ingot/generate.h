/* Generating text for many requests at once.
 *
 * Submit requests, call ingot_generator_step, and read each completion as it grows. Requests join
 * and leave the batch at any step, and a prefix that several share is evaluated once. A completion
 * depends only on its request and on the logits: never on its neighbours or on speculation. */
#ifndef INGOT_GENERATE_H
#define INGOT_GENERATE_H

#include "ingot/sampling.h"

enum { INGOT_MAX_DRAFT = 32 };

typedef struct {
    ingot_capacity capacity; /* `sequences` requests are in flight; `outputs` is not read */
    /* The best tokens that each step finds on the device; 0 is INGOT_MAX_PICKS. It limits a
     * request's alternatives, and otherwise changes only the speed. See ingot_request_picks. */
    int picks;
    /* Above 0, each step also checks up to this many guessed tokens of each request. */
    int draft_tokens;
    /* What guesses. NULL copies what followed the last tokens where they occurred before. */
    ingot_model *draft_model;
    /* No later request or prompt cache will want a prefix. On a recurrent or windowed model, this
     * spares the memory of the sequence that would keep one. */
    bool is_for_one_request;
    ingot_warnings warnings;
} ingot_generator_options;

/* What sessions must hold for these options: give it to ingot_model_load. */
ingot_capacity ingot_generator_capacity(const ingot_generator_options *options);

/* It borrows the models and the tokenizer. Without a tokenizer, completions have no text and end
 * only at their length. */
typedef struct ingot_generator ingot_generator;

ingot_generator *ingot_generator_create(ingot_model *model, const ingot_tokenizer *tokenizer,
                                        const ingot_generator_options *options, ingot_error *error);
/* Free its completions first. */
void ingot_generator_free(ingot_generator *generator);

/* The most tokens that a prompt and its completion can have together. */
int ingot_generator_context(const ingot_generator *generator);

/* What its pointers reach must last until the completion has finished. */
typedef struct {
    const int32_t *prompt;
    size_t prompt_count;
    ingot_sampling sampling;
    ingot_grammar *grammar;  /* NULL, or what the text must follow */
    int max_tokens;          /* -1 goes on until a stop or a full context */
    const ingot_text *stops; /* the text ends before the first of these */
    size_t stop_count;
    bool wants_logprobs;
    int alternatives; /* with wants_logprobs: best tokens to list, up to INGOT_MAX_PICKS */
    /* Moves a leading block such as <think>...</think> from the text to the reasoning. The prompt
     * may have opened it. Stops and the grammar apply only to the text. */
    bool separates_reasoning;
} ingot_request;

/* The fewest picks with which this request seldom needs a whole row of logits. */
int ingot_request_picks(const ingot_request *request);

/* If `prompt` ends by opening a reasoning block, the marker that closes it; else empty. */
ingot_text ingot_open_reasoning_closer(ingot_text prompt);

typedef enum {
    INGOT_UNFINISHED,
    INGOT_FINISHED_STOP,   /* at an end token or a stop string */
    INGOT_FINISHED_LENGTH, /* at max_tokens or a full context */
    INGOT_FINISHED_ERROR
} ingot_finish;

/* By the model alone, before any sampling setting. */
typedef struct {
    int32_t token;
    float logprob;
} ingot_logprob;

typedef struct {
    ingot_finish finish;
    ingot_tokens tokens; /* without an end token */
    ingot_bytes text, reasoning;
    /* How much of each is final. The rest may yet turn out to be a stop string or a marker, or is
     * part of a character. */
    size_t settled_text, settled_reasoning;
    /* For each token: its own, then the request's alternatives, best first. */
    ingot_logprob *logprobs;
    int logprobs_per_token;
    bool breaks_grammar;  /* it finished before its text was a whole text of the grammar */
    int reused_tokens;    /* of the prompt, found already evaluated */
    int evaluated_tokens; /* of the prompt, so far; the reused ones count */
    int sampled_tokens;   /* an end token counts */
    int drafted_tokens, accepted_tokens;
    /* From taking a sequence to the first token, and from there to the latest. */
    double prompt_seconds, generation_seconds;
    ingot_error error; /* for INGOT_FINISHED_ERROR */
} ingot_completion;

/* Queues a request. It fails if the prompt is empty or longer than the context. */
const ingot_completion *ingot_generator_submit(ingot_generator *generator,
                                               const ingot_request *request, ingot_error *error);
/* Cancels the completion, if it is unfinished. */
void ingot_completion_free(const ingot_completion *completion);

/* The completions that are unfinished, in flight or queued. */
size_t ingot_generator_pending(const ingot_generator *generator);

/* Runs one batch. A failure, such as NaN logits or a lost device, is the end of the generator; one
 * that concerns a single request only finishes its completion. */
bool ingot_generator_step(ingot_generator *generator, ingot_error *error);

/* A prompt cache holds evaluated tokens for a later process. Both calls need a generator with
 * nothing pending. `key` stands for all that the state depends on: the weights, the adapters, the
 * context, the cache types and the devices. */
enum { INGOT_PROMPT_CACHE_VERSION = 1 };

/* Whether `bytes` start as a prompt cache of any version does, however few they are. */
bool ingot_is_prompt_cache(ingot_text bytes);

/* Lets later requests reuse the cache's tokens. A stale or damaged cache is an error, after which
 * the generator works as before. */
bool ingot_generator_load_cache(ingot_generator *generator, uint64_t key, ingot_text cache,
                                ingot_error *error);

/* Evaluates what a later run of `prompt` could reuse, and appends a cache of that. Appends nothing
 * where the cache that was loaded serves as well. */
bool ingot_generator_make_cache(ingot_generator *generator, uint64_t key, const int32_t *prompt,
                                size_t count, ingot_bytes *cache, ingot_error *error);

#endif
