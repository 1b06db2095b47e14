/* The values of the template language, which behave as Python's do.
 *
 * Everything lives in its state's arena. A fault, a passed limit or a failed allocation jumps to
 * the state's `escape`, so no function here returns an error. */
#ifndef INGOT_JINJA_VALUE_H
#define INGOT_JINJA_VALUE_H

#include <setjmp.h>

#include "base/error.h"
#include "base/memory.h"

typedef struct {
    jmp_buf escape;
    ingot_error *error;
    struct jinja_block *blocks;
    char *free_space;
    size_t free_size;
    size_t memory_left, steps_left;
    int depth_left;
    uint32_t line; /* for messages; 0 outside the template */
    struct jinja_scope *spare_scopes;
} jinja_state;

/* A code point. JINJA_LITERAL marks one that came from a message, and travels with it through
 * every operation. A byte that is not UTF-8 stands as JINJA_RAW_BYTE + its value. */
typedef uint32_t jinja_char;
enum { JINJA_LITERAL = 1 << 24, JINJA_RAW_BYTE = 0xDC00 };
static inline int32_t jinja_code(jinja_char c) { return (int32_t)(c & (JINJA_LITERAL - 1)); }

/* A growing array in the arena. Growth leaves the old items in place for those who hold them. */
typedef struct {
    void *items;
    size_t count, capacity;
} jinja_buffer;

typedef enum {
    JINJA_ABSENT, /* an argument that was not given */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION
} jinja_kind;

typedef enum {
    JINJA_PLAIN,
    JINJA_MARKUP, /* a string from `safe`, which escapes what is added to it */
    JINJA_TUPLE,
    JINJA_VIEW,     /* a range, or the keys, values or items of a dict */
    JINJA_GENERATOR /* the result of map, select and the like: true even if empty */
} jinja_flavor;

typedef struct jinja_value {
    uint8_t kind, flavor;
    uint32_t count; /* of `chars` or `items`; a loop's length */
    union {
        int64_t integer; /* also a boolean */
        double real;
        const jinja_char *chars;         /* also the name of what is undefined */
        const struct jinja_value *items; /* also a loop's */
        struct jinja_dict *dict;         /* also a namespace */
        const struct jinja_node *macro;
        const struct jinja_builtin *function;
    };
    union {
        jinja_buffer *owner; /* NULL, or where this string or list may grow in place */
        struct jinja_scope *closure;
        const struct jinja_value *self; /* of a method */
        size_t position;                /* of a loop */
    };
} jinja_value;

typedef struct {
    jinja_value key, value;
} jinja_entry;

/* Keeps the order of insertion. Start from {0}. */
typedef struct jinja_dict {
    jinja_entry *entries;
    size_t count, capacity;
    uint32_t *slots; /* of a large dict: 2 * capacity hash slots, each 0 or an entry's index + 1 */
} jinja_dict;

static inline jinja_value jinja_of_kind(jinja_kind kind) { return (jinja_value){.kind = kind}; }
static inline jinja_value jinja_boolean(bool truth) {
    return (jinja_value){.kind = JINJA_BOOLEAN, .integer = truth};
}
static inline jinja_value jinja_integer(int64_t integer) {
    return (jinja_value){.kind = JINJA_INTEGER, .integer = integer};
}
static inline jinja_value jinja_float(double real) {
    return (jinja_value){.kind = JINJA_FLOAT, .real = real};
}
static inline bool jinja_is_whole(jinja_value value) {
    return value.kind == JINJA_INTEGER || value.kind == JINJA_BOOLEAN;
}
static inline bool jinja_is_number(jinja_value value) {
    return jinja_is_whole(value) || value.kind == JINJA_FLOAT;
}
static inline double jinja_real(jinja_value number) {
    return number.kind == JINJA_FLOAT ? number.real : (double)number.integer;
}
/* Whether an optional argument is there and is not None. */
static inline bool jinja_is_given(jinja_value value) {
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}
static inline jinja_value jinja_flavored(jinja_value value, jinja_flavor flavor) {
    value.flavor = flavor;
    return value;
}

/* state.c */

_Noreturn void jinja_fail(jinja_state *state, const char *format, ...) PRINTF_LIKE(2);
void *jinja_allocate(jinja_state *state, size_t size); /* not cleared */
void *jinja_new(jinja_state *state, size_t size);      /* cleared */
void jinja_release(jinja_state *state);
/* Counts work against the limit. A step is about the work of evaluating one name. */
void jinja_spend(jinja_state *state, size_t steps);
/* The same, for a plain pass over `count` characters. */
void jinja_spend_scan(jinja_state *state, size_t count);
/* Around each recursive call. */
void jinja_enter(jinja_state *state);
void jinja_leave(jinja_state *state);
/* Adds `count` unset items of `size` bytes, and returns the first. */
void *jinja_extend(jinja_state *state, jinja_buffer *buffer, size_t count, size_t size);

