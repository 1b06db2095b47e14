/* Arrays and objects. */
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "text/grammar/schema.h"

/* A list is built from its end. It has one form for where it follows other members and so starts
 * with a comma, and one, never empty, for where it comes first. */
typedef struct {
    grammar_id following, leading;
    bool may_be_empty;
} member_list;

static member_list repeated(schema_compiler *compiler, grammar_id member, int64_t least,
                            int64_t most) {
    grammar_network *network = compiler->network;
    const grammar_id next = grammar_sequence(network, compiler->comma, member);
    const grammar_id others =
        grammar_repeat(network, next, MAX_OF(least - 1, 0), most - (most != GRAMMAR_UNBOUNDED));
    const grammar_id leading = grammar_sequence(network, member, others);
    const grammar_id following = grammar_sequence(network, compiler->comma, leading);
    return (member_list){least ? following : grammar_optional(network, following), leading, !least};
}

static grammar_id enclose(schema_compiler *compiler, char open, member_list list, char close) {
    grammar_network *network = compiler->network;
    const grammar_id end = grammar_byte(network, close, close, GRAMMAR_END);
    grammar_id inside =
        grammar_sequence(network, list.leading, grammar_sequence(network, compiler->space, end));
    inside = grammar_sequence(network, compiler->space, inside);
    return grammar_byte(network, open, open,
                        grammar_choice(network, inside, list.may_be_empty ? end : GRAMMAR_NOTHING));
}

grammar_id schema_array(schema_compiler *compiler, const json_t *schema) {
    grammar_network *network = compiler->network;
    const int64_t least = schema_count(schema, "minItems", 0);
    const int64_t most = schema_count(schema, "maxItems", GRAMMAR_UNBOUNDED);
    const json_t *prefix = json_object_get(schema, "prefixItems");
    const int64_t fixed = MIN_OF((int64_t)json_array_size(prefix), most);
    member_list list =
        repeated(compiler, schema_compile(compiler, json_object_get(schema, "items")),
                 MAX_OF(least - fixed, 0), most == GRAMMAR_UNBOUNDED ? most : most - fixed);
    for (int64_t i = fixed; i--;) {
        list.leading = grammar_sequence(
            network, schema_compile(compiler, json_array_get(prefix, i)), list.following);
        list.following = grammar_sequence(network, compiler->comma, list.leading);
        list.may_be_empty = i >= least;
        if (list.may_be_empty) list.following = grammar_optional(network, list.following);
    }
    return enclose(compiler, '[', list, ']');
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The rest of a key that is none of the sorted `names`, which share their first `offset` bytes. */
static grammar_id other_key(schema_compiler *compiler, const char **names, size_t count,
                            size_t offset, grammar_id any_rest) {
    grammar_network *network = compiler->network;
    const bool is_name = count && !names[0][offset];
    grammar_id result = is_name ? GRAMMAR_NOTHING : GRAMMAR_END;
    grammar_set taken = {0};
    grammar_descend(network, &compiler->depth);
    for (size_t start = is_name, end; start < count && !network->has_failed; start = end) {
        int32_t code = 0;
        const char *next = names[start] + offset;
        const size_t size = utf8proc_iterate((const uint8_t *)next, -1, &code);
        for (end = start + 1; end < count && !strncmp(names[end] + offset, next, size);) end++;
        grammar_set one = {0};
        grammar_set_add(network, &one, code, code);
        grammar_set_add(network, &taken, code, code);
        const grammar_id rest =
            other_key(compiler, names + start, end - start, offset + size, any_rest);
        result =
            grammar_choice(network, result,
                           grammar_sequence(network, grammar_json_character(network, &one), rest));
    }
    compiler->depth--;
    grammar_set_invert(network, &taken, GRAMMAR_LAST_CHARACTER);
    return grammar_choice(
        network, result,
        grammar_sequence(network, grammar_json_character(network, &taken), any_rest));
}

static grammar_id member(schema_compiler *compiler, grammar_id key, json_t *schema) {
    const grammar_id value = schema_compile(compiler, schema);
    return grammar_sequence(compiler->network, key,
                            grammar_sequence(compiler->network, compiler->colon, value));
}

/* Sorts `names`. A key must not repeat a listed one, whose value it would replace. */
static member_list additional_members(schema_compiler *compiler, const char **names, size_t count,
                                      json_t *schema) {
    grammar_network *network = compiler->network;
    qsort(names, count, sizeof *names, compare_names);
    const grammar_id any_rest = grammar_repeat(network, compiler->character, 0, GRAMMAR_UNBOUNDED);
    const grammar_id close = grammar_byte(network, '"', '"', GRAMMAR_END);
    const grammar_id key = grammar_byte(
        network, '"', '"',
        grammar_sequence(network, other_key(compiler, names, count, 0, any_rest), close));
    return repeated(compiler, member(compiler, key, schema), 0, GRAMMAR_UNBOUNDED);
}

/* Maps each name to whether it is required: those of `properties`, then other required ones. */
static json_t *gather_names(schema_compiler *compiler, const json_t *schema) {
    json_t *names = json_object(), *value;
    bool is_stored = names != NULL;
    const char *name;
    json_object_foreach(json_object_get(schema, "properties"), name, value) {
        is_stored &= !json_object_set_new(names, name, json_false());
    }
    size_t index;
    json_array_foreach(json_object_get(schema, "required"), index, value) {
        const ingot_text text = schema_text(value);
        if (!json_is_string(value) || strlen(text.data) != text.size) {
            grammar_fail(compiler->network, "'required' must list strings without NUL");
        }
        is_stored &= !json_object_set_new(names, text.data, json_true());
    }
    if (!is_stored) grammar_fail(compiler->network, "out of memory");
    return names;
}

static void prepend_property(schema_compiler *compiler, member_list *list, const char *name,
                             json_t *schema, bool is_required) {
    grammar_network *network = compiler->network;
    json_t *key = json_string(name);
    const grammar_id leading = grammar_sequence(
        network, member(compiler, schema_constant(compiler, key), schema), list->following);
    const grammar_id following = grammar_sequence(network, compiler->comma, leading);
    json_decref(key);
    if (is_required) *list = (member_list){GRAMMAR_NOTHING, GRAMMAR_NOTHING, false};
    list->leading = grammar_choice(network, leading, list->leading);
    list->following = grammar_choice(network, following, list->following);
}

grammar_id schema_object(schema_compiler *compiler, const json_t *schema) {
    const json_t *properties = json_object_get(schema, "properties");
    json_t *additional = json_object_get(schema, "additionalProperties");
    json_t *requirements = gather_names(compiler, schema), *is_required;
    const size_t count = json_object_size(requirements);
    /* In order, then a copy to be sorted. */
    const char **names = memory_new(2 * count, sizeof *names, compiler->network->error), *name;
    member_list list = {GRAMMAR_END, GRAMMAR_NOTHING, true};
    compiler->network->has_failed |= !names;
    if (names) {
        size_t i = 0;
        json_object_foreach(requirements, name, is_required) {
            names[i] = names[count + i] = name;
            i++;
        }
        if (additional ? !json_is_false(additional) : !properties) {
            list = additional_members(compiler, names + count, count, additional);
        }
        while (i-- && !compiler->network->has_failed) {
            json_t *listed = json_object_get(properties, names[i]);
            prepend_property(compiler, &list, names[i], listed ? listed : additional,
                             json_is_true(json_object_get(requirements, names[i])));
        }
    }
    free(names);
    json_decref(requirements);
    return enclose(compiler, '{', list, '}');
}
