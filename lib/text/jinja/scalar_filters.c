/* The filters that take one text, number or other single value. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/jinja/builtin.h"

static jinja_value argument_or(const jinja_call *call, size_t index, jinja_value fallback) {
    return call->arguments[index].kind == JINJA_ABSENT ? fallback : call->arguments[index];
}

static jinja_value filter_default(jinja_state *state, const jinja_call *call) {
    (void)state;
    const bool is_missing = call->self.kind == JINJA_UNDEFINED ||
                            (jinja_truth(call->arguments[1]) && !jinja_truth(call->self));
    return is_missing ? argument_or(call, 0, jinja_of_kind(JINJA_STRING)) : call->self;
}

static jinja_value filter_string(jinja_state *state, const jinja_call *call) {
    return jinja_to_string(state, call->self);
}

static jinja_value filter_safe(jinja_state *state, const jinja_call *call) {
    return jinja_flavored(jinja_to_string(state, call->self), JINJA_MARKUP);
}

static jinja_value filter_escape(jinja_state *state, const jinja_call *call) {
    return jinja_escape_html(state, call->self);
}

static jinja_value filter_format(jinja_state *state, const jinja_call *call) {
    jinja_dict named = call->named;
    return jinja_percent_format(
        state, jinja_to_string(state, call->self),
        named.count ? (jinja_value){.kind = JINJA_DICT, .dict = &named} : call->positional);
}

/* A string as it is, or that many spaces. */
static jinja_value indentation(jinja_state *state, jinja_value width) {
    if (width.kind == JINJA_STRING) return width;
    return jinja_operate(state, JINJA_MULTIPLY, jinja_string_of(state, " "), width);
}

static jinja_value filter_indent(jinja_state *state, const jinja_call *call) {
    const jinja_value indent = indentation(state, argument_or(call, 0, jinja_integer(4)));
    const jinja_value ended = jinja_operate(state, JINJA_ADD, jinja_need_string(state, call->self),
                                            jinja_string_of(state, "\n"));
    const jinja_value lines = jinja_split_lines(state, ended, false);
    jinja_buffer text = {0};
    for (size_t i = 0; i < lines.count; i++) {
        if (i) jinja_put(state, &text, '\n');
        if (i ? lines.items[i].count || jinja_truth(call->arguments[2])
              : jinja_truth(call->arguments[1])) {
            jinja_put_string(state, &text, indent);
        }
        jinja_put_string(state, &text, lines.items[i]);
    }
    return jinja_flavored(jinja_string(&text), call->self.flavor);
}

/* transformers' filter, which is json.dumps and not Jinja's own. */
static jinja_value filter_tojson(jinja_state *state, const jinja_call *call) {
    jinja_json_style style = {.is_ascii = jinja_truth(call->arguments[0]),
                              .sorts_keys = jinja_truth(call->arguments[3])};
    const bool is_indented = jinja_is_given(call->arguments[1]);
    if (is_indented) style.indent = indentation(state, call->arguments[1]);
    if (jinja_is_given(call->arguments[2])) {
        const jinja_value separators = jinja_iterate(state, call->arguments[2]);
        if (separators.count != 2) jinja_fail_type(state, separators, "two separators");
        style.item_separator = jinja_need_string(state, separators.items[0]);
        style.key_separator = jinja_need_string(state, separators.items[1]);
    } else {
        style.item_separator = jinja_string_of(state, is_indented ? "," : ", ");
        style.key_separator = jinja_string_of(state, ": ");
    }
    return jinja_to_json(state, call->self, &style);
}

/* The number that a string spells, as Python reads it; absent if there is none. */
static jinja_value parse_number(jinja_state *state, jinja_value string, int base) {
    string = jinja_strip(state, &(jinja_call){.self = string, .variant = JINJA_LEFT | JINJA_RIGHT});
    jinja_buffer kept = {0};
    for (size_t i = 0; i < string.count; i++) {
        const int32_t code = jinja_code(string.chars[i]);
        if (!code) return jinja_of_kind(JINJA_ABSENT);
        if (code != '_' || !i || i + 1 == string.count) jinja_put(state, &kept, code);
    }
    const char *digits = jinja_utf8(state, jinja_string(&kept));
    char *end = NULL;
    errno = 0;
    const int64_t integer = strtoll(digits, &end, base);
    if (*digits && !*end && !errno) return jinja_integer(integer);
    const double real = strtod(digits, &end);
    const bool is_float = *digits && !*end && !strpbrk(digits, "xX(");
    return is_float ? jinja_float(real) : jinja_of_kind(JINJA_ABSENT);
}

