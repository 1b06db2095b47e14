/* Tokens to statement trees. */
#include "text/jinja/syntax.h"

static jinja_node *parse_statements(jinja_parser *parser);

static void expect_close(jinja_parser *parser) {
    if (parser->token->kind != TOKEN_CLOSE) jinja_fail_expected(parser, "the end of the tag");
    parser->token++;
}

/* From the end of one tag to the word of the tag that ends the body. */
static jinja_node *parse_body(jinja_parser *parser) {
    jinja_takes(parser, ":");
    expect_close(parser);
    return parse_statements(parser);
}

/* A body whose output becomes a value, so `break` cannot leave it. */
static jinja_node *parse_closed_body(jinja_parser *parser, const char *end) {
    const bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = false;
    jinja_node *body = parse_body(parser);
    parser->is_in_loop = was_in_loop;
    jinja_expect(parser, end);
    return body;
}

static jinja_node *parse_target(jinja_parser *parser) {
    if (!jinja_takes(parser, "(")) {
        jinja_node *name = jinja_parse_name(parser, NODE_NAME, NULL);
        return jinja_takes(parser, ".") ? jinja_parse_name(parser, NODE_ATTRIBUTE, name) : name;
    }
    jinja_enter(parser->state);
    jinja_node *inner = jinja_parse_tuple(parser, parse_target);
    jinja_leave(parser->state);
    jinja_expect(parser, ")");
    return inner;
}

static jinja_node *parse_if(jinja_parser *parser) {
    jinja_node *node = jinja_new_node(parser, NODE_IF, NULL), **tail = &node->first;
    do {
        *tail =
            jinja_new_node(parser, NODE_BRANCH, jinja_parse_tuple(parser, jinja_parse_expression));
        (*tail)->second = parse_body(parser);
        tail = &(*tail)->next;
    } while (jinja_takes(parser, "elif"));
    if (jinja_takes(parser, "else")) {
        *tail = jinja_new_node(parser, NODE_BRANCH, NULL);
        (*tail)->second = parse_body(parser);
    }
    jinja_expect(parser, "endif");
    return node;
}

static jinja_node *parse_for(jinja_parser *parser) {
    jinja_node *each = jinja_new_node(parser, NODE_EACH, jinja_parse_tuple(parser, parse_target));
    jinja_node *node = jinja_new_node(parser, NODE_FOR, each);
    node->value = jinja_string_of(parser->state, "loop");
    jinja_expect(parser, "in");
    each->second = jinja_parse_tuple(parser, jinja_parse_disjunction);
    if (jinja_takes(parser, "if")) each->third = jinja_parse_expression(parser);
    const bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = true;
    node->second = parse_body(parser);
    parser->is_in_loop = was_in_loop;
    if (jinja_takes(parser, "else")) node->third = parse_body(parser);
    jinja_expect(parser, "endfor");
    return node;
}

/* Filters, then the body whose output they take. */
static jinja_node *parse_capture(jinja_parser *parser, bool starts_with_filter, const char *end) {
    jinja_node *capture = jinja_new_node(parser, NODE_CAPTURE, NULL);
    jinja_node *value = starts_with_filter ? jinja_parse_filter(parser, capture) : capture;
    while (jinja_takes(parser, "|")) value = jinja_parse_filter(parser, value);
    capture->first = parse_closed_body(parser, end);
    return value;
}

static jinja_node *parse_set(jinja_parser *parser) {
    jinja_node *node = jinja_new_node(parser, NODE_SET, jinja_parse_tuple(parser, parse_target));
    node->second = jinja_takes(parser, "=") ? jinja_parse_tuple(parser, jinja_parse_expression)
                                            : parse_capture(parser, false, "endset");
    return node;
}

static jinja_node *parse_with(jinja_parser *parser) {
    jinja_node *node = jinja_new_node(parser, NODE_WITH, NULL);
    for (jinja_node **tail = &node->first; parser->token->kind != TOKEN_CLOSE;
         tail = &(*tail)->next) {
        if (node->first) jinja_expect(parser, ",");
        *tail = jinja_new_node(parser, NODE_SET, parse_target(parser));
        jinja_expect(parser, "=");
        (*tail)->second = jinja_parse_expression(parser);
    }
    node->second = parse_body(parser);
    jinja_expect(parser, "endwith");
    return node;
}

