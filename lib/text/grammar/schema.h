/* JSON Schema to a grammar. Each text of the grammar is valid; not each valid text is in it. */
#ifndef INGOT_GRAMMAR_SCHEMA_H
#define INGOT_GRAMMAR_SCHEMA_H

#include "text/grammar/network.h"

enum {
    SCHEMA_NULL = 1,
    SCHEMA_BOOLEAN = 2,
    SCHEMA_INTEGER = 4,
    SCHEMA_FRACTION = 8,
    SCHEMA_NUMBER = SCHEMA_INTEGER | SCHEMA_FRACTION,
    SCHEMA_STRING = 16,
    SCHEMA_ARRAY = 32,
    SCHEMA_OBJECT = 64,
    SCHEMA_ANY = 127
};

typedef struct {
    grammar_network *network;
    json_t *root;
    int depth, proof_depth;
    size_t work_left;
    int round; /* how many times references have led back into themselves on the way here */
    json_t *open_references; /* as keys: those being compiled */
    json_t *next_round;      /* an array of those that led back in this round */
    grammar_id space, comma, colon, character, any_value;
} schema_compiler;

/* schema.c. A NULL schema allows anything. */

grammar_id schema_compile(schema_compiler *compiler, json_t *schema);
/* The JSON text of `value`. */
grammar_id schema_constant(schema_compiler *compiler, const json_t *value);

/* schema_keywords.c */

/* False once compiling has failed, as it does past the limit on work. */
bool schema_spend(schema_compiler *compiler, size_t work);
/* Fails on a keyword that is unknown or has the wrong type of value. */
bool schema_check(schema_compiler *compiler, json_t *schema);
bool schema_is_annotation(const char *keyword);
/* The types that a keyword constrains; 0 for those that are not about one type. */
unsigned schema_keyword_types(const char *keyword);
unsigned schema_type_of(const json_t *value);
/* The types that `type` allows. */
unsigned schema_types(schema_compiler *compiler, const json_t *schema);
int64_t schema_count(const json_t *schema, const char *keyword, int64_t fallback);
/* What a $ref points to; NULL on failure. */
json_t *schema_resolve(schema_compiler *compiler, const json_t *reference);
ingot_text schema_text(const json_t *string);

/* schema_logic.c */

/* Adds the constraints of `other` to the object `schema`, or fails if that cannot be exact. */
void schema_merge(schema_compiler *compiler, json_t *schema, json_t *other);
/* True only if no value of the `types` can be valid under both. */
bool schema_are_disjoint(schema_compiler *compiler, json_t *first, json_t *second, unsigned types);

/* schema_number.c, schema_string.c and schema_container.c */

grammar_id schema_number(schema_compiler *compiler, const json_t *schema, bool is_integer);
/* A long double holds every 64-bit integer, as well as every double. */
long double schema_exact(const json_t *number);
bool schema_number_fits(const json_t *schema, const json_t *number);
grammar_id schema_string(schema_compiler *compiler, const json_t *schema);
grammar_id schema_array(schema_compiler *compiler, const json_t *schema);
grammar_id schema_object(schema_compiler *compiler, const json_t *schema);

/* pattern.c: the inside of a JSON string that `pattern` finds, of `least` to `most` characters. */

grammar_id schema_pattern(schema_compiler *compiler, ingot_text pattern, int64_t least,
                          int64_t most);

#endif
