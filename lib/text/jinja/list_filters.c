/* The filters that take a sequence or a dict. */
#include "text/jinja/builtin.h"

/* The index that a step of a path spells, or else the step itself. */
static jinja_value path_key(jinja_value step) {
    int64_t index = 0;
    for (size_t i = 0; i < step.count; i++) {
        const int32_t digit = jinja_code(step.chars[i]) - '0';
        if (digit < 0 || digit > 9 || index > INT32_MAX) return step;
        index = index * 10 + digit;
    }
    return step.count ? jinja_integer(index) : step;
}

/* Follows an `attribute` argument such as "function.name" or 0. */
static jinja_value follow(jinja_state *state, jinja_value item, jinja_value path) {
    jinja_spend(state, 1);
    if (!jinja_is_given(path)) return item;
    if (path.kind != JINJA_STRING) return jinja_item(state, item, path);
    jinja_spend_scan(state, path.count);
    for (size_t start = 0, end = 0; start <= path.count; start = ++end) {
        while (end < path.count && jinja_code(path.chars[end]) != '.') end++;
        jinja_spend(state, 1);
        item = jinja_item(state, item, path_key(jinja_part(path, start, end)));
    }
    return item;
}

static jinja_value follow_each(jinja_state *state, jinja_value sequence, jinja_value path) {
    const jinja_value list = jinja_iterate(state, sequence);
    if (!jinja_is_given(path)) return list;
    jinja_buffer found = {0};
    for (size_t i = 0; i < list.count; i++)
        jinja_push(state, &found, follow(state, list.items[i], path));
    return jinja_list(&found, JINJA_PLAIN);
}

static jinja_value sort_key(jinja_state *state, jinja_value item, jinja_value is_case_sensitive,
                            jinja_value path) {
    const jinja_value key = follow(state, item, path);
    if (key.kind != JINJA_STRING || jinja_truth(is_case_sensitive)) return key;
    return jinja_change_case(state, &(jinja_call){.self = key, .variant = JINJA_LOWER});
}

static jinja_value filter_length(jinja_state *state, const jinja_call *call) {
    if (call->self.kind == JINJA_STRING) return jinja_integer(call->self.count);
    if (call->self.kind == JINJA_DICT) return jinja_integer(call->self.dict->count);
    return jinja_integer(jinja_iterate(state, call->self).count);
}

static jinja_value filter_list(jinja_state *state, const jinja_call *call) {
    return jinja_flavored(jinja_iterate(state, call->self), JINJA_PLAIN);
}

/* first and last; the variant is the index. */
static jinja_value filter_end(jinja_state *state, const jinja_call *call) {
    const jinja_value sequence =
        call->self.kind == JINJA_STRING ? call->self : filter_list(state, call);
    return jinja_item(state, sequence, jinja_integer(call->variant));
}

static jinja_value filter_reverse(jinja_state *state, const jinja_call *call) {
    const jinja_value whole = jinja_of_kind(JINJA_NONE);
    jinja_value sequence = call->self;
    if (sequence.kind != JINJA_STRING) {
        /* Python cannot reverse a generator lazily, so that gives a list. */
        const bool was_lazy = sequence.flavor == JINJA_GENERATOR;
        sequence = jinja_flavored(jinja_iterate(state, sequence),
                                  was_lazy ? JINJA_PLAIN : JINJA_GENERATOR);
    }
    return jinja_slice(state, sequence, whole, whole, jinja_integer(-1));
}

static jinja_value filter_join(jinja_state *state, const jinja_call *call) {
    const jinja_value separator = call->arguments[0];
    return jinja_join(state,
                      separator.kind == JINJA_ABSENT ? jinja_of_kind(JINJA_STRING) : separator,
                      follow_each(state, call->self, call->arguments[1]));
}

static jinja_value filter_sum(jinja_state *state, const jinja_call *call) {
    const jinja_value list = follow_each(state, call->self, call->arguments[0]);
    jinja_value sum = jinja_is_given(call->arguments[1]) ? call->arguments[1] : jinja_integer(0);
    jinja_spend(state, list.count);
    for (size_t i = 0; i < list.count; i++)
        sum = jinja_operate(state, JINJA_ADD, sum, list.items[i]);
    return sum;
}

static jinja_value filter_items(jinja_state *state, const jinja_call *call) {
    if (call->self.kind == JINJA_UNDEFINED) return jinja_list(&(jinja_buffer){0}, JINJA_GENERATOR);
    if (call->self.kind != JINJA_DICT) jinja_fail_type(state, call->self, "a dict");
    return jinja_pairs(state, call->self.dict, JINJA_GENERATOR);
}

static jinja_value sorted(jinja_state *state, jinja_value list, jinja_value is_reversed,
                          jinja_value is_case_sensitive, jinja_value path) {
    jinja_entry *entries = jinja_allocate(state, list.count * sizeof *entries);
    for (size_t i = 0; i < list.count; i++) {
        /* As in Jinja, each key is in a list, so that equal keys need no order. */
        jinja_buffer key = {0};
        jinja_push(state, &key, sort_key(state, list.items[i], is_case_sensitive, path));
        entries[i] = (jinja_entry){jinja_list(&key, JINJA_PLAIN), list.items[i]};
    }
    jinja_sort(state, entries, list.count, jinja_truth(is_reversed));
    jinja_buffer result = {0};
    for (size_t i = 0; i < list.count; i++) jinja_push(state, &result, entries[i].value);
    return jinja_list(&result, JINJA_PLAIN);
}