/* What follows the opening parenthesis. */
static jinja_node *parse_parameters(jinja_parser *parser) {
    jinja_node *first = NULL;
    for (jinja_node **tail = &first; !jinja_takes(parser, ")"); tail = &(*tail)->next) {
        if (first) jinja_expect(parser, ",");
        *tail = jinja_parse_name(parser, NODE_KEYWORD, NULL);
        if (jinja_takes(parser, "=")) (*tail)->first = jinja_parse_expression(parser);
    }
    return first;
}

static void parse_macro_body(jinja_parser *parser, jinja_node *macro, const char *end) {
    const bool saw_extras = parser->saw_extras;
    parser->saw_extras = false;
    macro->second = parse_closed_body(parser, end);
    macro->takes_extras = parser->saw_extras;
    parser->saw_extras |= saw_extras;
}

static jinja_node *parse_macro(jinja_parser *parser) {
    jinja_node *node = jinja_new_node(parser, NODE_SET, jinja_parse_name(parser, NODE_NAME, NULL));
    jinja_expect(parser, "(");
    node->second = jinja_new_node(parser, NODE_MACRO, parse_parameters(parser));
    parse_macro_body(parser, node->second, "endmacro");
    return node;
}

/* The body becomes a macro, passed as the argument `caller`. */
static jinja_node *parse_call_block(jinja_parser *parser) {
    jinja_node *macro = jinja_new_node(parser, NODE_MACRO,
                                       jinja_takes(parser, "(") ? parse_parameters(parser) : NULL);
    jinja_node *call = jinja_parse_expression(parser);
    if (call->kind != NODE_CALL) jinja_fail_expected(parser, "a call");
    parse_macro_body(parser, macro, "endcall");
    jinja_node *caller = jinja_new_node(parser, NODE_KEYWORD, macro);
    caller->value = jinja_string_of(parser->state, "caller");
    caller->next = call->second;
    call->second = caller;
    return jinja_new_node(parser, NODE_PRINT, call);
}

static jinja_node *parse_tag(jinja_parser *parser) {
    if (jinja_takes(parser, "if")) return parse_if(parser);
    if (jinja_takes(parser, "for")) return parse_for(parser);
    if (jinja_takes(parser, "set")) return parse_set(parser);
    if (jinja_takes(parser, "with")) return parse_with(parser);
    if (jinja_takes(parser, "macro")) return parse_macro(parser);
    if (jinja_takes(parser, "call")) return parse_call_block(parser);
    if (jinja_takes(parser, "filter")) {
        return jinja_new_node(parser, NODE_PRINT, parse_capture(parser, true, "endfilter"));
    }
    if (jinja_takes(parser, "generation")) {
        return jinja_new_node(parser, NODE_PRINT, parse_capture(parser, false, "endgeneration"));
    }
    if (parser->is_in_loop) {
        if (jinja_takes(parser, "break")) return jinja_new_node(parser, NODE_BREAK, NULL);
        if (jinja_takes(parser, "continue")) return jinja_new_node(parser, NODE_CONTINUE, NULL);
    }
    return NULL;
}

/* Stops at the end, or at the word of a tag that starts no statement, such as `endif`. */
static jinja_node *parse_statements(jinja_parser *parser) {
    jinja_enter(parser->state);
    jinja_node *first = NULL;
    for (jinja_node **tail = &first; parser->token->kind != TOKEN_END; tail = &(*tail)->next) {
        const jinja_token *token = parser->token++;
        if (token->kind == TOKEN_TEXT) {
            *tail = jinja_new_node(parser, NODE_PRINT, jinja_new_node(parser, NODE_CONSTANT, NULL));
            (*tail)->first->value = token->value;
            continue;
        }
        *tail = token->kind == TOKEN_TAG_OPEN
                    ? parse_tag(parser)
                    : jinja_new_node(parser, NODE_PRINT,
                                     jinja_parse_tuple(parser, jinja_parse_expression));
        if (!*tail) break;
        expect_close(parser);
    }
    jinja_leave(parser->state);
    return first;
}

const jinja_node *jinja_parse(jinja_state *state, ingot_text source) {
    jinja_parser parser = {.state = state, .token = jinja_tokenize(state, source)};
    const jinja_node *statements = parse_statements(&parser);
    if (parser.token->kind != TOKEN_END) jinja_fail_expected(&parser, "a supported statement");
    return statements;
}
