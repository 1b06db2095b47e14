#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(ingot_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_prefix(ingot_error *error, const char *format, ...) {
    const ingot_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    /* Half the room at most, so that a long path cannot push the cause out. */
    vsnprintf(error->message, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    const size_t used = strlen(error->message);
    const size_t room = sizeof error->message - used;
    snprintf(error->message + used, room, ": %.*s", (int)(room - sizeof ": "), cause.message);
}

void warning_send(ingot_warnings warnings, const char *format, ...) {
    if (!warnings.function) return;
    ingot_error warning;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.message, sizeof warning.message, format, arguments);
    va_end(arguments);
    warnings.function(warnings.context, warning.message);
}
