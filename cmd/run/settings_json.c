/* Settings from the keys of a batch record. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "run/settings.h"

enum { MAX_LIST_ITEMS = 1 << 16 };

/* The value as the command line would spell it. */
static const char *spell(json_t *value, json_t *kept) {
    if (json_is_string(value)) return json_string_value(value);
    const double number = json_number_value(value);
    /* Data frames write a column of whole numbers with gaps as 40.0. */
    const bool is_whole = json_is_real(value) && fabs(number) < 0x1p53 && number == floor(number);
    char *text = is_whole ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    json_t *string = is_whole ? json_sprintf("%.0f", number) : json_string(text);
    free(text);
    cli_json_add(kept, string);
    return json_string_value(string);
}

static bool set_value(const cli_option *option, json_t *value, json_t *kept, ingot_error *error) {
    const char *text = spell(value, kept);
    if (json_is_string(value) && strlen(text) != json_string_length(value)) {
        return FAIL(error, "the text has a NUL character");
    }
    return cli_set_option(option, text, error);
}

/* A list is one item, an array, or for biases an object such as {"15043": -100}. */
static bool set_list(const cli_option *option, json_t *value, bool is_biases, json_t *kept,
                     ingot_error *error) {
    if (json_array_size(value) + json_object_size(value) > MAX_LIST_ITEMS) {
        return FAIL(error, "more than %d items", MAX_LIST_ITEMS);
    }
    if (json_is_object(value) && is_biases) {
        const char *id;
        json_t *bias;
        json_object_foreach(value, id, bias) {
            json_t *item = json_sprintf("%s=%s", id, spell(bias, kept));
            cli_json_add(kept, item);
            cli_list_add(option->target, json_string_value(item));
        }
        return true;
    }
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        if (!json_is_string(item)) return FAIL(error, "expected a string, or an array of them");
        if (!set_value(option, item, kept, error)) return false;
    }
    return true;
}

static void free_list(cli_list *list, const cli_list *given) {
    if (list->items != given->items) free((void *)list->items);
    *list = (cli_list){0};
}

static const cli_option *option_of(const char *key) {
    const cli_option *option = cli_find_option(request_table, key);
    return option ? option : cli_find_option(sampling_table, key);
}

/* An option has several names, and a record must not give it two values. */
static bool check_synonyms(json_t *fields, const char *key, ingot_error *error) {
    const json_t *value = json_object_get(fields, key);
    const char *other;
    json_t *other_value;
    json_object_foreach(fields, other, other_value) {
        if (!strcmp(other, key)) break;
        const cli_option *option = option_of(other);
        if (!option || option->target != option_of(key)->target || json_is_null(other_value) ||
            json_equal(value, other_value)) {
            continue;
        }
        const bool is_length = option->target == &given_settings.max_tokens;
        return FAIL(error, "'%s' and '%s' are one option, with two values%s", other, key,
                    is_length ? "; 'count' asks for several completions" : "");
    }
    return true;
}

static bool takes_only_text(const cli_option *option) {
    return option->kind == CLI_STRING && option->target != &given_settings.seed &&
           option->target != &given_settings.schema && option->target != &given_settings.variables;
}

bool settings_set_json(run_settings *settings, json_t *fields, const char *key, json_t *kept,
                       ingot_error *error) {
    json_t *value = json_object_get(fields, key);
    const cli_option *option = option_of(key);
    if (!option) {
        const cli_program known = {.tables = {request_table, sampling_table}};
        const ingot_text nearest = cli_nearest_key(&known, key);
        if (!nearest.size) return FAIL(error, "unknown key '%s'; put it under \"metadata\"", key);
        return FAIL(error, "unknown key '%s'; did you mean '%.*s'?", key, TEXT_ARGS(nearest));
    }
    if (json_is_null(value)) return true;
    if (!check_synonyms(fields, key, error)) return false;
    if (takes_only_text(option) && !json_is_string(value)) {
        return FAIL(error, "%s: expected a string", key);
    }

    /* The same option, aimed at this copy of the settings. */
    cli_option aimed = *option;
    aimed.target = (char *)settings + ((char *)option->target - (char *)&given_settings);
    /* A record's constraint replaces the command line's, whichever kind each is. */
    if (aimed.target == &settings->schema && settings->grammar == given_settings.grammar) {
        settings->grammar = NULL;
    }
    if (aimed.target == &settings->grammar && settings->schema == given_settings.schema) {
        settings->schema = NULL;
    }
    if (option->kind == CLI_LIST) free_list(aimed.target, option->target);
    const bool ok = option->kind == CLI_LIST
                        ? set_list(&aimed, value, aimed.target == &settings->biases, kept, error)
                        : set_value(&aimed, value, kept, error);
    return ok || FAIL_WITHIN(error, "%s", key);
}

void settings_free(run_settings *settings) {
    free_list(&settings->stops, &given_settings.stops);
    free_list(&settings->biases, &given_settings.biases);
    free_list(&settings->breakers, &given_settings.breakers);
}
