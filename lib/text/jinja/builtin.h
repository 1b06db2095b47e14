/* The filters, tests, methods and functions that templates call. */
#ifndef INGOT_JINJA_BUILTIN_H
#define INGOT_JINJA_BUILTIN_H

#include "text/jinja/value.h"

enum { JINJA_MAX_PARAMETERS = 4 };

typedef struct {
    jinja_value self;       /* what is filtered or tested, or a method's object */
    jinja_value positional; /* a list that lasts only as long as the call */
    jinja_dict named;
    /* jinja_invoke fills in the rest from the builtin. */
    jinja_value arguments[JINJA_MAX_PARAMETERS];
    int variant;
} jinja_call;

/* Each table ends with a NULL name. */
typedef struct jinja_builtin {
    const char *name;
    jinja_value (*function)(jinja_state *state, const jinja_call *call);
    const char *parameters; /* names between spaces; NULL leaves the arguments as they came */
    int variant;            /* tells apart the builtins that share a function */
} jinja_builtin;

extern const jinja_builtin jinja_string_methods[], jinja_scalar_filters[], jinja_list_filters[],
    jinja_tests[];

/* Each gives NULL for an unknown name. */
const jinja_builtin *jinja_find_filter(jinja_value name);
const jinja_builtin *jinja_find_test(jinja_value name);
const jinja_builtin *jinja_find_function(jinja_value name);
const jinja_builtin *jinja_find_method(jinja_value object, jinja_value name);

/* A NULL `builtin` is a fault that quotes `name`. */
jinja_value jinja_invoke(jinja_state *state, const jinja_builtin *builtin, jinja_value name,
                         jinja_call *call);

/* String methods that are also filters. They take any `self` as its text. */
enum { JINJA_LEFT = 1, JINJA_RIGHT = 2 };
enum { JINJA_LOWER, JINJA_UPPER, JINJA_CAPITALIZE, JINJA_TITLE, JINJA_TITLE_FILTER };
jinja_value jinja_strip(jinja_state *state, const jinja_call *call);
jinja_value jinja_replace(jinja_state *state, const jinja_call *call);
jinja_value jinja_change_case(jinja_state *state, const jinja_call *call);
jinja_value jinja_has_class(jinja_state *state, const jinja_call *call);
enum { JINJA_DIGITS, JINJA_LETTERS, JINJA_ALPHANUMERIC, JINJA_SPACES, JINJA_LOWERS, JINJA_UPPERS };

jinja_value jinja_brace_format(jinja_state *state, const jinja_call *call);
jinja_value jinja_join(jinja_state *state, jinja_value separator, jinja_value items);
jinja_value jinja_split_lines(jinja_state *state, jinja_value string, bool keeps_ends);

#endif
