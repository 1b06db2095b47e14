/* Typed settings from config.json. */
#include <float.h>
#include <string.h>

#include "convert/converter.h"

#define FIRST_NAME(names) (int)strcspn(names, "|"), names

json_t *convert_setting(const json_t *object, const char *names) {
    for (;;) {
        const size_t size = strcspn(names, "|");
        json_t *value = json_object_getn(object, names, size);
        if (value && !json_is_null(value)) return value;
        if (!names[size]) return NULL;
        names += size + 1;
    }
}

double convert_number_in(converter *c, const json_t *object, const char *names, double fallback) {
    const json_t *value = convert_setting(object, names);
    if (!value && !isnan(fallback)) return fallback;
    if (json_is_boolean(value)) return json_is_true(value);
    if (json_is_number(value) && fabs(json_number_value(value)) <= FLT_MAX) {
        return json_number_value(value);
    }
    convert_fail(c, "config.json: %.*s is %s", FIRST_NAME(names),
                 value ? "not a number" : "missing");
    return 1;
}

double convert_number(converter *c, const char *names, double fallback) {
    return convert_number_in(c, c->config, names, fallback);
}

int convert_count(converter *c, const char *names, double fallback) {
    const double number = convert_number(c, names, fallback);
    if (number >= 0 && number <= 1 << 30 && number == floor(number)) return (int)number;
    convert_fail(c, "config.json: %.*s cannot be %g", FIRST_NAME(names), number);
    return 1;
}

int convert_size(converter *c, const char *names) {
    const int size = convert_count(c, names, REQUIRED);
    if (!size) convert_fail(c, "config.json: %.*s cannot be 0", FIRST_NAME(names));
    return MAX_OF(size, 1);
}

void convert_expect(converter *c, const char *names, double value) {
    const double found = convert_number(c, names, value);
    if (found == value) return;
    convert_fail(c, "config.json: %.*s is %g, and only %g is supported", FIRST_NAME(names), found,
                 value);
}

void convert_expect_word(converter *c, const char *names, const char *choices) {
    const json_t *value = convert_setting(c->config, names);
    const char *word = json_is_string(value) ? json_string_value(value) : "not a string";
    if (!value || convert_is_one_of(word, choices)) return;
    convert_fail(c, "config.json: %.*s is %.100s, and only %s is supported", FIRST_NAME(names),
                 word, choices);
}
