/* Finding and calling builtins; the global functions; the methods of dicts, lists and loops. */
#include "text/jinja/builtin.h"

#include <string.h>
#include <time.h>

enum { LONGEST_RANGE = 100000 /* as in Jinja's sandbox */, LONGEST_DATE = 256 };

static jinja_value range(jinja_state *state, const jinja_call *call) {
    const jinja_value *bounds = call->arguments;
    const bool has_start = bounds[1].kind != JINJA_ABSENT;
    int64_t at = has_start ? jinja_need_integer(state, bounds[0]) : 0;
    const int64_t stop = jinja_need_integer(state, bounds[has_start]);
    const int64_t step = jinja_integer_or(state, bounds[2], 1);
    if (!step) jinja_fail(state, "a range's step is zero");
    const uint64_t span = step > 0 ? (uint64_t)stop - at : (uint64_t)at - stop;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    const uint64_t count = (step > 0 ? at < stop : at > stop) ? (span - 1) / stride + 1 : 0;
    if (count > LONGEST_RANGE) jinja_fail(state, "a range has over %d items", LONGEST_RANGE);
    jinja_spend(state, count);
    jinja_buffer list = {0};
    jinja_value *items = jinja_extend(state, &list, count, sizeof *items);
    for (size_t i = 0; i < count; i++) items[i] = jinja_integer(i ? at += step : at);
    return jinja_list(&list, JINJA_VIEW);
}

/* dict() and namespace(); the variant is the kind. */
static jinja_value collect(jinja_state *state, const jinja_call *call) {
    jinja_value result = jinja_new_dict(state);
    if (call->positional.count) {
        const jinja_value source = call->positional.items[0];
        const jinja_value pairs = source.kind == JINJA_DICT
                                      ? jinja_pairs(state, source.dict, JINJA_PLAIN)
                                      : jinja_iterate(state, source);
        for (size_t i = 0; i < pairs.count; i++) {
            const jinja_value pair = jinja_iterate(state, pairs.items[i]);
            if (pair.count != 2) jinja_fail_type(state, pairs.items[i], "a pair");
            jinja_dict_set(state, result.dict, pair.items[0], pair.items[1]);
        }
    }
    for (size_t i = 0; i < call->named.count; i++) {
        jinja_dict_set(state, result.dict, call->named.entries[i].key,
                       call->named.entries[i].value);
    }
    result.kind = call->variant;
    return result;
}

static jinja_value raise_exception(jinja_state *state, const jinja_call *call) {
    const char *message = jinja_utf8(state, jinja_to_string(state, call->arguments[0]));
    state->line = 0;
    jinja_fail(state, "%s", message);
}

static jinja_value strftime_now(jinja_state *state, const jinja_call *call) {
    const char *format = jinja_utf8(state, jinja_need_string(state, call->arguments[0]));
    const time_t now = time(NULL);
    struct tm local;
    char date[LONGEST_DATE] = "";
    jinja_spend(state, LONGEST_DATE);
    if (!localtime_r(&now, &local) || (*format && !strftime(date, sizeof date, format, &local))) {
        jinja_fail(state, "cannot format the date");
    }
    return jinja_string_of(state, date);
}

static const jinja_builtin functions[] = {
    {"range", range, "start stop step", 0},
    {"dict", collect, NULL, JINJA_DICT},
    {"namespace", collect, NULL, JINJA_NAMESPACE},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", strftime_now, "format", 0},
    {0},
};

static jinja_value dict_get(jinja_state *state, const jinja_call *call) {
    const jinja_value *found = jinja_dict_find(state, call->self.dict, call->arguments[0]);
    if (found) return *found;
    return call->arguments[1].kind == JINJA_ABSENT ? jinja_of_kind(JINJA_NONE) : call->arguments[1];
}

static jinja_value dict_items(jinja_state *state, const jinja_call *call) {
    return jinja_pairs(state, call->self.dict, JINJA_VIEW);
}

static jinja_value dict_keys(jinja_state *state, const jinja_call *call) {
    return jinja_flavored(jinja_iterate(state, call->self), JINJA_VIEW);
}

