/* The keywords that a schema may use, and reading their values. */
#include <math.h>
#include <string.h>

#include "text/grammar/schema.h"

enum { SUBSCHEMA = SCHEMA_OBJECT | SCHEMA_BOOLEAN };

typedef struct {
    const char *name;
    unsigned value_types, constrained_types;
} keyword_rule;

static const keyword_rule keywords[] = {
    {"type", SCHEMA_STRING | SCHEMA_ARRAY, 0},
    {"enum", SCHEMA_ARRAY, 0},
    {"const", SCHEMA_ANY, 0},
    {"$ref", SCHEMA_STRING, 0},
    {"allOf", SCHEMA_ARRAY, 0},
    {"anyOf", SCHEMA_ARRAY, 0},
    {"oneOf", SCHEMA_ARRAY, 0},
    {"minimum", SCHEMA_NUMBER, SCHEMA_NUMBER},
    {"maximum", SCHEMA_NUMBER, SCHEMA_NUMBER},
    {"exclusiveMinimum", SCHEMA_NUMBER, SCHEMA_NUMBER},
    {"exclusiveMaximum", SCHEMA_NUMBER, SCHEMA_NUMBER},
    {"minLength", SCHEMA_INTEGER, SCHEMA_STRING},
    {"maxLength", SCHEMA_INTEGER, SCHEMA_STRING},
    {"pattern", SCHEMA_STRING, SCHEMA_STRING},
    {"format", SCHEMA_STRING, SCHEMA_STRING},
    {"items", SUBSCHEMA, SCHEMA_ARRAY},
    {"prefixItems", SCHEMA_ARRAY, SCHEMA_ARRAY},
    {"minItems", SCHEMA_INTEGER, SCHEMA_ARRAY},
    {"maxItems", SCHEMA_INTEGER, SCHEMA_ARRAY},
    {"properties", SCHEMA_OBJECT, SCHEMA_OBJECT},
    {"required", SCHEMA_ARRAY, SCHEMA_OBJECT},
    {"additionalProperties", SUBSCHEMA, SCHEMA_OBJECT},
};

static const keyword_rule *find_keyword(const char *name) {
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (!strcmp(keywords[i].name, name)) return &keywords[i];
    }
    return NULL;
}

unsigned schema_keyword_types(const char *keyword) {
    const keyword_rule *rule = find_keyword(keyword);
    return rule ? rule->constrained_types : 0;
}

bool schema_is_annotation(const char *keyword) {
    static const char *const annotations[] = {
        "$schema",    "$id",         "$comment",  "$defs",        "definitions",
        "title",      "description", "default",   "examples",     "example",
        "deprecated", "readOnly",    "writeOnly", "discriminator"};
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        if (!strcmp(annotations[i], keyword)) return true;
    }
    return !strncmp(keyword, "x-", 2);
}

bool schema_spend(schema_compiler *compiler, size_t work) {
    if (work >= compiler->work_left) {
        grammar_fail(compiler->network, "it is too complex: compiling passes the limit on work");
    } else {
        compiler->work_left -= work + 1;
    }
    return !compiler->network->has_failed;
}

bool schema_check(schema_compiler *compiler, json_t *schema) {
    grammar_network *network = compiler->network;
    if (!json_is_object(schema)) grammar_fail(network, "a schema must be an object or a boolean");
    if (schema != compiler->root && json_object_get(schema, "$id")) {
        grammar_fail(network, "'$id' is supported only at the top");
    }
    const char *name;
    json_t *value;
    json_object_foreach(schema, name, value) {
        if (!schema_spend(compiler, json_array_size(value) + json_object_size(value))) break;
        const keyword_rule *rule = find_keyword(name);
        if (!rule) {
            if (schema_is_annotation(name) ||
                (!strcmp(name, "uniqueItems") && json_is_false(value)))
                continue;
            grammar_fail(network, "the keyword '%.200s' is not supported", name);
        } else if (!(rule->value_types & schema_type_of(value)) ||
                   (rule->value_types == SCHEMA_INTEGER && json_number_value(value) < 0)) {
            grammar_fail(network, "'%s' has a value that draft 2020-12 does not allow", name);
        }
    }
    return !network->has_failed;
}

unsigned schema_type_of(const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT: return SCHEMA_OBJECT;
    case JSON_ARRAY: return SCHEMA_ARRAY;
    case JSON_STRING: return SCHEMA_STRING;
    case JSON_INTEGER: return SCHEMA_INTEGER;
    case JSON_REAL:
        return floor(json_real_value(value)) == json_real_value(value) ? SCHEMA_INTEGER
                                                                       : SCHEMA_FRACTION;
    case JSON_NULL: return SCHEMA_NULL;
    default: return SCHEMA_BOOLEAN;
    }
}

ingot_text schema_text(const json_t *string) {
    return (ingot_text){json_is_string(string) ? json_string_value(string) : "",
                        json_string_length(string)};
}

static unsigned named_type(schema_compiler *compiler, const json_t *name) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"null", SCHEMA_NULL},       {"boolean", SCHEMA_BOOLEAN},
                 {"integer", SCHEMA_INTEGER}, {"number", SCHEMA_NUMBER},
                 {"string", SCHEMA_STRING},   {"array", SCHEMA_ARRAY},
                 {"object", SCHEMA_OBJECT}};
    const ingot_text text = schema_text(name);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (ingot_text_is(text, names[i].name)) return names[i].types;
    }
    grammar_fail(compiler->network, "the type '%.*s' is unknown", TEXT_ARGS(text));
    return 0;
}

unsigned schema_types(schema_compiler *compiler, const json_t *schema) {
    const json_t *type = json_object_get(schema, "type");
    if (!type) return json_is_false(schema) ? 0 : SCHEMA_ANY;
    if (!json_is_array(type)) return named_type(compiler, type);
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(type) && schema_spend(compiler, 0); i++) {
        types |= named_type(compiler, json_array_get(type, i));
    }
    return types;
}

int64_t schema_count(const json_t *schema, const char *keyword, int64_t fallback) {
    const json_t *count = json_object_get(schema, keyword);
    return count ? (int64_t)MIN_OF(json_number_value(count), 0x1p53) : fallback;
}

/* Reads one step of a JSON Pointer in a URI fragment, and takes it. */
static json_t *follow_step(grammar_reader *reader, json_t *parent) {
    if (json_is_array(parent)) return json_array_get(parent, grammar_take_number(reader));
    char name[1024];
    size_t size = 0;
    while (size < sizeof name && grammar_peek(reader) >= 0 && !grammar_sees(reader, "/")) {
        name[size++] = (char)(grammar_take(reader, "%")    ? grammar_take_hex(reader, 2)
                              : grammar_take(reader, "~0") ? '~'
                              : grammar_take(reader, "~1") ? '/'
                                                           : reader->text.data[reader->at++]);
    }
    return json_object_getn(parent, name, size);
}

json_t *schema_resolve(schema_compiler *compiler, const json_t *reference) {
    grammar_reader reader = {.network = compiler->network, .text = schema_text(reference)};
    schema_spend(compiler, reader.text.size / 16);
    json_t *target = grammar_take(&reader, "#") ? compiler->root : NULL;
    while (target && grammar_take(&reader, "/")) target = follow_step(&reader, target);
    if (target && reader.at == reader.text.size) return target;
    grammar_fail(compiler->network, "the $ref '%.*s' is not a pointer into this schema",
                 TEXT_ARGS(reader.text));
    return NULL;
}
