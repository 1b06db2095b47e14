/* Finding an option by name, and parsing a value into it. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "common/internal.h"

void cli_list_add(cli_list *list, const char *item) {
    ingot_error error;
    CLI_CHECK(memory_reserve(&list->items, &list->capacity, list->count + 1, sizeof item, &error),
              &error);
    list->items[list->count++] = item;
}

bool cli_next_name(const char **names, ingot_text *name) {
    *name = (ingot_text){*names, strcspn(*names, ",")};
    *names += name->size;
    *names += strspn(*names, ", ");
    return name->size;
}

static bool is_spelled(ingot_text name, const char *typed) {
    const size_t dashes = typed[0] == '-' ? 0 : strspn(name.data, "-");
    if (strlen(typed) != name.size - dashes) return false;
    for (size_t i = 0; typed[i]; i++) {
        const char wanted = name.data[dashes + i];
        if (typed[i] != wanted && !(typed[i] == '_' && wanted == '-')) return false;
    }
    return true;
}

const cli_option *cli_find_option(const cli_option *table, const char *name) {
    for (const cli_option *option = table; option && option->names; option++) {
        ingot_text candidate;
        for (const char *names = option->names; cli_next_name(&names, &candidate);) {
            if (is_spelled(candidate, name)) return option;
        }
    }
    return NULL;
}

bool cli_is_among(const char *value, const char *choices) {
    for (const char *at = choices; *at; at += strspn(at, "|")) {
        const size_t size = strcspn(at, "|");
        if (size == strlen(value) && !strncasecmp(at, value, size)) return true;
        at += size;
    }
    return false;
}

static bool parse_truth(const char *value, bool *truth, ingot_error *error) {
    *truth = !value || cli_is_among(value, "true|on|yes|1|enabled");
    return *truth || cli_is_among(value, "false|off|no|0|disabled") ||
           FAIL(error, "'%s' is neither true nor false", value);
}

static bool parse_number(const cli_option *option, const char *value, ingot_error *error) {
    const bool is_whole = option->kind == CLI_INT;
    char *end = NULL;
    const double number = is_whole ? (double)strtoll(value, &end, 10) : strtod(value, &end);
    if (end == value || *end || !isfinite((float)number)) {
        return FAIL(error, "'%s' is not a %s", value, is_whole ? "whole number" : "number");
    }
    const double minimum = is_whole ? MAX_OF(option->minimum, INT32_MIN) : option->minimum;
    const double maximum = is_whole ? MIN_OF(option->maximum, INT32_MAX) : option->maximum;
    if (number < minimum || number > maximum) {
        return FAIL(error, "%s is not between %.10g and %.10g", value, minimum, maximum);
    }
    if (is_whole) {
        *(int *)option->target = (int)number;
    } else {
        *(float *)option->target = (float)number;
    }
    return true;
}

static bool parse_size(const char *value, uint64_t *size, ingot_error *error) {
    static const char prefixes[] = "KMGT";
    char *unit = NULL;
    double bytes = strtod(value, &unit);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        const bool is_binary = unit[1] == 'i';
        bytes *= pow(is_binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + is_binary;
    }
    if (!isdigit((unsigned char)value[value[0] == '.']) || (*unit && strcasecmp(unit, "B")) ||
        !(bytes < 0x1p63)) {
        return FAIL(error, "'%s' is not a size such as 4096, 500M, 4.5G or 4GiB", value);
    }
    *size = (uint64_t)llround(bytes);
    return true;
}

bool cli_set_option(const cli_option *option, const char *value, ingot_error *error) {
    bool truth = true;
    if (!option->argument && !parse_truth(value, &truth, error)) return false;
    switch (option->kind) {
    case CLI_FLAG: *(bool *)option->target = truth; return true;
    case CLI_UNSET: *(bool *)option->target = !truth; return true;
    case CLI_INT:
    case CLI_FLOAT: return parse_number(option, value, error);
    case CLI_SIZE: return parse_size(value, option->target, error);
    case CLI_STRING: *(const char **)option->target = value; return true;
    case CLI_LIST: cli_list_add(option->target, value); return true;
    case CLI_ASSUMED:
        return (option->argument ? cli_is_among(value, option->argument) : truth) ||
               FAIL(error, "'%s' is not supported; ingot always works as with %s", value,
                    option->argument ? option->argument : "true");
    case CLI_NEEDLESS: return true;
    }
    return true;
}
