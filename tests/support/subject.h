/* A model with one session, for tests that compare runs. Any error ends the program. */
#ifndef INGOT_TESTS_SUBJECT_H
#define INGOT_TESTS_SUBJECT_H

#include "ingot/session.h"

typedef struct {
    ingot_model *model;
    ingot_session *session;
    int vocabulary;
} subject;

/* Whether INGOT_TEST_ONCE=1 asks for no second runs, as a slow device may need. */
bool subject_runs_once(void);

/* One thread, F32 caches, four sequences of 256 tokens, and steps of up to 256 outputs. */
ingot_model_options subject_options(const char *devices);

subject subject_open(const char *path, const ingot_model_options *options);
void subject_close(subject *self);

/* Ends the program with the error's message unless `ok`. */
void subject_require(bool ok, const ingot_error *error);

/* Token `position` of seeded text number `text`. */
int32_t subject_token(const subject *self, int text, int position);

/* The next `count` tokens of a text, for a sequence. Their logits are appended to `logits`, unless
 * that is NULL. */
typedef struct {
    int sequence, text, count;
    ingot_bytes *logits;
} subject_span;

/* Appends `count` rows of the last step's logits, from row `first`. */
void subject_keep_logits(const subject *self, int first, int count, ingot_bytes *kept);

/* Spans of no tokens are left out. */
void subject_step(const subject *self, const subject_span *spans, int span_count);

/* One span, in steps of `batch` tokens. */
void subject_feed(const subject *self, subject_span span, int batch);

/* Of each row's error relative to its size. NaN counts as infinite. */
typedef struct {
    double median, worst;
    int worst_row;
} row_errors;

row_errors compare_rows(const ingot_bytes *found, const ingot_bytes *expected, int width);

/* Whether `found` is not empty, and is the bytes of `expected` from `offset` on. */
bool is_part_of(const ingot_bytes *found, const ingot_bytes *expected, size_t offset);

#endif
