/* Arithmetic, comparison, attributes, subscripts and slices. */
#include <math.h>
#include <string.h>

#include "text/jinja/builtin.h"

static size_t item_size(jinja_value sequence) {
    return sequence.kind == JINJA_STRING ? sizeof(jinja_char) : sizeof(jinja_value);
}

static void append(jinja_state *state, jinja_buffer *buffer, jinja_value sequence) {
    const size_t size = item_size(sequence);
    jinja_spend_scan(state, sequence.count);
    void *room = jinja_extend(state, buffer, sequence.count, size);
    if (sequence.count) memcpy(room, sequence.chars, sequence.count * size);
}

static jinja_value with_items(jinja_value sequence, const jinja_buffer *buffer) {
    sequence.chars = buffer->items;
    sequence.count = buffer->count;
    sequence.owner = NULL;
    return sequence;
}

/* Templates gather output by `ns.text = ns.text + more`. To keep that linear, a sum grows in the
 * buffer of its left side whenever nothing else has been added there. */
static jinja_value concatenate(jinja_state *state, jinja_value left, jinja_value right) {
    jinja_buffer *buffer = left.owner;
    if (!buffer || buffer->count != left.count) {
        buffer = jinja_new(state, sizeof *buffer);
        jinja_extend(state, buffer, (size_t)left.count + right.count + 16, item_size(left));
        buffer->count = 0;
        append(state, buffer, left);
    }
    append(state, buffer, right);
    left = with_items(left, buffer);
    left.owner = buffer;
    return left;
}

static bool is_sequence(jinja_value value) {
    return value.kind == JINJA_STRING || (value.kind == JINJA_LIST && value.flavor < JINJA_VIEW);
}

static jinja_value add_sequences(jinja_state *state, jinja_value left, jinja_value right) {
    if (left.kind == JINJA_STRING) {
        jinja_need_string(state, right);
        if (left.flavor == JINJA_MARKUP || right.flavor == JINJA_MARKUP) {
            left = jinja_escape_html(state, left);
            right = jinja_escape_html(state, right);
        }
    } else if (right.kind != JINJA_LIST || right.flavor != left.flavor) {
        jinja_fail_type(state, right, "a list of the same type");
    }
    return concatenate(state, left, right);
}

static jinja_value repeat(jinja_state *state, jinja_value sequence, jinja_value times) {
    jinja_buffer buffer = {0};
    for (int64_t i = jinja_need_integer(state, times); i > 0 && sequence.count; i--) {
        append(state, &buffer, sequence);
    }
    return with_items(sequence, &buffer);
}

static int64_t integer_arithmetic(jinja_state *state, jinja_operator operation, int64_t a,
                                  int64_t b) {
    int64_t result = 1;
    bool overflows = false;
    switch (operation) {
    case JINJA_ADD: overflows = __builtin_add_overflow(a, b, &result); break;
    case JINJA_SUBTRACT: overflows = __builtin_sub_overflow(a, b, &result); break;
    case JINJA_MULTIPLY: overflows = __builtin_mul_overflow(a, b, &result); break;
    case JINJA_POWER:
        for (; b && !overflows; b /= 2) {
            if (b % 2) overflows = __builtin_mul_overflow(result, a, &result);
            if (b > 1) overflows |= __builtin_mul_overflow(a, a, &a);
        }
        break;
    default: /* Python rounds a quotient down, where C rounds it towards zero. */
        overflows = a == INT64_MIN && b == -1;
        if (overflows) break;
        const bool is_rounded_up = a % b && (a < 0) != (b < 0);
        result = operation == JINJA_MODULO ? a % b + is_rounded_up * b : a / b - is_rounded_up;
    }
    if (overflows) jinja_fail(state, "an integer does not fit in 64 bits");
    return result;
}

