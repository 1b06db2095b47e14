/* JSON output that is valid whatever bytes go in. */
#include <math.h>
#include <unistd.h>
#include <utf8proc.h>

#include "common/cli.h"

bool cli_is_utf8(ingot_text text) {
    json_t *string = json_stringn(text.size ? text.data : "", text.size);
    const bool is_valid = string;
    json_decref(string);
    return is_valid;
}

json_t *cli_json_text(ingot_text text) {
    static const char replacement[] = "\xef\xbf\xbd";
    json_t *string = json_stringn(text.size ? text.data : "", text.size);
    if (string) return string;

    ingot_bytes valid = {0};
    ingot_error error;
    for (size_t at = 0; at < text.size;) {
        int32_t code = 0;
        const ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data + at, (ssize_t)(text.size - at), &code);
        const ingot_text piece =
            size > 0 ? (ingot_text){text.data + at, (size_t)size} : ingot_text_of(replacement);
        CLI_CHECK(ingot_bytes_append(&valid, piece.data, piece.size, &error), &error);
        at += size > 0 ? (size_t)size : 1;
    }
    string = json_stringn(valid.data, valid.size);
    ingot_bytes_free(&valid);
    if (!string) cli_die("out of memory");
    return string;
}

json_t *cli_json_string(const char *string) {
    return string ? cli_json_text(ingot_text_of(string)) : json_null();
}

json_t *cli_json_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

void cli_json_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value)) cli_die("out of memory");
}

void cli_json_add(json_t *array, json_t *value) {
    if (json_array_append_new(array, value)) cli_die("out of memory");
}

json_t *cli_json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* On a terminal, escapes keep C1 controls and bidirectional overrides from acting. */
size_t cli_json_flags(void) {
    return JSON_COMPACT | JSON_ENCODE_ANY | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0);
}

void cli_print_json(json_t *object) {
    cli_erase_bar();
    const int failed = json_dumpf(object, stdout, cli_json_flags());
    if (!failed) putchar('\n');
    cli_flush();
    if (failed) cli_die("cannot build the JSON output: out of memory");
    json_decref(object);
}
