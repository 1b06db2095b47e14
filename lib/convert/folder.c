/* Reading the files of a model's folder. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "convert/converter.h"

#define JSON_LIMIT ((size_t)256 << 20)

static bool path_of(const converter *c, const char *name, char path[static PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/%s", c->folder, name) < PATH_MAX;
}

/* A dangling link counts as a file, so that reading it fails aloud. */
bool convert_has_file(const converter *c, const char *name) {
    char path[PATH_MAX];
    struct stat status;
    return path_of(c, name, path) && lstat(path, &status) == 0;
}

bool convert_map_file(converter *c, const char *name, file_mapping *mapping) {
    char path[PATH_MAX];
    *mapping = (file_mapping){0};
    if (c->failed) return false;
    if (!path_of(c, name, path)) return convert_fail(c, "%s: the path is too long", name);
    if (file_is_same(path, c->output)) {
        return convert_fail(c, "%s: the output would replace this input", name);
    }
    c->failed = !file_map(path, mapping, c->error);
    const ingot_text text = file_text(*mapping);
    if (text_starts_with(text, "version https://git-lfs")) {
        convert_fail(c, "%s: is a Git LFS pointer, not the file; run `git lfs pull`", name);
    } else if (text_starts_with(text, "<!DOCTYPE") || text_starts_with(text, "<!doctype")) {
        convert_fail(c, "%s: is an HTML page; download the file itself", name);
    }
    if (c->failed) file_unmap(mapping);
    return !c->failed;
}

json_t *convert_parse_json(converter *c, const char *name, const uint8_t *text, size_t size) {
    if (!size || size > JSON_LIMIT) {
        convert_fail(c, "%s: %s", name, size ? "holds more than 256 MiB of JSON" : "is empty");
        return NULL;
    }
    const ingot_text body = text_without_mark((ingot_text){(const char *)text, size});
    json_error_t cause;
    /* As reals, because tokenizer_config.json often holds an integer of 31 digits. */
    json_t *json = json_loadb(body.data, body.size, JSON_DECODE_INT_AS_REAL, &cause);
    if (json_is_object(json)) return json;
    if (json) {
        convert_fail(c, "%s: is not a JSON object", name);
    } else {
        convert_fail(c, "%s: bad JSON on line %d: %s", name, cause.line, cause.text);
    }
    json_decref(json);
    return NULL;
}

json_t *convert_read_json(converter *c, const char *name) {
    file_mapping file;
    if (!convert_has_file(c, name) || !convert_map_file(c, name, &file)) return NULL;
    json_t *json = convert_parse_json(c, name, file.data, file.size);
    file_unmap(&file);
    return json;
}

int64_t convert_json_count(const json_t *value, int64_t limit) {
    const double number = json_is_number(value) ? json_number_value(value) : -1;
    return number >= 0 && number <= (double)limit && number == floor(number) ? (int64_t)number : -1;
}

const char *convert_json_string(const json_t *object, const char *key) {
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}
