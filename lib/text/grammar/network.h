/* A grammar as a network of nodes over bytes, and the functions that build one.
 *
 * An expression is the node that it starts at, and it is matched on reaching GRAMMAR_END. So any
 * expression can be used in many places without a copy. */
#ifndef INGOT_GRAMMAR_NETWORK_H
#define INGOT_GRAMMAR_NETWORK_H

#include <jansson.h>

#include "base/error.h"
#include "base/memory.h"
#include "ingot/grammar.h"

typedef uint32_t grammar_id;
enum { GRAMMAR_END /* matches the empty text */, GRAMMAR_NOTHING /* matches no text */ };
enum { GRAMMAR_MAX_DEPTH = 256, GRAMMAR_MAX_SOURCE = 4 << 20, GRAMMAR_LAST_CHARACTER = 0x10FFFF };
#define GRAMMAR_UNBOUNDED INT64_MAX

typedef enum {
    GRAMMAR_LEAF,     /* one of the two nodes above */
    GRAMMAR_BYTE,     /* a byte from `low` to `high`, then `second` */
    GRAMMAR_TOKEN,    /* a token from `low` to `high` */
    GRAMMAR_ORDINARY, /* the same, but not a control token */
    GRAMMAR_CHOICE,   /* `first` or `second` */
    GRAMMAR_SEQUENCE, /* `first`, then `second` */
    GRAMMAR_LOOP,     /* `first`, any number of times */
    GRAMMAR_RULE      /* `first`, which may be set after the rule is used */
} grammar_kind;

typedef struct {
    uint8_t kind;
    /* grammar_analyse sets these three, and `rank`. */
    bool can_match, can_be_empty, is_ranked;
    grammar_id first, second;
    int32_t low, high;
    uint32_t rank; /* above that of every node reached from here without input */
} grammar_node;

/* After a failure, building goes on harmlessly and `error` keeps the first cause. */
typedef struct {
    grammar_node *nodes;
    size_t count, capacity;
    json_t *rules; /* names to nodes */
    ingot_error *error;
    bool has_failed;
} grammar_network;

typedef struct {
    int32_t low, high;
} grammar_range;

/* Code points or token ids. Start from {0}. */
typedef struct {
    grammar_range *ranges;
    size_t count, capacity;
} grammar_set;

/* network.c */

void grammar_network_start(grammar_network *network, ingot_error *error);
void grammar_network_free(grammar_network *network);
/* Returns GRAMMAR_NOTHING. */
grammar_id grammar_fail(grammar_network *network, const char *format, ...) PRINTF_LIKE(2);
grammar_id grammar_add(grammar_network *network, grammar_node node);
grammar_id grammar_sequence(grammar_network *network, grammar_id first, grammar_id second);
grammar_id grammar_choice(grammar_network *network, grammar_id first, grammar_id second);
grammar_id grammar_optional(grammar_network *network, grammar_id body);
grammar_id grammar_repeat(grammar_network *network, grammar_id body, int64_t least, int64_t most);
/* These two put their bytes before `next`. */
grammar_id grammar_byte(grammar_network *network, int low, int high, grammar_id next);
grammar_id grammar_literal(grammar_network *network, ingot_text text, grammar_id next);
/* The rule of this name. It is made on first use, with itself as `first` until it is defined. */
grammar_id grammar_rule(grammar_network *network, ingot_text name);
bool grammar_is_defined(const grammar_network *network, grammar_id rule);
void grammar_define(grammar_network *network, grammar_id rule, grammar_id body);

/* analyse.c: fails on an undefined rule, on left recursion, and if `root` matches no text. */

bool grammar_analyse(grammar_network *network, grammar_id root);

/* characters.c */

void grammar_set_add(grammar_network *network, grammar_set *set, int32_t low, int32_t high);
/* Makes it every value up to `last` that it did not hold. */
void grammar_set_invert(grammar_network *network, grammar_set *set, int32_t last);
/* One character of the set: as UTF-8, or as it stands inside a JSON string. Both free the set. */
grammar_id grammar_utf8(grammar_network *network, grammar_set *set);
grammar_id grammar_json_character(grammar_network *network, grammar_set *set);

/* reader.c: what the readers of GBNF and of patterns share. */

typedef struct {
    grammar_network *network;
    ingot_text text;
    size_t at;
    int depth;
} grammar_reader;

/* The next byte; -1 at the end or after a failure. */
int grammar_peek(const grammar_reader *reader);
bool grammar_sees(const grammar_reader *reader, const char *choices);
bool grammar_take(grammar_reader *reader, const char *word);
void grammar_expect(grammar_reader *reader, const char *word);
int32_t grammar_take_character(grammar_reader *reader);
int32_t grammar_take_hex(grammar_reader *reader, int digits);
/* -1 if no digit follows. */
int64_t grammar_take_number(grammar_reader *reader);
/* Takes *, +, ? or a count in braces. */
bool grammar_take_repetition(grammar_reader *reader, int64_t *least, int64_t *most);
/* False past the limit on nesting. The caller lowers `depth` again in either case. */
bool grammar_descend(grammar_network *network, int *depth);

/* The two languages. Each returns the root. */

grammar_id grammar_read_gbnf(grammar_network *network, const ingot_tokenizer *tokenizer,
                             ingot_text gbnf);
grammar_id grammar_read_schema(grammar_network *network, ingot_text schema);

#endif
