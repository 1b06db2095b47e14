/* Running statements, and the scopes that they open. */
#include "text/jinja/syntax.h"

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static flow execute(jinja_state *state, jinja_scope *scope, const jinja_node *statements,
                    jinja_buffer *output);

static jinja_scope *open_scope(jinja_state *state, jinja_scope *parent) {
    jinja_scope *scope = state->spare_scopes;
    if (scope) {
        state->spare_scopes = scope->parent;
    } else {
        scope = jinja_new(state, sizeof *scope);
    }
    scope->parent = parent;
    return scope;
}

/* Keeps the scope for reuse, so that a loop's memory does not grow with its turns. */
static void close_scope(jinja_state *state, jinja_scope *scope) {
    if (scope->is_captured) return;
    if (scope->variables.slots) {
        jinja_spend_scan(state, scope->variables.capacity);
        for (size_t i = 0; i < 2 * scope->variables.capacity; i++) scope->variables.slots[i] = 0;
    }
    scope->variables.count = 0;
    scope->parent = state->spare_scopes;
    state->spare_scopes = scope;
}

static flow execute_and_close(jinja_state *state, jinja_scope *scope, const jinja_node *statements,
                              jinja_buffer *output) {
    const flow result = execute(state, scope, statements, output);
    close_scope(state, scope);
    return result;
}