/* string.c */

void jinja_put(jinja_state *state, jinja_buffer *text, jinja_char c);
void jinja_put_string(jinja_state *state, jinja_buffer *text, jinja_value string);
void jinja_put_utf8(jinja_state *state, jinja_buffer *text, ingot_text utf8, jinja_char mark);
/* For pieces of at most 500 bytes. */
void jinja_put_format(jinja_state *state, jinja_buffer *text, jinja_char mark, const char *format,
                      ...) PRINTF_LIKE(4);
jinja_value jinja_string(const jinja_buffer *text);
jinja_value jinja_string_of(jinja_state *state, const char *utf8);
/* Writes up to four bytes, and returns how many. */
size_t jinja_encode(jinja_char c, char *bytes);
const char *jinja_utf8(jinja_state *state, jinja_value string);
bool jinja_string_is(jinja_value string, const char *ascii);
/* Whether `part` stands in `string` at `offset`. */
bool jinja_matches_at(jinja_state *state, jinja_value string, size_t offset, jinja_value part);
/* The first offset of `part` at or after `from`, or -1. */
int64_t jinja_find(jinja_state *state, jinja_value string, jinja_value part, size_t from);
bool jinja_is_space(jinja_char c);
jinja_value jinja_escape_html(jinja_state *state, jinja_value value);

/* value.c */

void jinja_push(jinja_state *state, jinja_buffer *list, jinja_value item);
jinja_value jinja_list(const jinja_buffer *list, jinja_flavor flavor);
/* Of a string or list; start <= end <= count. */
jinja_value jinja_part(jinja_value sequence, size_t start, size_t end);
/* What a for loop visits, as a list. */
jinja_value jinja_iterate(jinja_state *state, jinja_value value);
jinja_value jinja_pairs(jinja_state *state, const jinja_dict *dict, jinja_flavor flavor);
jinja_value jinja_new_dict(jinja_state *state);
jinja_value *jinja_dict_find(jinja_state *state, const jinja_dict *dict, jinja_value key);
void jinja_dict_set(jinja_state *state, jinja_dict *dict, jinja_value key, jinja_value value);
bool jinja_truth(jinja_value value);
bool jinja_equal(jinja_state *state, jinja_value left, jinja_value right);
/* Negative, zero or positive. Values that Python cannot order are a fault. */
int jinja_order(jinja_state *state, jinja_value left, jinja_value right);
/* A stable sort of `count` entries by key. */
void jinja_sort(jinja_state *state, jinja_entry *entries, size_t count, bool is_reversed);
/* "expected WANTED, not a list", or "'name' is undefined". */
_Noreturn void jinja_fail_type(jinja_state *state, jinja_value value, const char *wanted);
jinja_value jinja_need_string(jinja_state *state, jinja_value value);
int64_t jinja_need_integer(jinja_state *state, jinja_value value);
int64_t jinja_integer_or(jinja_state *state, jinja_value optional, int64_t fallback);

/* operators.c */

typedef enum {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_CONCATENATE,
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
    JINJA_AND, /* these two are lazy, so the evaluator does them */
    JINJA_OR
} jinja_operator;

jinja_value jinja_operate(jinja_state *state, jinja_operator operation, jinja_value left,
                          jinja_value right);
jinja_value jinja_attribute(jinja_state *state, jinja_value object, jinja_value name);
jinja_value jinja_item(jinja_state *state, jinja_value object, jinja_value key);
jinja_value jinja_slice(jinja_state *state, jinja_value sequence, jinja_value start,
                        jinja_value stop, jinja_value step);

/* print.c: Python's str(), repr() and json.dumps(). */

void jinja_print(jinja_state *state, jinja_buffer *text, jinja_value value);
jinja_value jinja_to_string(jinja_state *state, jinja_value value);
void jinja_print_repr(jinja_state *state, jinja_buffer *text, jinja_value value);

typedef struct {
    jinja_value indent; /* a string, or absent for one line */
    jinja_value item_separator, key_separator;
    bool is_ascii, sorts_keys;
} jinja_json_style;

jinja_value jinja_to_json(jinja_state *state, jinja_value value, const jinja_json_style *style);

/* format.c: Python's `pattern % arguments`. */

jinja_value jinja_percent_format(jinja_state *state, jinja_value pattern, jinja_value arguments);

#endif
