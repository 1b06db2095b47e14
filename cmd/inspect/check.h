/* The parts of --check, and their findings. */
#ifndef INGOT_CMD_INSPECT_CHECK_H
#define INGOT_CMD_INSPECT_CHECK_H

#include "inspect/inspect.h"

typedef enum { VERDICT_OK, VERDICT_SKIPPED, VERDICT_WARNING, VERDICT_FAILED } verdict;

typedef struct {
    const inspection *subject;
    json_t *findings; /* NULL for text */
    const char *part; /* that is being checked */
    size_t part_failures, failures;
    ingot_model *model;         /* compiled only; NULL if it does not compile */
    ingot_tokenizer *tokenizer; /* NULL if it does not load */
} checkup;

void check_begin(checkup *self, const char *part);
void check_note(checkup *self, verdict result, const char *format, ...) PRINTF_LIKE(3);

/* Plain English, with digits and punctuation. */
extern const char CHECK_SAMPLE_TEXT[];

void check_weights(checkup *self);
/* Needs a model that compiled. */
void check_devices(checkup *self, const device_check *request);

#endif
