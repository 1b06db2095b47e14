/* Lists, dicts, truth, equality and order. */
#include "text/jinja/value.h"

#include <string.h>

enum { LARGEST_UNHASHED_DICT = 8 };

void jinja_push(jinja_state *state, jinja_buffer *list, jinja_value item) {
    jinja_spend(state, 1);
    *(jinja_value *)jinja_extend(state, list, 1, sizeof item) = item;
}

jinja_value jinja_list(const jinja_buffer *list, jinja_flavor flavor) {
    return (jinja_value){
        .kind = JINJA_LIST, .flavor = flavor, .count = list->count, .items = list->items};
}

jinja_value jinja_part(jinja_value sequence, size_t start, size_t end) {
    if (start && sequence.kind == JINJA_STRING) sequence.chars += start;
    if (start && sequence.kind == JINJA_LIST) sequence.items += start;
    sequence.count = end - start;
    sequence.owner = NULL;
    return sequence;
}

jinja_value jinja_iterate(jinja_state *state, jinja_value value) {
    jinja_buffer list = {0};
    switch (value.kind) {
    case JINJA_LIST: return value;
    case JINJA_UNDEFINED: break;
    case JINJA_STRING:
        value.flavor = JINJA_PLAIN;
        for (size_t i = 0; i < value.count; i++) {
            jinja_push(state, &list, jinja_part(value, i, i + 1));
        }
        break;
    case JINJA_DICT:
        for (size_t i = 0; i < value.dict->count; i++) {
            jinja_push(state, &list, value.dict->entries[i].key);
        }
        break;
    default: jinja_fail_type(state, value, "a sequence");
    }
    return jinja_list(&list, JINJA_PLAIN);
}

jinja_value jinja_pairs(jinja_state *state, const jinja_dict *dict, jinja_flavor flavor) {
    jinja_buffer list = {0};
    for (size_t i = 0; i < dict->count; i++) {
        jinja_buffer pair = {0};
        jinja_value *halves = jinja_extend(state, &pair, 2, sizeof *halves);
        halves[0] = dict->entries[i].key;
        halves[1] = dict->entries[i].value;
        jinja_push(state, &list, jinja_list(&pair, JINJA_TUPLE));
    }
    return jinja_list(&list, flavor);
}

jinja_value jinja_new_dict(jinja_state *state) {
    return (jinja_value){.kind = JINJA_DICT, .dict = jinja_new(state, sizeof(jinja_dict))};
}

/* Equal values hash alike: 1, 1.0 and true do. */
static uint32_t hash_of(jinja_state *state, jinja_value key) {
    uint64_t hash = 0;
    if (key.kind == JINJA_STRING) {
        jinja_spend_scan(state, key.count);
        for (size_t i = 0; i < key.count; i++) hash = hash * 131 + jinja_code(key.chars[i]);
    } else if (jinja_is_number(key) && jinja_real(key) != 0) {
        const double real = jinja_real(key);
        memcpy(&hash, &real, sizeof hash);
    }
    return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U >> 32;
}

/* The slot that holds `key`, or the empty one where it belongs. */
static uint32_t *slot_of(jinja_state *state, const jinja_dict *dict, jinja_value key) {
    for (size_t at = hash_of(state, key);; at++) {
        uint32_t *slot = &dict->slots[at & (dict->capacity * 2 - 1)];
        if (!*slot || jinja_equal(state, dict->entries[*slot - 1].key, key)) return slot;
    }
}

jinja_value *jinja_dict_find(jinja_state *state, const jinja_dict *dict, jinja_value key) {
    if (dict->slots) {
        const uint32_t slot = *slot_of(state, dict, key);
        return slot ? &dict->entries[slot - 1].value : NULL;
    }
    for (size_t i = 0; i < dict->count; i++) {
        jinja_entry *entry = &dict->entries[i];
        if (key.kind == JINJA_STRING && entry->key.count != key.count) continue;
        if (jinja_equal(state, entry->key, key)) return &entry->value;
    }
    return NULL;
}

static void grow_dict(jinja_state *state, jinja_dict *dict) {
    dict->capacity = MAX_OF(dict->capacity * 2, 4);
    jinja_entry *entries = jinja_allocate(state, dict->capacity * sizeof *entries);
    if (dict->count) memcpy(entries, dict->entries, dict->count * sizeof *entries);
    dict->entries = entries;
    if (dict->capacity <= LARGEST_UNHASHED_DICT) return;
    dict->slots = jinja_new(state, dict->capacity * 2 * sizeof *dict->slots);
    for (size_t i = 0; i < dict->count; i++) *slot_of(state, dict, entries[i].key) = i + 1;
}

void jinja_dict_set(jinja_state *state, jinja_dict *dict, jinja_value key, jinja_value value) {
    jinja_value *old = jinja_dict_find(state, dict, key);
    if (old) {
        *old = value;
        return;
    }
    if (dict->count == dict->capacity) grow_dict(state, dict);
    dict->entries[dict->count++] = (jinja_entry){key, value};
    if (dict->slots) *slot_of(state, dict, key) = dict->count;
}

bool jinja_truth(jinja_value value) {
    switch (value.kind) {
    case JINJA_ABSENT:
    case JINJA_UNDEFINED:
    case JINJA_NONE: return false;
    case JINJA_BOOLEAN:
    case JINJA_INTEGER: return value.integer != 0;
    case JINJA_FLOAT: return value.real != 0;
    case JINJA_STRING:
    case JINJA_LIST: return value.count || value.flavor == JINJA_GENERATOR;
    case JINJA_DICT: return value.dict->count != 0;
    default: return true;
    }
}

