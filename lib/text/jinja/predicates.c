/* What Jinja calls tests: the words after `is`. */
#include "text/jinja/builtin.h"

#define KIND(name) (1 << JINJA_##name)
enum { SIZED = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(DICT) };

/* The variant has a bit for each kind that passes. */
static jinja_value has_kind(jinja_state *state, const jinja_call *call) {
    (void)state;
    return jinja_boolean(call->variant >> call->self.kind & 1);
}

static jinja_value is_sequence(jinja_state *state, const jinja_call *call) {
    return call->self.flavor == JINJA_GENERATOR ? jinja_boolean(false) : has_kind(state, call);
}

static jinja_value is_constant(jinja_state *state, const jinja_call *call) {
    (void)state;
    return jinja_boolean(call->self.kind == JINJA_BOOLEAN && call->self.integer == call->variant);
}

static jinja_value compares(jinja_state *state, const jinja_call *call) {
    return jinja_operate(state, call->variant, call->self, call->arguments[0]);
}

static jinja_value is_same(jinja_state *state, const jinja_call *call) {
    const jinja_value self = call->self, other = call->arguments[0];
    if (self.kind != other.kind) return jinja_boolean(false);
    if (self.kind == JINJA_DICT) return jinja_boolean(self.dict == other.dict);
    if (self.kind == JINJA_LIST && self.items != other.items) return jinja_boolean(false);
    return jinja_boolean(jinja_equal(state, self, other));
}

/* The variant is the remainder; the divisor is the argument, or 2. */
static jinja_value has_remainder(jinja_state *state, const jinja_call *call) {
    const jinja_value divisor =
        jinja_is_given(call->arguments[0]) ? call->arguments[0] : jinja_integer(2);
    const jinja_value remainder = jinja_operate(state, JINJA_MODULO, call->self, divisor);
    return jinja_boolean(jinja_equal(state, remainder, jinja_integer(call->variant)));
}

const jinja_builtin jinja_tests[] = {
    {"defined", has_kind, "", ~KIND(UNDEFINED)},
    {"undefined", has_kind, "", KIND(UNDEFINED)},
    {"none", has_kind, "", KIND(NONE)},
    {"boolean", has_kind, "", KIND(BOOLEAN)},
    {"integer", has_kind, "", KIND(INTEGER)},
    {"float", has_kind, "", KIND(FLOAT)},
    {"number", has_kind, "", KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT)},
    {"string", has_kind, "", KIND(STRING)},
    {"mapping", has_kind, "", KIND(DICT)},
    {"iterable", has_kind, "", SIZED | KIND(LOOP)},
    {"callable", has_kind, "", KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"sequence", is_sequence, "", SIZED},
    {"true", is_constant, "", true},
    {"false", is_constant, "", false},
    {"sameas", is_same, "other", 0},
    {"even", has_remainder, "", 0},
    {"odd", has_remainder, "", 1},
    {"divisibleby", has_remainder, "num", 0},
    {"lower", jinja_has_class, "", JINJA_LOWERS},
    {"upper", jinja_has_class, "", JINJA_UPPERS},
    {"in", compares, "seq", JINJA_IN},
    {"eq", compares, "other", JINJA_EQUAL},
    {"equalto", compares, "other", JINJA_EQUAL},
    {"==", compares, "other", JINJA_EQUAL},
    {"ne", compares, "other", JINJA_UNEQUAL},
    {"!=", compares, "other", JINJA_UNEQUAL},
    {"lt", compares, "other", JINJA_LESS},
    {"lessthan", compares, "other", JINJA_LESS},
    {"<", compares, "other", JINJA_LESS},
    {"le", compares, "other", JINJA_AT_MOST},
    {"<=", compares, "other", JINJA_AT_MOST},
    {"gt", compares, "other", JINJA_GREATER},
    {"greaterthan", compares, "other", JINJA_GREATER},
    {">", compares, "other", JINJA_GREATER},
    {"ge", compares, "other", JINJA_AT_LEAST},
    {">=", compares, "other", JINJA_AT_LEAST},
    {0},
};
