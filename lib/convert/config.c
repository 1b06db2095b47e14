/* Typed settings from config.json. */
#include <float.h>
#include <string.h>

#include "convert/converter.h"

/* The spelling that `object` uses, or else the first. */
static ingot_text spelling(const json_t *object, const char *names) {
    for (const char *name = names;; name += strcspn(name, "|") + 1) {
        const size_t size = strcspn(name, "|");
        const json_t *value = json_object_getn(object, name, size);
        if (value && !json_is_null(value)) return (ingot_text){name, size};
        if (!name[size]) return (ingot_text){names, strcspn(names, "|")};
    }
}
#define NAME_IN(object, names) TEXT_ARGS(spelling(object, names))

json_t *convert_setting(const json_t *object, const char *names) {
    const ingot_text name = spelling(object, names);
    json_t *value = json_object_getn(object, name.data, name.size);
    return json_is_null(value) ? NULL : value;
}

double convert_number_in(converter *c, const json_t *object, const char *names, double fallback) {
    const json_t *value = convert_setting(object, names);
    if (!value && !isnan(fallback)) return fallback;
    if (json_is_boolean(value)) return json_is_true(value);
    if (json_is_number(value) && fabs(json_number_value(value)) <= FLT_MAX) {
        return json_number_value(value);
    }
    convert_fail(c, "config.json: %.*s is %s", NAME_IN(object, names),
                 value ? "not a number" : "missing");
    return 1;
}

double convert_number(converter *c, const char *names, double fallback) {
    return convert_number_in(c, c->config, names, fallback);
}

int convert_count(converter *c, const char *names, double fallback) {
    const double number = convert_number(c, names, fallback);
    if (number >= 0 && number <= 1 << 30 && number == floor(number)) return (int)number;
    convert_fail(c, "config.json: %.*s cannot be %g", NAME_IN(c->config, names), number);
    return 1;
}

int convert_size(converter *c, const char *names) {
    const int size = convert_count(c, names, REQUIRED);
    if (!size) convert_fail(c, "config.json: %.*s cannot be 0", NAME_IN(c->config, names));
    return MAX_OF(size, 1);
}

void convert_expect(converter *c, const char *names, double value) {
    const double found = convert_number(c, names, value);
    if (found == value) return;
    convert_fail(c, "config.json: %.*s is %g, and only %g is supported", NAME_IN(c->config, names),
                 found, value);
}

void convert_expect_word(converter *c, const char *names, const char *choices) {
    const json_t *value = convert_setting(c->config, names);
    const char *word = json_is_string(value) ? json_string_value(value) : "not a string";
    if (!value || convert_is_one_of(word, choices)) return;
    convert_fail(c, "config.json: %.*s is %.100s, and only %s is supported",
                 NAME_IN(c->config, names), word, choices);
}
