/* Reasoning about two schemas: their conjunction, and whether they exclude each other. */
#include <string.h>

#include "text/grammar/schema.h"

/* Takes over `value`. */
static void put(schema_compiler *compiler, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value)) grammar_fail(compiler->network, "out of memory");
}

static json_t *both(json_t *first, json_t *second) {
    if (!first || !second) return json_incref(first ? first : second);
    return json_pack("{s[OO]}", "allOf", first, second);
}

/* Each side's additionalProperties governs the names that only the other side lists. */
static void merge_properties(schema_compiler *compiler, json_t *schema, json_t *other) {
    json_t *sides[] = {json_object_get(schema, "properties"), json_object_get(other, "properties")};
    json_t *rests[] = {json_object_get(schema, "additionalProperties"),
                       json_object_get(other, "additionalProperties")};
    if (sides[0] || sides[1]) {
        json_t *merged = json_object(), *value;
        const char *name;
        for (int side = 0; side < 2; side++) {
            schema_spend(compiler, json_object_size(sides[side]));
            json_object_foreach(sides[side], name, value) {
                json_t *opposite = json_object_get(sides[!side], name);
                if (side && opposite) continue;
                put(compiler, merged, name, both(value, opposite ? opposite : rests[!side]));
            }
        }
        put(compiler, schema, "properties", merged);
    }
    if (rests[1]) put(compiler, schema, "additionalProperties", both(rests[0], rests[1]));
}

static json_t *common_types(schema_compiler *compiler, const json_t *first, const json_t *second) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    const unsigned types = schema_types(compiler, first) & schema_types(compiler, second);
    json_t *list = json_array();
    for (size_t bit = 0; bit < COUNT_OF(names); bit++) {
        if (types >> bit & 1 && json_array_append_new(list, json_string(names[bit]))) {
            grammar_fail(compiler->network, "out of memory");
        }
    }
    return list;
}

static void merge_keyword(schema_compiler *compiler, json_t *schema, json_t *other,
                          const char *name) {
    json_t *ours = json_object_get(schema, name), *theirs = json_object_get(other, name);
    const bool is_lower = !strncmp(name, "min", 3) || !strcmp(name, "exclusiveMinimum");
    const bool is_upper = !strncmp(name, "max", 3) || !strcmp(name, "exclusiveMaximum");
    if (!ours) {
        put(compiler, schema, name, json_incref(theirs));
    } else if (is_lower || is_upper) {
        const bool is_greater = schema_exact(theirs) > schema_exact(ours);
        if (is_greater == is_lower) put(compiler, schema, name, json_incref(theirs));
    } else if (!strcmp(name, "type")) {
        put(compiler, schema, name, common_types(compiler, schema, other));
    } else if (!strcmp(name, "items")) {
        put(compiler, schema, name, both(ours, theirs));
    } else if (!strcmp(name, "required") || !strcmp(name, "allOf")) {
        json_t *joined = json_array();
        schema_spend(compiler, json_array_size(ours));
        if (json_array_extend(joined, ours) || json_array_extend(joined, theirs)) {
            grammar_fail(compiler->network, "out of memory");
        }
        put(compiler, schema, name, joined);
    } else if (!json_equal(ours, theirs)) {
        grammar_fail(compiler->network, "two '%s' keywords on one value are not supported", name);
    }
}

static bool prefix_meets_items(const json_t *first, const json_t *second) {
    return json_object_get(first, "prefixItems") && json_object_get(second, "items");
}

void schema_merge(schema_compiler *compiler, json_t *schema, json_t *other) {
    if (json_is_false(other)) put(compiler, schema, "type", json_array());
    if (json_is_boolean(other) || !schema_check(compiler, other)) return;
    if (prefix_meets_items(schema, other) || prefix_meets_items(other, schema)) {
        grammar_fail(compiler->network,
                     "'prefixItems' with the 'items' of another schema is not supported");
    }
    merge_properties(compiler, schema, other);
    const char *name;
    json_t *value;
    json_object_foreach(other, name, value) {
        if (!strcmp(name, "$ref")) {
            if (grammar_descend(compiler->network, &compiler->depth)) {
                schema_merge(compiler, schema, schema_resolve(compiler, value));
            }
            compiler->depth--;
        } else if (!schema_is_annotation(name) && strcmp(name, "properties") &&
                   strcmp(name, "additionalProperties")) {
            merge_keyword(compiler, schema, other, name);
        }
    }
}

/* The values of `const` or `enum` in turn, then NULL. */
static const json_t *listed_value(const json_t *schema, size_t index) {
    const json_t *constant = json_object_get(schema, "const");
    if (constant) return index ? NULL : constant;
    return json_array_get(json_object_get(schema, "enum"), index);
}

static bool may_be_equal(const json_t *first, const json_t *second) {
    if (schema_type_of(first) != schema_type_of(second)) return false;
    if (json_is_number(first)) return json_number_value(first) == json_number_value(second);
    return json_is_array(first) || json_is_object(first) || json_equal(first, second);
}

static bool list_other_values(schema_compiler *compiler, const json_t *first,
                              const json_t *second) {
    for (size_t i = 0; listed_value(first, i); i++) {
        for (size_t j = 0; listed_value(second, j); j++) {
            if (!schema_spend(compiler, 0) ||
                may_be_equal(listed_value(first, i), listed_value(second, j)))
                return false;
        }
    }
    return listed_value(first, 0) && listed_value(second, 0);
}

static json_t *property_schema(const json_t *schema, ingot_text name) {
    json_t *listed = json_object_getn(json_object_get(schema, "properties"), name.data, name.size);
    return listed ? listed : json_object_get(schema, "additionalProperties");
}

/* Whether a property that `first` requires can have no value that suits both. */
static bool differ_in_property(schema_compiler *compiler, const json_t *first,
                               const json_t *second) {
    const json_t *required = json_object_get(first, "required");
    for (size_t i = 0; i < json_array_size(required) && !compiler->network->has_failed; i++) {
        const ingot_text name = schema_text(json_array_get(required, i));
        if (schema_are_disjoint(compiler, property_schema(first, name),
                                property_schema(second, name), SCHEMA_ANY))
            return true;
    }
    return false;
}

bool schema_are_disjoint(schema_compiler *compiler, json_t *first, json_t *second, unsigned types) {
    enum { DEEPEST_PROOF = 8 }; /* recursive schemas would otherwise be followed for ever */
    types &= schema_types(compiler, first) & schema_types(compiler, second);
    if (!types || list_other_values(compiler, first, second)) return true;
    if (compiler->proof_depth == DEEPEST_PROOF || !schema_spend(compiler, 0)) return false;
    const json_t *first_reference = json_object_get(first, "$ref");
    const json_t *second_reference = json_object_get(second, "$ref");
    compiler->proof_depth++;
    const bool are_disjoint =
        first_reference || second_reference
            ? schema_are_disjoint(
                  compiler, first_reference ? schema_resolve(compiler, first_reference) : first,
                  second_reference ? schema_resolve(compiler, second_reference) : second, types)
            : types == SCHEMA_OBJECT && (differ_in_property(compiler, first, second) ||
                                         differ_in_property(compiler, second, first));
    compiler->proof_depth--;
    return are_disjoint;
}
