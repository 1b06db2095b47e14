/* Tokens to expression trees, with Jinja's precedence. */
#include "text/jinja/syntax.h"

jinja_node *jinja_new_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *first) {
    jinja_node *node = jinja_new(parser->state, sizeof *node);
    node->kind = kind;
    node->line = parser->state->line = parser->token->line;
    node->first = first;
    return node;
}

static bool is_word(const jinja_token *token, const char *word) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) &&
           jinja_string_is(token->value, word);
}

static bool jinja_sees(const jinja_parser *parser, const char *word) {
    return is_word(parser->token, word);
}

bool jinja_takes(jinja_parser *parser, const char *word) {
    if (!jinja_sees(parser, word)) return false;
    parser->token++;
    return true;
}

void jinja_fail_expected(jinja_parser *parser, const char *wanted) {
    jinja_state *state = parser->state;
    state->line = parser->token->line;
    jinja_fail(state, "expected %s before '%.40s'", wanted,
               jinja_utf8(state, jinja_to_string(state, parser->token->value)));
}

void jinja_expect(jinja_parser *parser, const char *word) {
    if (!jinja_takes(parser, word)) jinja_fail_expected(parser, word);
}

jinja_node *jinja_parse_name(jinja_parser *parser, jinja_node_kind kind, jinja_node *first) {
    if (parser->token->kind != TOKEN_NAME) jinja_fail_expected(parser, "a name");
    jinja_node *node = jinja_new_node(parser, kind, first);
    node->value = parser->token++->value;
    return node;
}

