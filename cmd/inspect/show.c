#include "inspect/show.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { BRIEF_BYTES = 72, BRIEF_ITEMS = 6, LISTED_ITEMS = 256 };

static phrase PRINTF_LIKE(1) phrase_of(const char *format, ...) {
    phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

phrase show_bytes(uint64_t bytes) {
    static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024) return phrase_of("%" PRIu64 " B", bytes);
    size_t unit = 0;
    double amount = (double)bytes / 1024;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(UNITS); unit++) amount /= 1024;
    return phrase_of("%.2f %s", amount, UNITS[unit]);
}

phrase show_type(uint32_t type) {
    const ingot_type_info *info = ingot_type_describe(type);
    return info ? phrase_of("%s", info->name) : phrase_of("type-%u", type);
}

phrase show_shape(const ingot_gguf_tensor *tensor) {
    phrase shape = phrase_of("%" PRId64, tensor->shape[0]);
    for (int i = 1; i < tensor->rank; i++)
        shape = phrase_of("%sx%" PRId64, shape.text, tensor->shape[i]);
    return shape;
}

phrase show_kind(const ingot_gguf_value *value) {
    const char *name = ingot_gguf_kind_name(value->kind);
    return value->is_array ? phrase_of("%s[%zu]", name, value->count) : phrase_of("%s", name);
}

void show_line(const char *format, ...) {
    char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (size < 0) cli_die("out of memory");
    cli_erase_bar();
    cli_print_escaped(stdout, (ingot_text){line, (size_t)size});
    putchar('\n');
    free(line);
}

/* A float gets the fewest digits that read back as the same value. */
static phrase show_number(const ingot_gguf_value *value, size_t index) {
    int64_t integer = 0;
    if (ingot_gguf_integer(value, index, &integer)) {
        return value->kind == INGOT_GGUF_BOOL ? phrase_of(integer ? "true" : "false")
                                              : phrase_of("%" PRId64, integer);
    }
    if (value->kind == INGOT_GGUF_U64) {
        uint64_t large = 0;
        memcpy(&large, value->data + index * sizeof large, sizeof large);
        return phrase_of("%" PRIu64, large);
    }
    double number = 0;
    ingot_gguf_number(value, index, &number);
    for (int digits = 7;; digits++) {
        const phrase text = phrase_of("%.*g", digits, number);
        const double read =
            value->kind == INGOT_GGUF_F32 ? strtof(text.text, NULL) : strtod(text.text, NULL);
        if (read == number || digits == DBL_DECIMAL_DIG) return text;
    }
}

static void show_brief_string(ingot_text text) {
    ingot_text start = {text.data, MIN_OF(text.size, BRIEF_BYTES)};
    if (start.size < text.size) start.size = ingot_utf8_complete(start);
    putchar('"');
    cli_print_escaped(stdout, start);
    putchar('"');
    if (start.size < text.size) printf("... (%zu bytes)", text.size);
}

void show_brief_value(const ingot_gguf_value *value) {
    const uint8_t *cursor = value->data;
    if (value->is_array) putchar('[');
    for (size_t i = 0; i < MIN_OF(value->count, BRIEF_ITEMS); i++) {
        if (i) fputs(", ", stdout);
        if (value->kind == INGOT_GGUF_STRING) {
            show_brief_string(ingot_gguf_next_string(&cursor));
        } else if (value->kind == INGOT_GGUF_ARRAY) {
            const ingot_gguf_value inner = ingot_gguf_next_array(&cursor);
            fputs(show_kind(&inner).text, stdout);
        } else {
            fputs(show_number(value, i).text, stdout);
        }
    }
    if (value->is_array) fputs(value->count > BRIEF_ITEMS ? ", ...]" : "]", stdout);
}

/* What a JSON number cannot hold, or jansson cannot, stays text: "nan", or a u64 from 2^63. */
static json_t *digits_to_json(const ingot_gguf_value *value, size_t index) {
    int64_t integer = 0;
    if (ingot_gguf_integer(value, index, &integer)) {
        return value->kind == INGOT_GGUF_BOOL ? json_boolean(integer) : json_integer(integer);
    }
    const phrase digits = show_number(value, index);
    const double number = strtod(digits.text, NULL);
    return value->kind != INGOT_GGUF_U64 && isfinite(number) ? json_real(number)
                                                             : json_string(digits.text);
}

static json_t *element_to_json(const ingot_gguf_value *value, size_t index,
                               const uint8_t **cursor) {
    if (value->kind == INGOT_GGUF_STRING) return cli_json_text(ingot_gguf_next_string(cursor));
    if (value->kind != INGOT_GGUF_ARRAY) return digits_to_json(value, index);
    const ingot_gguf_value inner = ingot_gguf_next_array(cursor);
    return value_to_json(&inner);
}

json_t *value_to_json(const ingot_gguf_value *value) {
    const uint8_t *cursor = value->data;
    if (!value->is_array) return element_to_json(value, 0, &cursor);
    json_t *array = json_array();
    for (size_t i = 0; i < value->count; i++)
        cli_json_add(array, element_to_json(value, i, &cursor));
    return array;
}

json_t *value_to_brief_json(const ingot_gguf_value *value) {
    if (value->count <= LISTED_ITEMS && value->kind != INGOT_GGUF_ARRAY)
        return value_to_json(value);
    return json_pack("{s:s, s:I}", "kind", ingot_gguf_kind_name(value->kind), "count",
                     (json_int_t)value->count);
}
