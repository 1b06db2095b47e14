#include "bench/values.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int values_integer(const char *text, const char *flag, int minimum, int maximum) {
    int value = 0;
    ingot_error error;
    const cli_option option = {flag, "N", NULL, CLI_INT, &value, minimum, maximum};
    if (!cli_set_option(&option, text, &error)) {
        cli_usage_error("%s %s: expected a number from %d to %d", flag, text, minimum, maximum);
    }
    return value;
}

static void split(cli_list *list, bool keep_files) {
    cli_list values = {0};
    for (size_t i = 0; i < list->count; i++) {
        for (const char *at = list->items[i];; at++) {
            size_t size = keep_files && !access(at, F_OK) ? strlen(at) : strcspn(at, ",");
            cli_list_add(&values, cli_keep(strndup(at, size)));
            at += size;
            if (!*at) break;
        }
    }
    free(list->items);
    *list = values;
}

void values_split_paths(cli_list *list) { split(list, true); }

/* -1 unless *at starts with a number of modest size. */
static long long take_number(const char **at) {
    if (!isdigit((unsigned char)**at)) return -1;
    char *end;
    long long value = strtoll(*at, &end, 10);
    *at = end;
    return value > INT32_MAX ? -1 : value;
}

static void add_range(cli_list *values, const char *text, const char *flag) {
    const char *at = text;
    long long first = take_number(&at);
    if (first < 0 || *at++ != '-') {
        cli_list_add(values, text);
        return;
    }
    long long last = take_number(&at), step = 1;
    bool multiplies = *at == '*';
    if (multiplies || *at == '+') {
        at++;
        step = take_number(&at);
    }
    if (*at || last < first || (multiplies ? first * step : first + step) <= first) {
        cli_usage_error("%s %s: expected a rising range, such as 1-4, 128-512+128 or 1-16*2", flag,
                        text);
    }
    for (long long value = first; value <= last; value = multiplies ? value * step : value + step) {
        if (values->count >= VALUES_LIMIT)
            cli_usage_error("%s: more than %d values", flag, VALUES_LIMIT);
        char digits[24];
        snprintf(digits, sizeof digits, "%lld", value);
        cli_list_add(values, cli_keep(strdup(digits)));
    }
}

void values_expand(cli_list *list, const char *flag) {
    split(list, false);
    cli_list values = {0};
    for (size_t i = 0; i < list->count; i++) add_range(&values, list->items[i], flag);
    free(list->items);
    *list = values;
}
