/* A template's tokens and tree, and the passes over them. */
#ifndef INGOT_JINJA_SYNTAX_H
#define INGOT_JINJA_SYNTAX_H

#include "text/jinja/builtin.h"

typedef enum {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_PRINT_OPEN,
    TOKEN_TAG_OPEN,
    TOKEN_CLOSE,
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_CONSTANT
} jinja_token_kind;

typedef struct {
    jinja_token_kind kind;
    uint32_t line;
    jinja_value value; /* a constant's value, or else the token's text */
} jinja_token;

/* The comments give the meaning of `first`, `second` and `third`; a plural is a chain by `next`. */
typedef enum {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_LIST,        /* items */
    NODE_TUPLE,       /* items */
    NODE_DICT,        /* keys and values in turn */
    NODE_ATTRIBUTE,   /* object */
    NODE_ITEM,        /* object, key */
    NODE_SLICE,       /* object, three bounds */
    NODE_CALL,        /* callee, arguments */
    NODE_BUILTIN,     /* a filter or test: subject, arguments */
    NODE_KEYWORD,     /* a named argument or a parameter: value or default */
    NODE_NOT,         /* operand */
    NODE_BINARY,      /* left, right */
    NODE_CONDITIONAL, /* test, value, alternative */
    NODE_CAPTURE,     /* statements, whose output is the value */
    NODE_MACRO,       /* parameters, statements */
    NODE_PRINT,       /* value */
    NODE_IF,          /* branches */
    NODE_BRANCH,      /* test (NULL for else), statements */
    NODE_FOR,         /* NODE_EACH, statements, else statements */
    NODE_EACH,        /* target, sequence, condition */
    NODE_SET,         /* target, value */
    NODE_WITH,        /* NODE_SETs, statements */
    NODE_BREAK,
    NODE_CONTINUE
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    uint32_t line;
    jinja_value value; /* a constant or a name */
    struct jinja_node *first, *second, *third, *next;
    union {
        jinja_operator operation;
        const jinja_builtin *builtin; /* NULL if unknown, which is a fault only when reached */
        bool takes_extras;            /* a macro that mentions varargs or kwargs */
    };
} jinja_node;

typedef struct {
    jinja_state *state;
    const jinja_token *token;
    bool is_in_loop, saw_extras;
} jinja_parser;

/* The tokens end with TOKEN_END. */
const jinja_token *jinja_tokenize(jinja_state *state, ingot_text source);
const jinja_node *jinja_parse(jinja_state *state, ingot_text source);
jinja_value jinja_render(jinja_state *state, const jinja_node *statements, jinja_dict variables);

/* What the statement parser takes from the expression parser. A `word` is a name or a symbol. */
jinja_node *jinja_new_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *first);
bool jinja_takes(jinja_parser *parser, const char *word);
void jinja_expect(jinja_parser *parser, const char *word);
_Noreturn void jinja_fail_expected(jinja_parser *parser, const char *wanted);
jinja_node *jinja_parse_name(jinja_parser *parser, jinja_node_kind kind, jinja_node *first);
jinja_node *jinja_parse_expression(jinja_parser *parser);
/* An expression with no `if` of its own. */
jinja_node *jinja_parse_disjunction(jinja_parser *parser);
/* One element, or several between commas as a tuple. */
jinja_node *jinja_parse_tuple(jinja_parser *parser, jinja_node *(*element)(jinja_parser *));
/* A filter's name and arguments. */
jinja_node *jinja_parse_filter(jinja_parser *parser, jinja_node *subject);

typedef struct jinja_scope {
    jinja_dict variables;
    struct jinja_scope *parent;
    bool is_captured; /* by a macro, so it may not be reused */
} jinja_scope;

/* The evaluator and the executor call each other. */
jinja_value jinja_evaluate(jinja_state *state, jinja_scope *scope, const jinja_node *node);
/* The output of `statements`, run in a scope of their own. */
jinja_value jinja_capture(jinja_state *state, jinja_scope *scope, const jinja_node *statements);
jinja_value jinja_call_macro(jinja_state *state, jinja_value macro, const jinja_call *call);

#endif
