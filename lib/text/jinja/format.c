/* Python's two ways to format: `pattern % arguments` and pattern.format(). */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "text/jinja/builtin.h"

typedef struct {
    jinja_state *state;
    jinja_value pattern;
    size_t at;
    jinja_buffer text;
} formatter;

typedef struct {
    int32_t alignment; /* '<', '>', or 0 for the type's own */
    bool pads_with_zeros;
    int64_t width, precision; /* -1 where not given */
    int32_t type;             /* 0 where not given */
} field_style;

/* Takes the next character if it is one of `choices`, and returns it or 0. */
static int32_t take(formatter *format, const char *choices) {
    if (format->at == format->pattern.count) return 0;
    const int32_t code = jinja_code(format->pattern.chars[format->at]);
    if (!code || code >= 0x80 || !strchr(choices, code)) return 0;
    format->at++;
    return code;
}

static int64_t take_number(formatter *format) {
    int64_t number = -1;
    for (int32_t digit; number < INT32_MAX / 10 && (digit = take(format, "0123456789"));) {
        number = MAX_OF(number, 0) * 10 + digit - '0';
    }
    return number;
}

static jinja_value take_until(formatter *format, const char *ends) {
    const size_t start = format->at;
    while (!take(format, ends)) {
        if (format->at++ == format->pattern.count) {
            jinja_fail(format->state, "a format field is not closed");
        }
    }
    return jinja_part(format->pattern, start, --format->at);
}

static field_style take_style(formatter *format, int32_t alignment) {
    field_style style = {.alignment = alignment, .pads_with_zeros = take(format, "0")};
    style.width = take_number(format);
    style.precision = take(format, ".") ? take_number(format) : -1;
    style.type = take(format, "srdxXfeg");
    return style;
}

static jinja_value field_text(jinja_state *state, jinja_value value, field_style style) {
    jinja_buffer text = {0};
    if (style.type && style.type != 's' && style.type != 'r' && !jinja_is_number(value)) {
        jinja_fail_type(state, value, "a number");
    }
    const int precision = style.precision < 0 ? 6 : (int)MIN_OF(style.precision, 1000);
    switch (style.type) {
    case 'd':
        if (jinja_is_whole(value)) return jinja_to_string(state, jinja_integer(value.integer));
        jinja_put_format(state, &text, 0, "%.0f", trunc(value.real) + 0.0);
        break;
    case 'x':
    case 'X':
        if (jinja_need_integer(state, value) < 0) jinja_put(state, &text, '-');
        jinja_put_format(state, &text, 0, style.type == 'x' ? "%" PRIx64 : "%" PRIX64,
                         value.integer < 0 ? -(uint64_t)value.integer : (uint64_t)value.integer);
        break;
    case 'f': jinja_put_format(state, &text, 0, "%.*f", precision, jinja_real(value)); break;
    case 'e': jinja_put_format(state, &text, 0, "%.*e", precision, jinja_real(value)); break;
    case 'g': jinja_put_format(state, &text, 0, "%.*g", precision, jinja_real(value)); break;
    default:
        if (!style.type && style.precision >= 0) jinja_need_string(state, value);
        (style.type == 'r' ? jinja_print_repr : jinja_print)(state, &text, value);
        if (style.precision >= 0) text.count = MIN_OF(text.count, (size_t)style.precision);
    }
    return jinja_string(&text);
}

static void put_field(formatter *format, jinja_value value, field_style style) {
    jinja_state *state = format->state;
    jinja_value text = field_text(state, value, style);
    int64_t padding = style.width - text.count;
    if (style.alignment == '<' || (!style.alignment && !jinja_is_number(value))) {
        jinja_put_string(state, &format->text, text);
        text.count = 0;
    } else if (style.pads_with_zeros && text.count && jinja_code(text.chars[0]) == '-') {
        jinja_put(state, &format->text, text.chars[0]);
        text = jinja_part(text, 1, text.count);
    }
    while (padding-- > 0) jinja_put(state, &format->text, style.pads_with_zeros ? '0' : ' ');
    jinja_put_string(state, &format->text, text);
}

static jinja_value field_value(jinja_state *state, jinja_value container, jinja_value key) {
    const jinja_value *value = NULL;
    if (container.kind == JINJA_DICT) {
        value = jinja_dict_find(state, container.dict, key);
    } else if (jinja_is_whole(key) && key.integer < container.count) {
        value = &container.items[key.integer];
    }
    if (!value) jinja_fail(state, "a format field has no argument");
    return *value;
}

jinja_value jinja_percent_format(jinja_state *state, jinja_value pattern, jinja_value arguments) {
    formatter format = {.state = state, .pattern = pattern};
    const jinja_value one = {.kind = JINJA_LIST, .count = 1, .items = &arguments};
    const jinja_value list = arguments.flavor == JINJA_TUPLE ? arguments : one;
    int64_t used = 0;
    while (format.at < pattern.count) {
        const jinja_char c = pattern.chars[format.at++];
        if (jinja_code(c) != '%' || take(&format, "%")) {
            jinja_put(state, &format.text, c);
            continue;
        }
        jinja_value value;
        if (arguments.kind == JINJA_DICT && take(&format, "(")) {
            value = field_value(state, arguments, take_until(&format, ")"));
            format.at++;
        } else {
            value = field_value(state, list, jinja_integer(used++));
        }
        const field_style style = take_style(&format, take(&format, "-") ? '<' : '>');
        if (!style.type) jinja_fail(state, "this %% format is not supported");
        put_field(&format, value, style);
    }
    if (used < list.count && arguments.kind != JINJA_DICT) {
        jinja_fail(state, "a format has more arguments than fields");
    }
    return jinja_string(&format.text);
}

jinja_value jinja_brace_format(jinja_state *state, const jinja_call *call) {
    formatter format = {.state = state, .pattern = call->self};
    jinja_dict named = call->named;
    int64_t used = 0;
    while (format.at < call->self.count) {
        const jinja_char c = call->self.chars[format.at++];
        if (jinja_code(c) == '}') take(&format, "}");
        if (jinja_code(c) != '{' || take(&format, "{")) {
            jinja_put(state, &format.text, c);
            continue;
        }
        const int64_t index = take_number(&format);
        const jinja_value name = take_until(&format, ":}");
        const jinja_value value =
            name.count
                ? field_value(state, (jinja_value){.kind = JINJA_DICT, .dict = &named}, name)
                : field_value(state, call->positional, jinja_integer(index < 0 ? used++ : index));
        take(&format, ":");
        const field_style style = take_style(&format, take(&format, "<>"));
        if (!take(&format, "}") || (name.count && index >= 0)) {
            jinja_fail(state, "this {} format is not supported");
        }
        put_field(&format, value, style);
    }
    return jinja_string(&format.text);
}