static jinja_value filter_sort(jinja_state *state, const jinja_call *call) {
    const jinja_value *arguments = call->arguments;
    if (arguments[2].kind == JINJA_STRING &&
        jinja_find(state, arguments[2], jinja_string_of(state, ","), 0) >= 0) {
        jinja_fail(state, "sorting by several attributes is not supported");
    }
    return sorted(state, jinja_iterate(state, call->self), arguments[0], arguments[1],
                  arguments[2]);
}

static jinja_value filter_dictsort(jinja_state *state, const jinja_call *call) {
    return sorted(state, filter_items(state, call), call->arguments[2], call->arguments[0],
                  jinja_integer(jinja_string_is(call->arguments[1], "value")));
}

/* min and max; the variant is the sign of a better key's order. */
static jinja_value filter_extreme(jinja_state *state, const jinja_call *call) {
    const jinja_value list = jinja_iterate(state, call->self);
    jinja_entry best = {.value = jinja_of_kind(JINJA_UNDEFINED)};
    for (size_t i = 0; i < list.count; i++) {
        const jinja_value key =
            sort_key(state, list.items[i], call->arguments[0], call->arguments[1]);
        if (!i || jinja_order(state, key, best.key) * call->variant > 0) {
            best = (jinja_entry){key, list.items[i]};
        }
    }
    return best.value;
}

static jinja_value filter_unique(jinja_state *state, const jinja_call *call) {
    const jinja_value list = jinja_iterate(state, call->self);
    jinja_dict seen = {0};
    jinja_buffer kept = {0};
    for (size_t i = 0; i < list.count; i++) {
        const jinja_value key =
            sort_key(state, list.items[i], call->arguments[0], call->arguments[1]);
        jinja_dict_set(state, &seen, key, key);
        if (seen.count > kept.count) jinja_push(state, &kept, list.items[i]);
    }
    return jinja_list(&kept, JINJA_GENERATOR);
}

/* Applies the filter or test that is named at `name_index`, with the arguments after it. */
static jinja_value apply_named(jinja_state *state, const jinja_call *call, size_t name_index,
                               const jinja_builtin *(*find)(jinja_value name), jinja_value item) {
    const jinja_value name = call->positional.items[name_index];
    jinja_call inner = {
        .self = item,
        .positional = jinja_part(call->positional, name_index + 1, call->positional.count),
        .named = call->named};
    jinja_spend(state, 4);
    return jinja_invoke(state, find(name), name, &inner);
}

/* The lazy filters take any false value as empty. */
static jinja_value lazy_input(jinja_state *state, const jinja_call *call) {
    return jinja_truth(call->self) ? jinja_iterate(state, call->self) : jinja_of_kind(JINJA_LIST);
}

static jinja_value filter_map(jinja_state *state, const jinja_call *call) {
    const jinja_value list = lazy_input(state, call);
    const jinja_value *path =
        jinja_dict_find(state, &call->named, jinja_string_of(state, "attribute"));
    const jinja_value *fallback =
        jinja_dict_find(state, &call->named, jinja_string_of(state, "default"));
    if (!call->positional.count && !path) jinja_fail(state, "map needs a filter or an attribute");
    jinja_buffer mapped = {0};
    for (size_t i = 0; i < list.count; i++) {
        if (call->positional.count) {
            jinja_push(state, &mapped,
                       apply_named(state, call, 0, jinja_find_filter, list.items[i]));
            continue;
        }
        const jinja_value item = follow(state, list.items[i], *path);
        const bool falls_back =
            item.kind == JINJA_UNDEFINED && fallback && jinja_is_given(*fallback);
        jinja_push(state, &mapped, falls_back ? *fallback : item);
    }
    return jinja_list(&mapped, JINJA_GENERATOR);
}

enum { BY_ATTRIBUTE = 1, REJECTING = 2 };

static jinja_value filter_select(jinja_state *state, const jinja_call *call) {
    const jinja_value list = lazy_input(state, call);
    const size_t test_index = call->variant & BY_ATTRIBUTE;
    if (call->positional.count < test_index) jinja_fail(state, "an attribute's name is missing");
    const jinja_value path = test_index ? call->positional.items[0] : jinja_of_kind(JINJA_NONE);
    jinja_buffer kept = {0};
    for (size_t i = 0; i < list.count; i++) {
        jinja_value verdict = follow(state, list.items[i], path);
        if (call->positional.count > test_index) {
            verdict = apply_named(state, call, test_index, jinja_find_test, verdict);
        }
        if (jinja_truth(verdict) == !(call->variant & REJECTING))
            jinja_push(state, &kept, list.items[i]);
    }
    return jinja_list(&kept, JINJA_GENERATOR);
}

const jinja_builtin jinja_list_filters[] = {
    {"length", filter_length, "", 0},
    {"count", filter_length, "", 0},
    {"list", filter_list, "", 0},
    {"first", filter_end, "", 0},
    {"last", filter_end, "", -1},
    {"reverse", filter_reverse, "", 0},
    {"join", filter_join, "d attribute", 0},
    {"sum", filter_sum, "attribute start", 0},
    {"items", filter_items, "", 0},
    {"sort", filter_sort, "reverse case_sensitive attribute", 0},
    {"dictsort", filter_dictsort, "case_sensitive by reverse", 0},
    {"min", filter_extreme, "case_sensitive attribute", -1},
    {"max", filter_extreme, "case_sensitive attribute", 1},
    {"unique", filter_unique, "case_sensitive attribute", 0},
    {"map", filter_map, NULL, 0},
    {"select", filter_select, NULL, 0},
    {"reject", filter_select, NULL, REJECTING},
    {"selectattr", filter_select, NULL, BY_ATTRIBUTE},
    {"rejectattr", filter_select, NULL, BY_ATTRIBUTE | REJECTING},
    {0},
};
