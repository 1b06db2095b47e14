/* Compiles a schema's references, alternatives, constants and types. */
#include "text/grammar/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MAX_WORK = 1 << 21, LONGEST_INDENT = 20, MAX_ROUNDS = 32 };

grammar_id schema_constant(schema_compiler *compiler, const json_t *value) {
    /* The fewest digits that keep the value, so that 0.1 is not 0.10000000000000001. */
    for (int digits = 15;; digits++) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        if (!text) return grammar_fail(compiler->network, "out of memory");
        json_t *reread = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        const bool is_exact = digits == 17 || json_equal(reread, value);
        const grammar_id result =
            is_exact ? grammar_literal(compiler->network, ingot_text_of(text), GRAMMAR_END)
                     : GRAMMAR_NOTHING;
        json_decref(reread);
        free(text);
        if (is_exact) return result;
    }
}

/* Whether a value of `enum` or `const` meets the keywords beside it. */
static bool constant_fits(schema_compiler *compiler, json_t *schema, const json_t *value) {
    const unsigned type = schema_type_of(value);
    if (!schema_spend(compiler, json_object_size(schema)) ||
        !(type & schema_types(compiler, schema)))
        return false;
    if (type & SCHEMA_NUMBER) return schema_number_fits(schema, value);
    const char *name;
    json_t *setting;
    json_object_foreach(schema, name, setting) {
        if (schema_keyword_types(name) & type && !strstr(name, "Length")) {
            grammar_fail(compiler->network, "'%s' beside 'enum' or 'const' is not supported", name);
        }
    }
    if (type != SCHEMA_STRING) return true;
    const ingot_text text = schema_text(value);
    int64_t length = 0;
    for (size_t i = 0; i < text.size; i++) length += (text.data[i] & 0xC0) != 0x80;
    return length >= schema_count(schema, "minLength", 0) &&
           length <= schema_count(schema, "maxLength", length);
}

static grammar_id compile_constants(schema_compiler *compiler, json_t *schema) {
    const json_t *constant = json_object_get(schema, "const"),
                 *choices = json_object_get(schema, "enum");
    grammar_id result = GRAMMAR_NOTHING;
    for (size_t i = 0; i < (choices ? json_array_size(choices) : 1); i++) {
        const json_t *value = choices ? json_array_get(choices, i) : constant;
        if ((constant && !json_equal(constant, value)) || !constant_fits(compiler, schema, value))
            continue;
        result = grammar_choice(compiler->network, result, schema_constant(compiler, value));
    }
    return result;
}

/* With no `type`, keywords such as `properties` show which types are meant. */
static unsigned meant_types(schema_compiler *compiler, json_t *schema) {
    if (json_object_get(schema, "type")) return schema_types(compiler, schema);
    unsigned types = 0;
    const char *name;
    json_t *value;
    json_object_foreach(schema, name, value) types |= schema_keyword_types(name);
    return types;
}

static grammar_id compile_types(schema_compiler *compiler, const json_t *schema, unsigned types) {
    grammar_network *network = compiler->network;
    grammar_id result = GRAMMAR_NOTHING;
    if (types & SCHEMA_NULL) result = schema_constant(compiler, json_null());
    if (types & SCHEMA_BOOLEAN) {
        result = grammar_choice(network, result, schema_constant(compiler, json_true()));
        result = grammar_choice(network, result, schema_constant(compiler, json_false()));
    }
    if (types & SCHEMA_NUMBER) {
        result = grammar_choice(network, result,
                                schema_number(compiler, schema, !(types & SCHEMA_FRACTION)));
    }
    if (types & SCHEMA_STRING)
        result = grammar_choice(network, result, schema_string(compiler, schema));
    if (types & SCHEMA_ARRAY)
        result = grammar_choice(network, result, schema_array(compiler, schema));
    if (types & SCHEMA_OBJECT)
        result = grammar_choice(network, result, schema_object(compiler, schema));
    return result;
}

static grammar_id rule_of(schema_compiler *compiler, ingot_text reference, int round) {
    ingot_bytes name = {0};
    const char mark = (char)round;
    ingot_error error;
    const grammar_id rule =
        ingot_bytes_append(&name, &mark, 1, &error) &&
                ingot_bytes_append(&name, reference.data, reference.size, &error)
            ? grammar_rule(compiler->network, (ingot_text){name.data, name.size})
            : grammar_fail(compiler->network, "out of memory");
    ingot_bytes_free(&name);
    return rule;
}

/* Recursion is unrolled to a bound, since a small model may otherwise nest for ever. A reference
 * that leads back into itself stands for a copy that the next round compiles. */
static grammar_id compile_reference(schema_compiler *compiler, const json_t *reference) {
    grammar_network *network = compiler->network;
    const ingot_text name = schema_text(reference);
    json_t *target = schema_resolve(compiler, reference);
    if (json_object_getn(compiler->open_references, name.data, name.size)) {
        if (compiler->round == MAX_ROUNDS) return GRAMMAR_NOTHING;
        if (json_array_append_new(compiler->next_round, json_deep_copy(reference))) {
            grammar_fail(network, "out of memory");
        }
        return rule_of(compiler, name, compiler->round + 1);
    }
    const grammar_id rule = rule_of(compiler, name, compiler->round);
    if (grammar_is_defined(network, rule)) return rule;
    if (json_object_setn_new_nocheck(compiler->open_references, name.data, name.size,
                                     json_true())) {
        return grammar_fail(network, "out of memory");
    }
    grammar_define(network, rule, schema_compile(compiler, target));
    json_object_deln(compiler->open_references, name.data, name.size);
    return rule;
}