static double float_arithmetic(jinja_operator operation, double a, double b) {
    switch (operation) {
    case JINJA_ADD: return a + b;
    case JINJA_SUBTRACT: return a - b;
    case JINJA_MULTIPLY: return a * b;
    case JINJA_DIVIDE: return a / b;
    case JINJA_POWER: return pow(a, b);
    default: break;
    }
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    return operation == JINJA_MODULO ? copysign(rest, b) : round((a - rest) / b);
}

static jinja_value arithmetic(jinja_state *state, jinja_operator operation, jinja_value left,
                              jinja_value right) {
    if (operation == JINJA_ADD && is_sequence(left)) return add_sequences(state, left, right);
    if (operation == JINJA_MULTIPLY && is_sequence(left)) return repeat(state, left, right);
    if (operation == JINJA_MULTIPLY && is_sequence(right)) return repeat(state, right, left);
    if (operation == JINJA_MODULO && left.kind == JINJA_STRING) {
        return jinja_percent_format(state, left, right);
    }
    if (!jinja_is_number(left)) jinja_fail_type(state, left, "an operand that fits the operator");
    if (!jinja_is_number(right)) jinja_fail_type(state, right, "a number");
    if (operation >= JINJA_DIVIDE && operation <= JINJA_MODULO && jinja_real(right) == 0) {
        jinja_fail(state, "division by zero");
    }
    if (jinja_is_whole(left) && jinja_is_whole(right) && operation != JINJA_DIVIDE &&
        (operation != JINJA_POWER || right.integer >= 0)) {
        return jinja_integer(integer_arithmetic(state, operation, left.integer, right.integer));
    }
    return jinja_float(float_arithmetic(operation, jinja_real(left), jinja_real(right)));
}

static bool contains(jinja_state *state, jinja_value container, jinja_value item) {
    if (container.kind == JINJA_DICT) return jinja_dict_find(state, container.dict, item) != NULL;
    if (container.kind == JINJA_STRING) {
        return jinja_find(state, container, jinja_need_string(state, item), 0) >= 0;
    }
    const jinja_value list = jinja_iterate(state, container);
    for (size_t i = 0; i < list.count; i++) {
        if (jinja_equal(state, list.items[i], item)) return true;
    }
    return false;
}

jinja_value jinja_operate(jinja_state *state, jinja_operator operation, jinja_value left,
                          jinja_value right) {
    switch (operation) {
    case JINJA_CONCATENATE:
        left = jinja_flavored(jinja_to_string(state, left), JINJA_PLAIN);
        return concatenate(state, left, jinja_to_string(state, right));
    case JINJA_EQUAL: return jinja_boolean(jinja_equal(state, left, right));
    case JINJA_UNEQUAL: return jinja_boolean(!jinja_equal(state, left, right));
    case JINJA_LESS: return jinja_boolean(jinja_order(state, left, right) < 0);
    case JINJA_AT_MOST: return jinja_boolean(jinja_order(state, left, right) <= 0);
    case JINJA_GREATER: return jinja_boolean(jinja_order(state, left, right) > 0);
    case JINJA_AT_LEAST: return jinja_boolean(jinja_order(state, left, right) >= 0);
    case JINJA_IN: return jinja_boolean(contains(state, right, left));
    case JINJA_NOT_IN: return jinja_boolean(!contains(state, right, left));
    default: return arithmetic(state, operation, left, right);
    }
}

static jinja_value loop_attribute(jinja_value loop, jinja_value name) {
    const size_t at = loop.position, rest = loop.count - at;
    if (jinja_string_is(name, "index0")) return jinja_integer(at);
    if (jinja_string_is(name, "first")) return jinja_boolean(at == 0);
    if (jinja_string_is(name, "last")) return jinja_boolean(rest == 1);
    if (jinja_string_is(name, "index")) return jinja_integer(at + 1);
    if (jinja_string_is(name, "length")) return jinja_integer(loop.count);
    if (jinja_string_is(name, "revindex")) return jinja_integer(rest);
    if (jinja_string_is(name, "revindex0")) return jinja_integer(rest - 1);
    if (jinja_string_is(name, "depth")) return jinja_integer(1);
    if (jinja_string_is(name, "depth0")) return jinja_integer(0);
    if (jinja_string_is(name, "previtem") && at > 0) return loop.items[at - 1];
    if (jinja_string_is(name, "nextitem") && rest > 1) return loop.items[at + 1];
    return jinja_of_kind(JINJA_ABSENT);
}