static bool lists_equal(jinja_state *state, jinja_value left, jinja_value right) {
    if (left.flavor != right.flavor || left.count != right.count) return false;
    for (size_t i = 0; i < left.count; i++) {
        if (!jinja_equal(state, left.items[i], right.items[i])) return false;
    }
    return true;
}

static bool dicts_equal(jinja_state *state, const jinja_dict *left, const jinja_dict *right) {
    if (left == right) return true;
    if (left->count != right->count) return false;
    for (size_t i = 0; i < left->count; i++) {
        const jinja_value *other = jinja_dict_find(state, right, left->entries[i].key);
        if (!other || !jinja_equal(state, left->entries[i].value, *other)) return false;
    }
    return true;
}

bool jinja_equal(jinja_state *state, jinja_value left, jinja_value right) {
    if (left.kind == JINJA_STRING && right.kind == JINJA_STRING && left.count == right.count) {
        return jinja_matches_at(state, left, 0, right);
    }
    jinja_enter(state);
    bool is_equal = false;
    if (jinja_is_whole(left) && jinja_is_whole(right)) {
        is_equal = left.integer == right.integer;
    } else if (jinja_is_number(left) && jinja_is_number(right)) {
        is_equal = jinja_real(left) == jinja_real(right);
    } else if (left.kind == right.kind) {
        switch (left.kind) {
        case JINJA_STRING: break;
        case JINJA_LIST: is_equal = lists_equal(state, left, right); break;
        case JINJA_DICT: is_equal = dicts_equal(state, left.dict, right.dict); break;
        case JINJA_NAMESPACE: is_equal = left.dict == right.dict; break;
        case JINJA_MACRO: is_equal = left.macro == right.macro; break;
        default: is_equal = left.kind <= JINJA_NONE;
        }
    }
    jinja_leave(state);
    return is_equal;
}

#define SIGN_OF_DIFFERENCE(a, b) (((a) > (b)) - ((a) < (b)))

int jinja_order(jinja_state *state, jinja_value left, jinja_value right) {
    if (jinja_is_whole(left) && jinja_is_whole(right)) {
        return SIGN_OF_DIFFERENCE(left.integer, right.integer);
    }
    if (jinja_is_number(left) && jinja_is_number(right)) {
        return SIGN_OF_DIFFERENCE(jinja_real(left), jinja_real(right));
    }
    if (left.kind != right.kind || (left.kind != JINJA_STRING && left.kind != JINJA_LIST)) {
        jinja_fail_type(state, left.kind == JINJA_UNDEFINED ? left : right, "a comparable value");
    }
    jinja_enter(state);
    int order = 0;
    for (size_t i = 0; !order && i < MIN_OF(left.count, right.count); i++) {
        if (left.kind == JINJA_STRING) {
            jinja_spend(state, 1);
            order = jinja_code(left.chars[i]) - jinja_code(right.chars[i]);
        } else if (!jinja_equal(state, left.items[i], right.items[i])) {
            order = jinja_order(state, left.items[i], right.items[i]);
        }
    }
    jinja_leave(state);
    return order ? order : SIGN_OF_DIFFERENCE(left.count, right.count);
}

/* A merge sort of our own, since a comparison may jump out and qsort would then leak. */
void jinja_sort(jinja_state *state, jinja_entry *entries, size_t count, bool is_reversed) {
    jinja_entry *merged = jinja_allocate(state, count * sizeof *merged);
    const int direction = is_reversed ? -1 : 1;
    for (size_t width = 1; width < count; width *= 2) {
        jinja_spend(state, count);
        for (size_t start = 0; start < count; start += 2 * width) {
            const size_t middle = MIN_OF(start + width, count), end = MIN_OF(middle + width, count);
            for (size_t a = start, b = middle, out = start; out < end; out++) {
                const bool takes_second =
                    a == middle ||
                    (b < end && direction * jinja_order(state, entries[b].key, entries[a].key) < 0);
                merged[out] = entries[takes_second ? b++ : a++];
            }
        }
        memcpy(entries, merged, count * sizeof *merged);
    }
}

void jinja_fail_type(jinja_state *state, jinja_value value, const char *wanted) {
    static const char *const names[] = {"nothing",    "an undefined value",
                                        "none",       "a boolean",
                                        "an integer", "a float",
                                        "a string",   "a list",
                                        "a dict",     "a namespace",
                                        "a loop",     "a macro",
                                        "a function"};
    if (value.kind == JINJA_UNDEFINED && value.count) {
        jinja_fail(state, "'%s' is undefined", jinja_utf8(state, value));
    }
    jinja_fail(state, "expected %s, not %s", wanted, names[value.kind]);
}

jinja_value jinja_need_string(jinja_state *state, jinja_value value) {
    if (value.kind != JINJA_STRING) jinja_fail_type(state, value, "a string");
    return value;
}

int64_t jinja_need_integer(jinja_state *state, jinja_value value) {
    if (!jinja_is_whole(value)) jinja_fail_type(state, value, "an integer");
    return value.integer;
}

int64_t jinja_integer_or(jinja_state *state, jinja_value optional, int64_t fallback) {
    return jinja_is_given(optional) ? jinja_need_integer(state, optional) : fallback;
}
