/* The values of expressions. */
#include "text/jinja/syntax.h"

static jinja_value look_up(jinja_state *state, const jinja_scope *scope, jinja_value name) {
    for (; scope; scope = scope->parent) {
        const jinja_value *value = jinja_dict_find(state, &scope->variables, name);
        if (value) return *value;
        jinja_spend(state, 1);
    }
    const jinja_builtin *function = jinja_find_function(name);
    if (function) return (jinja_value){.kind = JINJA_FUNCTION, .function = function};
    return (jinja_value){.kind = JINJA_UNDEFINED, .count = name.count, .chars = name.chars};
}

static jinja_value evaluate_list(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    size_t count = 0;
    for (const jinja_node *item = node->first; item; item = item->next) count++;
    jinja_buffer list = {0};
    jinja_value *items = jinja_extend(state, &list, count, sizeof *items);
    for (const jinja_node *item = node->first; item; item = item->next) {
        *items++ = jinja_evaluate(state, scope, item);
    }
    return jinja_list(&list, node->kind == NODE_TUPLE ? JINJA_TUPLE : JINJA_PLAIN);
}

static jinja_value evaluate_dict(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    const jinja_value result = jinja_new_dict(state);
    for (const jinja_node *pair = node->first; pair; pair = pair->next->next) {
        const jinja_value key = jinja_evaluate(state, scope, pair);
        jinja_dict_set(state, result.dict, key, jinja_evaluate(state, scope, pair->next));
    }
    return result;
}

/* Not inlined, so that deep expressions do not carry its arrays in every frame. */
static __attribute__((noinline)) jinja_value evaluate_call(jinja_state *state, jinja_scope *scope,
                                                           const jinja_node *node) {
    const jinja_value subject = jinja_evaluate(state, scope, node->first);
    jinja_value first_few[JINJA_MAX_PARAMETERS];
    jinja_buffer positional = {.items = first_few, .capacity = COUNT_OF(first_few)};
    jinja_call call = {.self = subject};
    for (const jinja_node *argument = node->second; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD) {
            jinja_dict_set(state, &call.named, argument->value,
                           jinja_evaluate(state, scope, argument->first));
        } else {
            jinja_push(state, &positional, jinja_evaluate(state, scope, argument));
        }
    }
    call.positional = jinja_list(&positional, JINJA_TUPLE);
    state->line = node->line;
    if (node->kind == NODE_BUILTIN) return jinja_invoke(state, node->builtin, node->value, &call);
    if (subject.kind == JINJA_MACRO) return jinja_call_macro(state, subject, &call);
    if (subject.kind != JINJA_FUNCTION) jinja_fail_type(state, subject, "a function");
    if (subject.self) call.self = *subject.self;
    return jinja_invoke(state, subject.function, node->value, &call);
}

static jinja_value evaluate_binary(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    const jinja_value left = jinja_evaluate(state, scope, node->first);
    const bool is_lazy = node->kind == NODE_BINARY && node->operation >= JINJA_AND;
    if (is_lazy && jinja_truth(left) == (node->operation == JINJA_OR)) return left;
    const jinja_value right = jinja_evaluate(state, scope, node->second);
    if (is_lazy) return right;
    if (node->kind == NODE_BINARY) return jinja_operate(state, node->operation, left, right);
    if (node->kind == NODE_ITEM) return jinja_item(state, left, right);
    const jinja_value stop = jinja_evaluate(state, scope, node->second->next);
    return jinja_slice(state, left, right, stop,
                       jinja_evaluate(state, scope, node->second->next->next));
}

static jinja_value evaluate_node(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    switch (node->kind) {
    case NODE_NAME: return look_up(state, scope, node->value);
    case NODE_LIST:
    case NODE_TUPLE: return evaluate_list(state, scope, node);
    case NODE_DICT: return evaluate_dict(state, scope, node);
    case NODE_ATTRIBUTE:
        return jinja_attribute(state, jinja_evaluate(state, scope, node->first), node->value);
    case NODE_ITEM:
    case NODE_SLICE:
    case NODE_BINARY: return evaluate_binary(state, scope, node);
    case NODE_CALL:
    case NODE_BUILTIN: return evaluate_call(state, scope, node);
    case NODE_NOT: return jinja_boolean(!jinja_truth(jinja_evaluate(state, scope, node->first)));
    case NODE_CONDITIONAL:
        return jinja_evaluate(
            state, scope,
            jinja_truth(jinja_evaluate(state, scope, node->first)) ? node->second : node->third);
    case NODE_CAPTURE: return jinja_capture(state, scope, node->first);
    case NODE_MACRO:
        for (jinja_scope *outer = scope; outer && !outer->is_captured; outer = outer->parent) {
            outer->is_captured = true;
        }
        return (jinja_value){.kind = JINJA_MACRO, .macro = node, .closure = scope};
    default: return node->value;
    }
}

jinja_value jinja_evaluate(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    state->line = node->line;
    jinja_enter(state);
    const jinja_value value = evaluate_node(state, scope, node);
    jinja_leave(state);
    return value;
}