static void assign(jinja_state *state, jinja_scope *scope, const jinja_node *target,
                   jinja_value value) {
    if (target->kind == NODE_NAME) {
        jinja_dict_set(state, &scope->variables, target->value, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        const jinja_value object = jinja_evaluate(state, scope, target->first);
        if (object.kind != JINJA_NAMESPACE) jinja_fail_type(state, object, "a namespace");
        jinja_dict_set(state, object.dict, target->value, value);
    } else {
        const jinja_value list = jinja_iterate(state, value);
        const jinja_node *part = target->first;
        size_t used = 0;
        for (; part && used < list.count; part = part->next) {
            assign(state, scope, part, list.items[used++]);
        }
        if (part || used < list.count)
            jinja_fail(state, "cannot unpack %u values here", list.count);
    }
}

static jinja_value loop_items(jinja_state *state, jinja_scope *scope, const jinja_node *each) {
    const jinja_value list = jinja_iterate(state, jinja_evaluate(state, scope, each->second));
    if (!each->third) return list;
    jinja_buffer kept = {0};
    jinja_scope *inner = open_scope(state, scope);
    for (size_t i = 0; i < list.count; i++) {
        assign(state, inner, each->first, list.items[i]);
        if (jinja_truth(jinja_evaluate(state, inner, each->third))) {
            jinja_push(state, &kept, list.items[i]);
        }
    }
    close_scope(state, inner);
    return jinja_list(&kept, JINJA_PLAIN);
}

static flow execute_for(jinja_state *state, jinja_scope *scope, const jinja_node *node,
                        jinja_buffer *output) {
    const jinja_value list = loop_items(state, scope, node->first);
    jinja_value loop = {.kind = JINJA_LOOP, .count = list.count, .items = list.items};
    /* Jinja runs `else` unless some turn reached the end of the body. */
    bool runs_else = true;
    for (flow result = FLOW_ON; result != FLOW_BREAK && loop.position < list.count;
         loop.position++) {
        jinja_spend(state, 2);
        jinja_scope *inner = open_scope(state, scope);
        assign(state, inner, node->first->first, list.items[loop.position]);
        jinja_dict_set(state, &inner->variables, node->value, loop);
        result = execute_and_close(state, inner, node->second, output);
        runs_else &= result != FLOW_ON;
    }
    if (!runs_else) return FLOW_ON;
    return execute_and_close(state, open_scope(state, scope), node->third, output);
}

static flow execute_statement(jinja_state *state, jinja_scope *scope, const jinja_node *node,
                              jinja_buffer *output) {
    switch (node->kind) {
    case NODE_IF:
        for (const jinja_node *branch = node->first; branch; branch = branch->next) {
            if (!branch->first || jinja_truth(jinja_evaluate(state, scope, branch->first))) {
                return execute(state, scope, branch->second, output);
            }
        }
        return FLOW_ON;
    case NODE_FOR: return execute_for(state, scope, node, output);
    case NODE_SET:
        assign(state, scope, node->first, jinja_evaluate(state, scope, node->second));
        return FLOW_ON;
    case NODE_WITH: {
        jinja_scope *inner = open_scope(state, scope);
        for (const jinja_node *set = node->first; set; set = set->next) {
            assign(state, inner, set->first, jinja_evaluate(state, scope, set->second));
        }
        return execute_and_close(state, inner, node->second, output);
    }
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    default: jinja_print(state, output, jinja_evaluate(state, scope, node->first)); return FLOW_ON;
    }
}

static flow execute(jinja_state *state, jinja_scope *scope, const jinja_node *statements,
                    jinja_buffer *output) {
    jinja_enter(state);
    flow result = FLOW_ON;
    for (const jinja_node *node = statements; node && result == FLOW_ON; node = node->next) {
        result = execute_statement(state, scope, node, output);
    }
    jinja_leave(state);
    return result;
}

static jinja_value output_of(jinja_state *state, jinja_scope *scope, const jinja_node *statements) {
    jinja_buffer output = {0};
    execute_and_close(state, scope, statements, &output);
    return jinja_string(&output);
}

jinja_value jinja_capture(jinja_state *state, jinja_scope *scope, const jinja_node *statements) {
    return output_of(state, open_scope(state, scope), statements);
}

/* Binds the arguments that no parameter took; `used` positional ones were taken. */
static void bind_extras(jinja_state *state, jinja_scope *scope, const jinja_node *macro,
                        const jinja_call *call, size_t used) {
    jinja_dict unknown = {0};
    for (size_t i = 0; i < call->named.count; i++) {
        const jinja_entry *entry = &call->named.entries[i];
        if (jinja_dict_find(state, &scope->variables, entry->key)) continue;
        jinja_dict_set(state, jinja_string_is(entry->key, "caller") ? &scope->variables : &unknown,
                       entry->key, entry->value);
    }
    if (!macro->takes_extras) {
        if (used == call->positional.count && !unknown.count) return;
        jinja_fail(state, "a macro is given an argument that it does not take");
    }
    jinja_buffer rest = {0};
    while (used < call->positional.count) jinja_push(state, &rest, call->positional.items[used++]);
    const jinja_value kwargs = jinja_new_dict(state);
    *kwargs.dict = unknown;
    jinja_dict_set(state, &scope->variables, jinja_string_of(state, "kwargs"), kwargs);
    jinja_dict_set(state, &scope->variables, jinja_string_of(state, "varargs"),
                   jinja_list(&rest, JINJA_TUPLE));
}

jinja_value jinja_call_macro(jinja_state *state, jinja_value macro, const jinja_call *call) {
    jinja_scope *scope = open_scope(state, macro.closure);
    size_t used = 0;
    for (const jinja_node *parameter = macro.macro->first; parameter; parameter = parameter->next) {
        jinja_spend(state, 1);
        const jinja_value *given = used < call->positional.count
                                       ? &call->positional.items[used++]
                                       : jinja_dict_find(state, &call->named, parameter->value);
        const jinja_value value = given ? *given
                                  : parameter->first
                                      ? jinja_evaluate(state, scope, parameter->first)
                                      : jinja_of_kind(JINJA_UNDEFINED);
        jinja_dict_set(state, &scope->variables, parameter->value, value);
    }
    bind_extras(state, scope, macro.macro, call, used);
    return output_of(state, scope, macro.macro->second);
}

jinja_value jinja_render(jinja_state *state, const jinja_node *statements, jinja_dict variables) {
    jinja_scope *scope = open_scope(state, NULL);
    scope->variables = variables;
    return output_of(state, scope, statements);
}