static jinja_value to_number(jinja_state *state, jinja_value value, int64_t base) {
    if (value.kind == JINJA_UNDEFINED) jinja_fail_type(state, value, "a number");
    if (base < 2 || base > 36) jinja_fail(state, "a number's base must be from 2 to 36");
    return value.kind == JINJA_STRING ? parse_number(state, value, (int)base) : value;
}

static jinja_value filter_int(jinja_state *state, const jinja_call *call) {
    const jinja_value number =
        to_number(state, call->self, jinja_integer_or(state, call->arguments[1], 10));
    if (jinja_is_whole(number)) return jinja_integer(number.integer);
    if (number.kind != JINJA_FLOAT || !isfinite(number.real)) {
        return argument_or(call, 0, jinja_integer(0));
    }
    if (fabs(number.real) >= 0x1p63) jinja_fail(state, "an integer does not fit in 64 bits");
    return jinja_integer((int64_t)number.real);
}

static jinja_value filter_float(jinja_state *state, const jinja_call *call) {
    const jinja_value number = to_number(state, call->self, 10);
    return jinja_is_number(number) ? jinja_float(jinja_real(number))
                                   : argument_or(call, 0, jinja_float(0));
}

static jinja_value filter_abs(jinja_state *state, const jinja_call *call) {
    if (call->self.kind == JINJA_FLOAT) return jinja_float(fabs(call->self.real));
    const bool is_negative = jinja_need_integer(state, call->self) < 0;
    return jinja_operate(state, is_negative ? JINJA_SUBTRACT : JINJA_ADD, jinja_integer(0),
                         call->self);
}

static jinja_value filter_round(jinja_state *state, const jinja_call *call) {
    if (!jinja_is_number(call->self)) jinja_fail_type(state, call->self, "a number");
    const int64_t places = jinja_integer_or(state, call->arguments[0], 0);
    if (places < 0 || places > 30) jinja_fail(state, "round takes from 0 to 30 places");
    const double real = jinja_real(call->self), scale = pow(10, (double)places);
    if (jinja_string_is(call->arguments[1], "ceil")) return jinja_float(ceil(real * scale) / scale);
    if (jinja_string_is(call->arguments[1], "floor"))
        return jinja_float(floor(real * scale) / scale);
    if (jinja_is_whole(call->self)) return jinja_integer(call->self.integer);
    /* Like Python, printf rounds the exact binary value. */
    jinja_buffer text = {0};
    jinja_put_format(state, &text, 0, "%.*f", (int)places, real);
    return jinja_float(strtod(jinja_utf8(state, jinja_string(&text)), NULL));
}

const jinja_builtin jinja_scalar_filters[] = {
    {"default", filter_default, "default_value boolean", 0},
    {"d", filter_default, "default_value boolean", 0},
    {"string", filter_string, "", 0},
    {"safe", filter_safe, "", 0},
    {"escape", filter_escape, "", 0},
    {"e", filter_escape, "", 0},
    {"format", filter_format, NULL, 0},
    {"indent", filter_indent, "width first blank", 0},
    {"tojson", filter_tojson, "ensure_ascii indent separators sort_keys", 0},
    {"trim", jinja_strip, "chars", JINJA_LEFT | JINJA_RIGHT},
    {"replace", jinja_replace, "old new count", 0},
    {"lower", jinja_change_case, "", JINJA_LOWER},
    {"upper", jinja_change_case, "", JINJA_UPPER},
    {"capitalize", jinja_change_case, "", JINJA_CAPITALIZE},
    {"title", jinja_change_case, "", JINJA_TITLE_FILTER},
    {"int", filter_int, "default base", 0},
    {"float", filter_float, "default", 0},
    {"abs", filter_abs, "", 0},
    {"round", filter_round, "precision method", 0},
    {0},
};