static jinja_node *constant(jinja_parser *parser, jinja_value value) {
    jinja_node *node = jinja_new_node(parser, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

static jinja_node *binary(jinja_parser *parser, jinja_operator operation, jinja_node *left,
                          jinja_node *right) {
    jinja_node *node = jinja_new_node(parser, NODE_BINARY, left);
    node->operation = operation;
    node->second = right;
    return node;
}

/* Elements between commas, up to and including `close`. An element may be a chain. */
static jinja_node *parse_items(jinja_parser *parser, jinja_node *(*element)(jinja_parser *),
                               const char *close) {
    jinja_node *first = NULL, **tail = &first;
    while (!jinja_sees(parser, close)) {
        for (*tail = element(parser); *tail;) tail = &(*tail)->next;
        if (!jinja_takes(parser, ",")) break;
    }
    jinja_expect(parser, close);
    return first;
}

static jinja_node *parse_pair(jinja_parser *parser) {
    jinja_node *key = jinja_parse_expression(parser);
    jinja_expect(parser, ":");
    key->next = jinja_parse_expression(parser);
    return key;
}

static jinja_node *parse_argument(jinja_parser *parser) {
    if (parser->token->kind != TOKEN_NAME || !is_word(parser->token + 1, "=")) {
        return jinja_parse_expression(parser);
    }
    jinja_node *keyword = jinja_parse_name(parser, NODE_KEYWORD, NULL);
    parser->token++;
    keyword->first = jinja_parse_expression(parser);
    return keyword;
}

jinja_node *jinja_parse_tuple(jinja_parser *parser, jinja_node *(*element)(jinja_parser *)) {
    jinja_node *first = element(parser);
    if (!jinja_sees(parser, ",")) return first;
    for (jinja_node *last = first; jinja_takes(parser, ","); last = last->next) {
        if (parser->token->kind == TOKEN_CLOSE || jinja_sees(parser, ")")) break;
        last->next = element(parser);
    }
    return jinja_new_node(parser, NODE_TUPLE, first);
}

/* Strings that stand side by side are one. */
static jinja_node *parse_constant(jinja_parser *parser) {
    jinja_value value = parser->token++->value;
    while (value.kind == JINJA_STRING && parser->token->kind == TOKEN_CONSTANT &&
           parser->token->value.kind == JINJA_STRING) {
        value = jinja_operate(parser->state, JINJA_ADD, value, parser->token++->value);
    }
    value.owner = NULL; /* renders share the tree, so none may grow its strings */
    return constant(parser, value);
}

static jinja_node *parse_word(jinja_parser *parser) {
    if (jinja_takes(parser, "true") || jinja_takes(parser, "True")) {
        return constant(parser, jinja_boolean(true));
    }
    if (jinja_takes(parser, "false") || jinja_takes(parser, "False")) {
        return constant(parser, jinja_boolean(false));
    }
    if (jinja_takes(parser, "none") || jinja_takes(parser, "None")) {
        return constant(parser, jinja_of_kind(JINJA_NONE));
    }
    parser->saw_extras |= jinja_sees(parser, "varargs") || jinja_sees(parser, "kwargs");
    return jinja_parse_name(parser, NODE_NAME, NULL);
}

static jinja_node *parse_primary(jinja_parser *parser) {
    if (parser->token->kind == TOKEN_CONSTANT) return parse_constant(parser);
    if (parser->token->kind == TOKEN_NAME) return parse_word(parser);
    if (jinja_takes(parser, "[")) {
        return jinja_new_node(parser, NODE_LIST, parse_items(parser, jinja_parse_expression, "]"));
    }
    if (jinja_takes(parser, "{")) {
        return jinja_new_node(parser, NODE_DICT, parse_items(parser, parse_pair, "}"));
    }
    if (!jinja_takes(parser, "(")) jinja_fail_expected(parser, "an expression");
    if (jinja_takes(parser, ")")) return jinja_new_node(parser, NODE_TUPLE, NULL);
    jinja_node *inner = jinja_parse_tuple(parser, jinja_parse_expression);
    jinja_expect(parser, ")");
    return inner;
}

static jinja_node *parse_bound(jinja_parser *parser) {
    if (!jinja_sees(parser, ":") && !jinja_sees(parser, "]")) return jinja_parse_expression(parser);
    return constant(parser, jinja_of_kind(JINJA_NONE));
}

static jinja_node *parse_subscript(jinja_parser *parser, jinja_node *object) {
    jinja_node *node = jinja_new_node(parser, NODE_ITEM, object);
    node->second = parse_bound(parser);
    if (jinja_takes(parser, ":")) {
        node->kind = NODE_SLICE;
        node->second->next = parse_bound(parser);
        jinja_takes(parser, ":");
        node->second->next->next = parse_bound(parser);
    }
    jinja_expect(parser, "]");
    return node;
}

static jinja_node *parse_postfixes(jinja_parser *parser, jinja_node *node) {
    for (;;) {
        if (jinja_takes(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (jinja_takes(parser, "(")) {
            node = jinja_new_node(parser, NODE_CALL, node);
            node->second = parse_items(parser, parse_argument, ")");
        } else if (!jinja_takes(parser, ".")) {
            return node;
        } else if (parser->token->value.kind == JINJA_INTEGER) {
            node = jinja_new_node(parser, NODE_ITEM, node);
            node->second = parse_constant(parser);
        } else {
            node = jinja_parse_name(parser, NODE_ATTRIBUTE, node);
        }
    }
}

jinja_node *jinja_parse_filter(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = jinja_parse_name(parser, NODE_BUILTIN, subject);
    node->builtin = jinja_find_filter(node->value);
    if (jinja_takes(parser, "(")) node->second = parse_items(parser, parse_argument, ")");
    return node;
}

static bool sees_test_argument(const jinja_parser *parser) {
    if (parser->token->kind == TOKEN_NAME) {
        return !jinja_sees(parser, "else") && !jinja_sees(parser, "or") &&
               !jinja_sees(parser, "and");
    }
    return parser->token->kind == TOKEN_CONSTANT || jinja_sees(parser, "[") ||
           jinja_sees(parser, "{");
}

static jinja_node *parse_test(jinja_parser *parser, jinja_node *subject) {
    const bool is_negated = jinja_takes(parser, "not");
    jinja_node *node = jinja_parse_name(parser, NODE_BUILTIN, subject);
    node->builtin = jinja_find_test(node->value);
    if (jinja_takes(parser, "(")) {
        node->second = parse_items(parser, parse_argument, ")");
    } else if (sees_test_argument(parser)) {
        node->second = parse_postfixes(parser, parse_primary(parser));
    }
    return is_negated ? jinja_new_node(parser, NODE_NOT, node) : node;
}

static jinja_node *parse_signed(jinja_parser *parser) {
    const bool is_negative = jinja_takes(parser, "-");
    if (!is_negative && !jinja_takes(parser, "+")) {
        return parse_postfixes(parser, parse_primary(parser));
    }
    jinja_enter(parser->state);
    jinja_node *operand = parse_signed(parser);
    jinja_leave(parser->state);
    return binary(parser, is_negative ? JINJA_SUBTRACT : JINJA_ADD,
                  constant(parser, jinja_integer(0)), operand);
}

static jinja_node *parse_filtered(jinja_parser *parser) {
    for (jinja_node *node = parse_signed(parser);;) {
        if (jinja_takes(parser, "|")) {
            node = jinja_parse_filter(parser, node);
        } else if (jinja_takes(parser, "is")) {
            node = parse_test(parser, node);
        } else {
            return node;
        }
    }
}

enum {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARE,
    LEVEL_SUM,
    LEVEL_TILDE,
    LEVEL_PRODUCT,
    LEVEL_POWER
};

static const struct {
    const char *word;
    int level;
} operators[] = {
    [JINJA_ADD] = {"+", LEVEL_SUM},
    [JINJA_SUBTRACT] = {"-", LEVEL_SUM},
    [JINJA_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [JINJA_DIVIDE] = {"/", LEVEL_PRODUCT},
    [JINJA_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [JINJA_MODULO] = {"%", LEVEL_PRODUCT},
    [JINJA_POWER] = {"**", LEVEL_POWER},
    [JINJA_CONCATENATE] = {"~", LEVEL_TILDE},
    [JINJA_EQUAL] = {"==", LEVEL_COMPARE},
    [JINJA_UNEQUAL] = {"!=", LEVEL_COMPARE},
    [JINJA_LESS] = {"<", LEVEL_COMPARE},
    [JINJA_AT_MOST] = {"<=", LEVEL_COMPARE},
    [JINJA_GREATER] = {">", LEVEL_COMPARE},
    [JINJA_AT_LEAST] = {">=", LEVEL_COMPARE},
    [JINJA_IN] = {"in", LEVEL_COMPARE},
    [JINJA_NOT_IN] = {"not", LEVEL_COMPARE},
    [JINJA_AND] = {"and", LEVEL_AND},
    [JINJA_OR] = {"or", LEVEL_OR},
};

/* Takes an operator that binds at least as tightly as `level`; -1 if there is none. */
static int take_operator(jinja_parser *parser, int level) {
    for (int i = 0; i < (int)COUNT_OF(operators); i++) {
        if (operators[i].level < level || !jinja_takes(parser, operators[i].word)) continue;
        if (i == JINJA_NOT_IN) jinja_expect(parser, "in");
        return i;
    }
    return -1;
}

static jinja_node *parse_operators(jinja_parser *parser, int level) {
    jinja_enter(parser->state);
    jinja_node *node = level <= LEVEL_NOT && jinja_takes(parser, "not")
                           ? jinja_new_node(parser, NODE_NOT, parse_operators(parser, LEVEL_NOT))
                           : parse_filtered(parser);
    jinja_node *compared = NULL;
    for (int operation; (operation = take_operator(parser, level)) >= 0;) {
        jinja_node *right = parse_operators(parser, operators[operation].level + 1);
        const bool is_comparison = operators[operation].level == LEVEL_COMPARE;
        /* a < b < c means a < b and b < c. */
        node = is_comparison && compared
                   ? binary(parser, JINJA_AND, node, binary(parser, operation, compared, right))
                   : binary(parser, operation, node, right);
        compared = is_comparison ? right : NULL;
    }
    jinja_leave(parser->state);
    return node;
}

jinja_node *jinja_parse_disjunction(jinja_parser *parser) {
    return parse_operators(parser, LEVEL_OR);
}

jinja_node *jinja_parse_expression(jinja_parser *parser) {
    jinja_node *node = jinja_parse_disjunction(parser);
    jinja_enter(parser->state);
    while (jinja_takes(parser, "if")) {
        jinja_node *value = node;
        node = jinja_new_node(parser, NODE_CONDITIONAL, jinja_parse_disjunction(parser));
        node->second = value;
        node->third = jinja_takes(parser, "else")
                          ? jinja_parse_expression(parser)
                          : constant(parser, jinja_of_kind(JINJA_UNDEFINED));
    }
    jinja_leave(parser->state);
    return node;
}
