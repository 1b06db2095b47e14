/* Filling in errors and sending warnings. */
#ifndef INGOT_BASE_ERROR_H
#define INGOT_BASE_ERROR_H

#include "ingot/base.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Arguments for "%.*s" that quote an ingot_text, cut so that the rest of a message fits. */
#define TEXT_ARGS(text) (int)((text).size < 200 ? (text).size : 200), (text).data

void error_set(ingot_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "PREFIX: " before the message already there. */
void error_prefix(ingot_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Both are false, for `return FAIL(error, ...)`. Macros, so that analysers see the value. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_WITHIN(...) (error_prefix(__VA_ARGS__), false)

void warning_send(ingot_warnings warnings, const char *format, ...) PRINTF_LIKE(2);

#endif