/* Absent where `object` has no such key or index. */
static jinja_value stored_item(jinja_state *state, jinja_value object, jinja_value key) {
    if (object.kind == JINJA_UNDEFINED) jinja_fail_type(state, object, "an object");
    if (object.kind == JINJA_LOOP) return loop_attribute(object, key);
    if (object.kind == JINJA_DICT || object.kind == JINJA_NAMESPACE) {
        const jinja_value *found = jinja_dict_find(state, object.dict, key);
        if (found) return *found;
    } else if ((object.kind == JINJA_STRING || object.kind == JINJA_LIST) && jinja_is_whole(key) &&
               object.flavor != JINJA_GENERATOR) {
        const int64_t at = key.integer < 0 ? key.integer + object.count : key.integer;
        if (at >= 0 && at < object.count) {
            return object.kind == JINJA_LIST ? object.items[at] : jinja_part(object, at, at + 1);
        }
    }
    return jinja_of_kind(JINJA_ABSENT);
}

static jinja_value method_or_undefined(jinja_state *state, jinja_value object, jinja_value name) {
    if (name.kind != JINJA_STRING) return jinja_of_kind(JINJA_UNDEFINED);
    const jinja_builtin *method = jinja_find_method(object, name);
    if (!method) {
        return (jinja_value){.kind = JINJA_UNDEFINED, .count = name.count, .chars = name.chars};
    }
    jinja_value *self = jinja_allocate(state, sizeof *self);
    *self = object;
    return (jinja_value){.kind = JINJA_FUNCTION, .function = method, .self = self};
}

jinja_value jinja_item(jinja_state *state, jinja_value object, jinja_value key) {
    const jinja_value item = stored_item(state, object, key);
    return item.kind == JINJA_ABSENT ? method_or_undefined(state, object, key) : item;
}

/* As in Jinja, `schema.items` is the method even where the dict has a key of that name. */
jinja_value jinja_attribute(jinja_state *state, jinja_value object, jinja_value name) {
    if (jinja_find_method(object, name)) return method_or_undefined(state, object, name);
    return jinja_item(state, object, name);
}

static int64_t slice_bound(jinja_state *state, jinja_value bound, int64_t count, int64_t step,
                           bool is_start) {
    const int64_t low = step < 0 ? -1 : 0, high = count + low;
    if (!jinja_is_given(bound)) return is_start == (step > 0) ? low : high;
    int64_t at = jinja_need_integer(state, bound);
    if (at < 0) at += count;
    return MAX_OF(low, MIN_OF(at, high));
}

jinja_value jinja_slice(jinja_state *state, jinja_value sequence, jinja_value start,
                        jinja_value stop, jinja_value step) {
    if (sequence.kind != JINJA_STRING && sequence.kind != JINJA_LIST) {
        jinja_fail_type(state, sequence, "a string or a list");
    }
    int64_t stride = jinja_integer_or(state, step, 1);
    if (!stride) jinja_fail(state, "a slice's step is zero");
    stride = MAX_OF(INT32_MIN, MIN_OF(stride, INT32_MAX));
    const int64_t from = slice_bound(state, start, sequence.count, stride, true);
    const int64_t to = slice_bound(state, stop, sequence.count, stride, false);
    if (stride == 1) return jinja_part(sequence, from, MAX_OF(from, to));
    jinja_buffer buffer = {0};
    for (int64_t at = from; stride > 0 ? at < to : at > to; at += stride) {
        append(state, &buffer, jinja_part(sequence, at, at + 1));
    }
    return with_items(sequence, &buffer);
}
