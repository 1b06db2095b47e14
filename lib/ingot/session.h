/* Evaluating sequences of tokens. */
#ifndef INGOT_SESSION_H
#define INGOT_SESSION_H

#include "ingot/model.h"

enum { INGOT_MAX_PICKS = 64 };

/* The rows that one matrix was multiplied by, in one step. */
typedef struct {
    const char *weight;
    int matrix, matrix_count; /* which expert or head of a stacked tensor; else 0 of 1 */
    const float *rows;        /* row_count × width */
    int row_count, width;
} ingot_tap;

/* One op's result in one step. */
typedef struct {
    int op; /* as ingot_model_op numbers them */
    const float *rows;
    int row_count, width;
    /* Point *replacement at as many floats, and later ops read those in place of `rows`. */
    const float **replacement;
} ingot_trace;

typedef struct {
    ingot_capacity capacity;
    /* Above 0, each step also finds this many best tokens of every output row, on the device. */
    int picks;
    /* Any of these three makes steps run an op at a time. A tap needs an unfused model. */
    bool profile;
    void (*tap)(void *context, const ingot_tap *tap);
    void (*trace)(void *context, const ingot_trace *trace);
    void *context;
} ingot_session_options;

/* Sequences are numbered from 0 and start empty. The model must outlive the session. */
typedef struct ingot_session ingot_session;

ingot_session *ingot_session_create(ingot_model *model, const ingot_session_options *options,
                                    ingot_error *error);
void ingot_session_free(ingot_session *session);

/* With the defaults resolved. */
const ingot_capacity *ingot_session_capacity(const ingot_session *session);

/* Tokens to append to one sequence. */
typedef struct {
    int sequence;
    const int32_t *tokens;
    int count;
    int outputs;            /* the last this many tokens each give a row of logits */
    const int32_t *targets; /* NULL, or a token to score in each of those rows */
} ingot_span;

/* Evaluates spans of distinct sequences together, within the capacity's batch and outputs. Output
 * rows are numbered in the order of the spans, and last until the next step. A step that is refused
 * changes nothing. */
bool ingot_session_step(ingot_session *session, const ingot_span *spans, int span_count,
                        ingot_error *error);

/* Appends any number of tokens, in as many steps as it takes. Row 0 is the last token's. */
bool ingot_session_feed(ingot_session *session, int sequence, const int32_t *tokens, size_t count,
                        ingot_error *error);

/* One logit for each token of the vocabulary. A NaN or infinite one is an error. */
const float *ingot_session_logits(ingot_session *session, int row, ingot_error *error);

typedef struct {
    float log_sum;      /* a token's log-probability is its logit minus this */
    float target_logit; /* 0 where the span had no targets */
    int count;
    int32_t ids[INGOT_MAX_PICKS]; /* best first; the lower id wins a tie */
    float logits[INGOT_MAX_PICKS];
} ingot_picks;

/* Needs options.picks, and spares a GPU from sending whole rows. Fails as the logits would. */
bool ingot_session_picks(ingot_session *session, int row, ingot_picks *picks, ingot_error *error);

int ingot_session_length(const ingot_session *session, int sequence);

/* Shortens a sequence and returns the length reached. That is 0 where recurrent state or freed
 * window pages rule out the length asked for: feed the tokens from there again. To come back to a
 * point cheaply on any model, fork it into a spare sequence first. */
int ingot_session_rewind(ingot_session *session, int sequence, int length);

/* The length that ingot_session_rewind would reach. */
int ingot_session_reach(const ingot_session *session, int sequence, int length);

/* Makes `to` a copy of `from`. They share full pages of the cache. */
bool ingot_session_fork(ingot_session *session, int from, int to, ingot_error *error);

/* Appends a sequence's cache and state to `state`. The bytes suit only the same model, cache types,
 * devices and INGOT_STATE_VERSION; the caller keeps track of that. */
enum { INGOT_STATE_VERSION = 1 };
bool ingot_session_save(ingot_session *session, int sequence, ingot_bytes *state,
                        ingot_error *error);
/* Replaces a sequence. On failure it is left empty. */
bool ingot_session_restore(ingot_session *session, int sequence, ingot_text state,
                           ingot_error *error);

/* With options.profile: the time that op has taken so far. */
double ingot_session_op_seconds(const ingot_session *session, int op);

#endif
