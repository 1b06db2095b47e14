/* A model under test, or its base. Every function dies on failure. */
#ifndef INGOT_CMD_PERPLEXITY_SUBJECT_H
#define INGOT_CMD_PERPLEXITY_SUBJECT_H

#include "common/cli.h"

typedef struct {
    const char *name;
    ingot_model *model;
    ingot_capacity capacity;
    ingot_session *session;
} subject;

/* `options` has the context, which is the longest window to come. */
subject subject_load(const char *name, ingot_model_options options);
void subject_free(subject *self);

static inline int subject_vocabulary(const subject *self) {
    return ingot_model_describe(self->model)->vocabulary;
}

/* Starts a session with the batch, outputs and sequences of `shape`. */
void subject_start(subject *self, const ingot_capacity *shape, bool with_picks);

void subject_check(const subject *self, bool ok, const ingot_error *error);
void subject_check_vocabulary(const subject *self, const subject *base);

#endif