static jinja_value dict_values(jinja_state *state, const jinja_call *call) {
    jinja_buffer list = {0};
    for (size_t i = 0; i < call->self.dict->count; i++) {
        jinja_push(state, &list, call->self.dict->entries[i].value);
    }
    return jinja_list(&list, JINJA_VIEW);
}

/* Nothing can change a list or a dict, so it is its own copy. */
static jinja_value copy(jinja_state *state, const jinja_call *call) {
    (void)state;
    return call->self;
}

static const jinja_builtin dict_methods[] = {
    {"get", dict_get, "key default", 0}, {"items", dict_items, "", 0}, {"keys", dict_keys, "", 0},
    {"values", dict_values, "", 0},      {"copy", copy, "", 0},        {0},
};

/* count(), or index() if the variant is set. */
static jinja_value list_search(jinja_state *state, const jinja_call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.count; i++) {
        count += jinja_equal(state, call->self.items[i], call->arguments[0]);
        if (count && call->variant) return jinja_integer(i);
    }
    if (call->variant) jinja_fail(state, "index: the value is not in the list");
    return jinja_integer(count);
}

static const jinja_builtin list_methods[] = {
    {"count", list_search, "value", false},
    {"index", list_search, "value", true},
    {"copy", copy, "", 0},
    {0},
};

static jinja_value loop_cycle(jinja_state *state, const jinja_call *call) {
    if (!call->positional.count) jinja_fail(state, "cycle needs an argument");
    return call->positional.items[call->self.position % call->positional.count];
}

static const jinja_builtin loop_methods[] = {{"cycle", loop_cycle, NULL, 0}, {0}};

static const jinja_builtin *find(const jinja_builtin *table, jinja_value name) {
    if (name.kind != JINJA_STRING || !name.count) return NULL;
    const int32_t initial = jinja_code(name.chars[0]);
    for (; table->name; table++) {
        if (table->name[0] == initial && jinja_string_is(name, table->name)) return table;
    }
    return NULL;
}

const jinja_builtin *jinja_find_filter(jinja_value name) {
    const jinja_builtin *filter = find(jinja_scalar_filters, name);
    return filter ? filter : find(jinja_list_filters, name);
}

const jinja_builtin *jinja_find_test(jinja_value name) { return find(jinja_tests, name); }

const jinja_builtin *jinja_find_function(jinja_value name) { return find(functions, name); }

const jinja_builtin *jinja_find_method(jinja_value object, jinja_value name) {
    switch (object.kind) {
    case JINJA_STRING: return find(jinja_string_methods, name);
    case JINJA_LIST: return find(list_methods, name);
    case JINJA_DICT: return find(dict_methods, name);
    case JINJA_LOOP: return find(loop_methods, name);
    default: return NULL;
    }
}

static void bind_arguments(jinja_state *state, const jinja_builtin *builtin, jinja_call *call) {
    size_t bound = 0;
    const char *next = builtin->parameters;
    for (size_t i = 0; *next && bound < call->positional.count + call->named.count; i++) {
        char name[16] = "";
        const size_t size = strcspn(next, " ");
        memcpy(name, next, size);
        next += size + (next[size] == ' ');
        const jinja_value *given = i < call->positional.count ? &call->positional.items[i] : NULL;
        for (size_t n = 0; !given && n < call->named.count; n++) {
            const jinja_entry *entry = &call->named.entries[n];
            if (jinja_string_is(entry->key, name)) given = &entry->value;
        }
        if (given) call->arguments[i] = *given;
        bound += given != NULL;
    }
    if (bound < call->positional.count + call->named.count) {
        jinja_fail(state, "the arguments do not fit %s(%s)", builtin->name, builtin->parameters);
    }
}

jinja_value jinja_invoke(jinja_state *state, const jinja_builtin *builtin, jinja_value name,
                         jinja_call *call) {
    if (!builtin) {
        jinja_fail(state, "no filter or test is named '%s'",
                   jinja_utf8(state, jinja_to_string(state, name)));
    }
    jinja_enter(state);
    jinja_spend(state, 2);
    if (builtin->parameters) bind_arguments(state, builtin, call);
    call->variant = builtin->variant;
    const jinja_value result = builtin->function(state, call);
    jinja_leave(state);
    return result;
}