static void compile_later_rounds(schema_compiler *compiler) {
    while (json_array_size(compiler->next_round)) {
        json_t *references = compiler->next_round;
        compiler->next_round = json_array();
        compiler->round++;
        for (size_t i = 0; i < json_array_size(references); i++) {
            compile_reference(compiler, json_array_get(references, i));
        }
        json_decref(references);
    }
}

static size_t count_constraints(json_t *schema) {
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach(schema, name, value) count += !schema_is_annotation(name);
    return count;
}

/* Compiles `schema` with its `keyword` replaced by `count` schemas that must all hold: those of
 * the array `parts` from `first`, or else the target of its $ref. */
static grammar_id compile_conjunction(schema_compiler *compiler, json_t *schema,
                                      const char *keyword, size_t first, size_t count) {
    const json_t *parts = json_object_get(schema, keyword);
    if (count == 1 && count_constraints(schema) == 1) {
        return json_is_string(parts) ? compile_reference(compiler, parts)
                                     : schema_compile(compiler, json_array_get(parts, first));
    }
    json_t *rest = json_object(), *merged = json_object();
    if (!merged || json_object_update(rest, schema))
        grammar_fail(compiler->network, "out of memory");
    json_object_del(rest, "$id");
    if (json_is_array(parts)) json_object_del(rest, keyword);
    schema_merge(compiler, merged, rest);
    for (size_t i = 0; json_is_array(parts) && i < count; i++) {
        schema_merge(compiler, merged, json_array_get(parts, first + i));
    }
    const grammar_id result = schema_compile(compiler, merged);
    json_decref(rest);
    json_decref(merged);
    return result;
}

static grammar_id compile_alternatives(schema_compiler *compiler, json_t *schema,
                                       const char *keyword) {
    const json_t *parts = json_object_get(schema, keyword);
    const bool is_exclusive = !strcmp(keyword, "oneOf");
    grammar_id result = GRAMMAR_NOTHING;
    for (size_t i = 0; i < json_array_size(parts) && !compiler->network->has_failed; i++) {
        result = grammar_choice(compiler->network, result,
                                compile_conjunction(compiler, schema, keyword, i, 1));
        for (size_t j = 0; is_exclusive && j < i && schema_spend(compiler, 0); j++) {
            if (schema_are_disjoint(compiler, json_array_get(parts, i), json_array_get(parts, j),
                                    schema_types(compiler, schema)))
                continue;
            grammar_fail(compiler->network,
                         "'oneOf' is supported only where types or constants tell the choices "
                         "apart; try 'anyOf'");
        }
    }
    return result;
}

static grammar_id compile_checked(schema_compiler *compiler, json_t *schema) {
    const json_t *all = json_object_get(schema, "allOf");
    if (json_object_get(schema, "$ref")) return compile_conjunction(compiler, schema, "$ref", 0, 1);
    if (all) return compile_conjunction(compiler, schema, "allOf", 0, json_array_size(all));
    if (json_object_get(schema, "anyOf")) return compile_alternatives(compiler, schema, "anyOf");
    if (json_object_get(schema, "oneOf")) return compile_alternatives(compiler, schema, "oneOf");
    if (json_object_get(schema, "const") || json_object_get(schema, "enum"))
        return compile_constants(compiler, schema);
    const unsigned types = meant_types(compiler, schema);
    return types || json_object_get(schema, "type") ? compile_types(compiler, schema, types)
                                                    : compiler->any_value;
}

grammar_id schema_compile(schema_compiler *compiler, json_t *schema) {
    if (!schema || json_is_true(schema)) return compiler->any_value;
    if (json_is_false(schema)) return GRAMMAR_NOTHING;
    const bool is_sound =
        grammar_descend(compiler->network, &compiler->depth) && schema_check(compiler, schema);
    const grammar_id result = is_sound ? compile_checked(compiler, schema) : GRAMMAR_NOTHING;
    compiler->depth--;
    return result;
}

/* White space is bounded, since a small model would otherwise never stop writing it. */
static void add_common_rules(schema_compiler *compiler) {
    grammar_network *network = compiler->network;
    const grammar_id blank = grammar_byte(network, ' ', ' ', GRAMMAR_END);
    const grammar_id indent =
        grammar_choice(network, blank, grammar_byte(network, '\t', '\t', GRAMMAR_END));
    const grammar_id new_line =
        grammar_byte(network, '\n', '\n', grammar_repeat(network, indent, 0, LONGEST_INDENT));
    compiler->space = grammar_optional(network, grammar_choice(network, blank, new_line));
    compiler->comma = grammar_byte(network, ',', ',', compiler->space);
    compiler->colon = grammar_byte(network, ':', ':', grammar_optional(network, blank));
    grammar_set all = {0};
    grammar_set_invert(network, &all, GRAMMAR_LAST_CHARACTER);
    compiler->character = grammar_json_character(network, &all);
    compiler->any_value = grammar_rule(network, ingot_text_of("any value"));
    grammar_define(network, compiler->any_value, compile_types(compiler, NULL, SCHEMA_ANY));
}

grammar_id grammar_read_schema(grammar_network *network, ingot_text schema) {
    schema = text_without_mark(schema);
    json_error_t fault;
    json_t *root = json_loadb(schema.size ? schema.data : "", schema.size,
                              JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
    if (!root) return grammar_fail(network, "line %d: %s", fault.line, fault.text);
    schema_compiler compiler = {.network = network,
                                .root = root,
                                .work_left = MAX_WORK,
                                .open_references = json_object(),
                                .next_round = json_array()};
    add_common_rules(&compiler);
    const grammar_id result = schema_compile(&compiler, root);
    compile_later_rounds(&compiler);
    json_decref(compiler.open_references);
    json_decref(compiler.next_round);
    json_decref(root);
    return result;
}
