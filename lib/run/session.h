/* The inside of a session. */
#ifndef INGOT_RUN_SESSION_H
#define INGOT_RUN_SESSION_H

#include "graph/layout.h"
#include "ingot/session.h"
#include "run/model.h"
#include "run/pages.h"

/* Row counts round up to a power of two; bucket 0 is no rows. A plan suits a bucket of tokens and
 * one of outputs, with lone tokens or without. */
enum { BUCKET_COUNT = 18, PLAN_COUNT = 2 * BUCKET_COUNT * BUCKET_COUNT };

/* What a session keeps on one device. */
typedef struct {
    device *device;
    device_buffer **slots;
    value_binding *values;
    device_buffer *step_copy;
} workspace;

/* A value that a segment needs from the device that made it. */
typedef struct {
    int value, source;
} transfer;

/* Consecutive ops on one device. */
typedef struct {
    int first, count;
    transfer *transfers;
    size_t transfer_count, transfer_capacity;
    bool *escapes;
    void **plans; /* PLAN_COUNT, each made on first use */
} segment;

struct ingot_session {
    ingot_model *model;
    ingot_session_options options;
    op *ops; /* the model's, with PICK sized for the options or left out */
    int op_count;
    value_layout layout;
    workspace workspaces[INGOT_MAX_DEVICES + 1];
    cache_binding *caches;
    state_binding *states;
    segment *segments;
    int segment_count;
    bool *every_value; /* `escapes` for segments of one op */

    step_header *step;
    size_t step_bytes;
    page_set pages[POOL_COUNT];
    int window;
    int slice_tokens; /* about how many tokens of a prompt run at once, or 0 for all */
    int *lengths;
    bool *is_in_step; /* by sequence, while spans are checked */

    float *logits, *picks; /* host copies of the last step's results */
    double *op_seconds;
    ingot_bytes staging[3]; /* for values on their way between devices or to a callback */
};

static inline device *session_device(const ingot_session *session, int index) {
    return session->workspaces[index].device;
}

/* segments.c: cuts the ops into segments, and binds their values to buffers. */
bool session_cut_segments(ingot_session *session, ingot_error *error);
void session_free_segments(ingot_session *session);

/* execute.c: runs every segment on the step, and waits. */
bool session_execute(ingot_session *session, ingot_error *error);
int session_value_rows(const ingot_session *session, int value);
/* The step's rows of a value on a device: in place, or else copied into staging buffer `via`. */
const float *session_read_value(ingot_session *session, int device_index, int value, int via,
                                ingot_error *error);

/* observe.c: gives an op that has just run to the tap and the trace. */
bool session_observe(ingot_session *session, int index, ingot_error *error);

/* sequences.c: readies the pages that a sequence needs for `count` more tokens. */
bool session_make_room(ingot_session *session, int sequence, int count, ingot_error *error);
/* The first entry of its page table that a sequence of this length still needs. */
int session_first_page(const ingot_session *session, page_pool pool, int length);
bool session_check_sequence(const ingot_session *session, int sequence, ingot_error *error);

#endif
