/* All that changes from one step to the next, in one block of 32-bit words:
 *
 *   step_header, step_token[batch], step_output[outputs], step_span[sequences], page tables
 *
 * The capacities are the session's, so every offset in the header is fixed for a plan's life. Only
 * the first `words` words need to reach a device. */
#ifndef INGOT_GRAPH_STEP_H
#define INGOT_GRAPH_STEP_H

#include <stdint.h>

enum { PAGE_TOKENS = 64 };

/* Caches of one pool share their page numbers. The window pool frees pages that no token can see
 * any more, and their entries in its tables must not be followed. */
typedef enum { POOL_FULL, POOL_WINDOW, POOL_COUNT } page_pool;

typedef struct {
    int32_t token_count, output_count, span_count;
    int32_t words;
    int32_t tokens_at, outputs_at, spans_at; /* in words from the header's start */
    int32_t longest;                         /* the highest position in the step, plus 1 */
} step_header;

typedef struct {
    int32_t id, position, span;
    int32_t cells[POOL_COUNT]; /* where it is stored: page × PAGE_TOKENS + position % PAGE_TOKENS */
} step_token;

typedef struct {
    int32_t token;  /* its row among the step's tokens */
    int32_t target; /* an id to score, or -1 */
} step_output;

/* Consecutive tokens of one sequence. No sequence has two spans in a step. */
typedef struct {
    int32_t first, count;
    int32_t slot; /* of its recurrent state */
    /* In words. Entry i is the page of positions from PAGE_TOKENS × i. */
    int32_t pages_at[POOL_COUNT];
} step_span;

static inline const int32_t *step_words(const step_header *step, int32_t at) {
    return (const int32_t *)step + at;
}

static inline const step_token *step_tokens(const step_header *step) {
    return (const step_token *)step_words(step, step->tokens_at);
}

static inline const step_output *step_outputs(const step_header *step) {
    return (const step_output *)step_words(step, step->outputs_at);
}

static inline const step_span *step_spans(const step_header *step) {
    return (const step_span *)step_words(step, step->spans_at);
}

#endif
