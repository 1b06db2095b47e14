#include "subject.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { MAX_SPANS = 8, MAX_STEP = 1024 };

void subject_require(bool ok, const ingot_error *error) {
    if (ok) return;
    printf("not ok %s\n", error->message);
    exit(1);
}

bool subject_runs_once(void) {
    const char *value = getenv("INGOT_TEST_ONCE");
    return value && !strcmp(value, "1");
}

ingot_model_options subject_options(const char *devices) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = devices;
    options.threads = 1;
    options.capacity = (ingot_capacity){256, 4, 256, 256, INGOT_F32, INGOT_F32};
    return options;
}

subject subject_open(const char *path, const ingot_model_options *options) {
    ingot_error error;
    subject self = {.model = ingot_model_load(path, options, &error)};
    subject_require(self.model, &error);
    const ingot_session_options settings = {.capacity = options->capacity};
    self.session = ingot_session_create(self.model, &settings, &error);
    subject_require(self.session, &error);
    self.vocabulary = ingot_model_describe(self.model)->vocabulary;
    return self;
}

void subject_close(subject *self) {
    ingot_session_free(self->session);
    ingot_model_free(self->model);
    *self = (subject){0};
}

int32_t subject_token(const subject *self, int text, int position) {
    uint32_t x = ((uint32_t)text << 16 | (uint32_t)position) * 0x9e3779b1U;
    x = (x ^ x >> 15) * 0x85ebca6bU;
    return (int32_t)((x ^ x >> 13) % (uint32_t)self->vocabulary);
}

void subject_keep_logits(const subject *self, int first, int count, ingot_bytes *kept) {
    for (int row = first; row < first + count; row++) {
        ingot_error error;
        const float *logits = ingot_session_logits(self->session, row, &error);
        subject_require(
            logits && ingot_bytes_append(kept, logits, sizeof(float) * self->vocabulary, &error),
            &error);
    }
}

void subject_step(const subject *self, const subject_span *spans, int span_count) {
    int32_t tokens[MAX_STEP], *next = tokens;
    ingot_span given[MAX_SPANS] = {0};
    int count = 0, row = 0;
    for (const subject_span *span = spans; span < spans + span_count; span++) {
        if (!span->count) continue;
        given[count++] =
            (ingot_span){span->sequence, next, span->count, span->logits ? span->count : 0, NULL};
        const int start = ingot_session_length(self->session, span->sequence);
        for (int i = 0; i < span->count; i++) *next++ = subject_token(self, span->text, start + i);
    }
    ingot_error error;
    subject_require(ingot_session_step(self->session, given, count, &error), &error);
    for (const subject_span *span = spans; span < spans + span_count; span++) {
        if (!span->logits) continue;
        subject_keep_logits(self, row, span->count, span->logits);
        row += span->count;
    }
}

void subject_feed(const subject *self, subject_span span, int batch) {
    for (int left = span.count; left > 0; left -= batch) {
        span.count = MIN_OF(left, batch);
        subject_step(self, &span, 1);
    }
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

row_errors compare_rows(const ingot_bytes *found, const ingot_bytes *expected, int width) {
    const int rows = (int)(expected->size / sizeof(float) / width);
    if (found->size != expected->size || !rows) return (row_errors){INFINITY, INFINITY, 0};
    ingot_error error;
    double *errors = memory_new(rows, sizeof *errors, &error);
    subject_require(errors, &error);
    const float *given = (const float *)found->data, *wanted = (const float *)expected->data;
    row_errors result = {0};
    for (int row = 0; row < rows; row++, given += width, wanted += width) {
        double differences = 0, squares = 1e-30;
        for (int i = 0; i < width; i++) {
            differences += ((double)given[i] - wanted[i]) * ((double)given[i] - wanted[i]);
            squares += (double)wanted[i] * wanted[i];
        }
        errors[row] = isnan(differences) ? INFINITY : sqrt(differences / squares);
        if (errors[row] > result.worst) result = (row_errors){0, errors[row], row};
    }
    qsort(errors, rows, sizeof *errors, by_value);
    result.median = errors[rows / 2];
    free(errors);
    return result;
}

bool is_part_of(const ingot_bytes *found, const ingot_bytes *expected, size_t offset) {
    return found->size && offset + found->size <= expected->size &&
           !memcmp(found->data, expected->data + offset, found->size);
}
