#include "convert/converter.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool convert_fail(converter *c, const char *format, ...) {
    if (c->failed) return false;
    c->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(c->error->message, sizeof c->error->message, format, arguments);
    va_end(arguments);
    return FAIL_WITHIN(c->error, "%s", c->folder);
}

void convert_warn(const converter *c, const char *format, ...) {
    if (c->failed) return;
    ingot_error warning;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.message, sizeof warning.message, format, arguments);
    va_end(arguments);
    warning_send(c->options->warnings, "%s: %s", c->folder, warning.message);
}

void *convert_new(converter *c, size_t count, size_t size) {
    ingot_error error;
    void *memory = memory_new(count, size, &error);
    if (!memory) convert_fail(c, "%s", error.message);
    return memory;
}

bool convert_reserve(converter *c, void *array_address, size_t *capacity, size_t needed,
                     size_t size) {
    ingot_error error;
    return memory_reserve(array_address, capacity, needed, size, &error) ||
           convert_fail(c, "%s", error.message);
}

bool convert_is_one_of(const char *word, const char *choices) {
    for (;;) {
        const size_t size = strcspn(choices, "|");
        if (ingot_text_is((ingot_text){choices, size}, word)) return true;
        if (!choices[size]) return false;
        choices += size + 1;
    }
}
