/* Gives a template the variables that transformers does, and marks what came from messages. */
#include "ingot/chat.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/json.h"
#include "text/jinja/syntax.h"

/* ingot-template(7) states these. A render's allowances grow with its input. */
enum {
    LARGEST_SOURCE = 1 << 20,
    PARSE_DEPTH = 256,
    RENDER_DEPTH = 1024,
#ifdef INGOT_FUZZING /* an endless template would take up the fuzzer's time */
    BASE_STEPS = 30000,
    BASE_MEMORY = 1 << 20,
#else
    BASE_STEPS = 30000000,
    BASE_MEMORY = 384 << 20,
#endif
    ALLOWANCE_PER_INPUT_BYTE = 256,
    MESSAGE_OVERHEAD = 32 /* what a message would add to its size as JSON */
};

struct ingot_chat_template {
    jinja_state state; /* its arena holds the tree */
    const jinja_node *statements;
};

static jinja_state new_state(size_t input_size, int depth, ingot_error *error) {
    return (jinja_state){.error = error,
                         .memory_left = BASE_MEMORY + input_size * ALLOWANCE_PER_INPUT_BYTE,
                         .steps_left = BASE_STEPS + input_size * ALLOWANCE_PER_INPUT_BYTE,
                         .depth_left = depth};
}

static bool parse(ingot_chat_template *chat, ingot_text source) {
    if (setjmp(chat->state.escape)) return false;
    if (source.size > LARGEST_SOURCE) {
        jinja_fail(&chat->state, "%zu bytes is over the limit of %d", source.size, LARGEST_SOURCE);
    }
    chat->statements = jinja_parse(&chat->state, source);
    return true;
}

ingot_chat_template *ingot_chat_template_parse(ingot_text source, ingot_error *error) {
    ingot_chat_template *chat = memory_new(1, sizeof *chat, error);
    if (!chat) return NULL;
    chat->state = new_state(0, PARSE_DEPTH, error);
    if (parse(chat, source)) return chat;
    error_prefix(error, "chat template");
    ingot_chat_template_free(chat);
    return NULL;
}

void ingot_chat_template_free(ingot_chat_template *chat) {
    if (!chat) return;
    jinja_release(&chat->state);
    free(chat);
}

static jinja_value from_text(jinja_state *state, ingot_text utf8, jinja_char mark) {
    jinja_buffer text = {0};
    jinja_put_utf8(state, &text, utf8, mark);
    return jinja_string(&text);
}

static jinja_value from_json(jinja_state *state, json_t *json, jinja_char mark) {
    jinja_enter(state);
    jinja_value value = jinja_of_kind(JINJA_NONE);
    if (json_is_object(json)) {
        value = jinja_new_dict(state);
        const char *key;
        json_t *member;
        json_object_foreach(json, key, member) {
            const jinja_value name = from_text(state, ingot_text_of(key), mark);
            jinja_dict_set(state, value.dict, name, from_json(state, member, mark));
        }
    } else if (json_is_array(json)) {
        jinja_buffer list = {0};
        for (size_t i = 0; i < json_array_size(json); i++) {
            jinja_push(state, &list, from_json(state, json_array_get(json, i), mark));
        }
        value = jinja_list(&list, JINJA_PLAIN);
    } else if (json_is_string(json)) {
        value = from_text(state, text_of_json(json), mark);
    } else if (json_is_integer(json)) {
        value = jinja_integer(json_integer_value(json));
    } else if (json_is_real(json)) {
        value = jinja_float(json_real_value(json));
    } else if (json_is_boolean(json)) {
        value = jinja_boolean(json_is_true(json));
    }
    jinja_leave(state);
    return value;
}

static void set(jinja_state *state, jinja_dict *dict, const char *name, jinja_value value) {
    jinja_dict_set(state, dict, jinja_string_of(state, name), value);
}

static jinja_value from_messages(jinja_state *state, const ingot_chat_request *request) {
    jinja_buffer list = {0};
    for (size_t i = 0; i < request->message_count; i++) {
        const ingot_chat_message *given = &request->messages[i];
        const jinja_value message = jinja_new_dict(state);
        set(state, message.dict, "role", from_text(state, given->role, JINJA_LITERAL));
        set(state, message.dict, "content", from_text(state, given->content, JINJA_LITERAL));
        jinja_push(state, &list, message);
    }
    return jinja_list(&list, JINJA_PLAIN);
}

static const char *const usual_roles[] = {"system", "developer", "user",    "assistant",  "model",
                                          "tool",   "function",  "ipython", "observation"};

bool ingot_chat_role_is_usual(ingot_text role) {
    for (size_t i = 0; i < COUNT_OF(usual_roles); i++) {
        if (ingot_text_is(role, usual_roles[i])) return true;
    }
    return false;
}

/* Templates build markers from roles, as in '<|' + role + '|>'. So the usual roles are not
 * literal, while any other, such as "end", still cannot make a marker. */
static void unmark_usual_roles(jinja_state *state, jinja_value messages) {
    const jinja_value key = jinja_string_of(state, "role");
    for (size_t i = 0; messages.kind == JINJA_LIST && i < messages.count; i++) {
        if (messages.items[i].kind != JINJA_DICT) continue;
        jinja_value *role = jinja_dict_find(state, messages.items[i].dict, key);
        for (size_t r = 0; role && r < COUNT_OF(usual_roles); r++) {
            if (jinja_string_is(*role, usual_roles[r]))
                *role = jinja_string_of(state, usual_roles[r]);
        }
    }
}

static jinja_dict gather_variables(jinja_state *state, const ingot_chat_request *request,
                                   json_t *given) {
    jinja_dict variables = {0};
    set(state, &variables, "messages", from_messages(state, request));
    set(state, &variables, "tools", jinja_of_kind(JINJA_NONE));
    set(state, &variables, "documents", jinja_of_kind(JINJA_NONE));
    set(state, &variables, "add_generation_prompt", jinja_boolean(request->add_generation_prompt));
    if (request->bos_token.size)
        set(state, &variables, "bos_token", from_text(state, request->bos_token, 0));
    if (request->eos_token.size)
        set(state, &variables, "eos_token", from_text(state, request->eos_token, 0));
    const char *key;
    json_t *member;
    json_object_foreach(given, key, member) {
        const ingot_text name = ingot_text_of(key);
        const bool is_literal = ingot_text_is(name, "messages") || ingot_text_is(name, "tools") ||
                                ingot_text_is(name, "documents");
        set(state, &variables, key, from_json(state, member, is_literal ? JINJA_LITERAL : 0));
    }
    unmark_usual_roles(state,
                       *jinja_dict_find(state, &variables, jinja_string_of(state, "messages")));
    return variables;
}

static bool append_output(jinja_state *state, jinja_value output, ingot_bytes *prompt,
                          ingot_bytes *is_literal) {
    char *bytes = jinja_allocate(state, (size_t)output.count * 4);
    char *marks = jinja_allocate(state, (size_t)output.count * 4);
    size_t size = 0;
    for (size_t i = 0; i < output.count; i++) {
        const size_t end = size + jinja_encode(output.chars[i], bytes + size);
        while (size < end) marks[size++] = (output.chars[i] & JINJA_LITERAL) != 0;
    }
    return ingot_bytes_append(prompt, bytes, size, state->error) &&
           (!is_literal || ingot_bytes_append(is_literal, marks, size, state->error));
}

static bool render(jinja_state *state, const jinja_node *statements,
                   const ingot_chat_request *request, json_t *given, ingot_bytes *prompt,
                   ingot_bytes *is_literal) {
    if (setjmp(state->escape)) return false;
    const jinja_value output =
        jinja_render(state, statements, gather_variables(state, request, given));
    return append_output(state, output, prompt, is_literal);
}

bool ingot_chat_render(const ingot_chat_template *chat, const ingot_chat_request *request,
                       ingot_bytes *prompt, ingot_bytes *is_literal, ingot_error *error) {
    json_t *given = NULL;
    if (request->variables.size) {
        json_error_t fault;
        given =
            json_loadb(request->variables.data, request->variables.size, JSON_ALLOW_NUL, &fault);
        if (!given) return FAIL(error, "template variables: %s", fault.text);
    }
    if (given && !json_is_object(given)) {
        json_decref(given);
        return FAIL(error, "template variables: not a JSON object");
    }
    size_t input_size = request->variables.size;
    for (size_t i = 0; i < request->message_count; i++) {
        input_size += request->messages[i].content.size + MESSAGE_OVERHEAD;
    }
    jinja_state state = new_state(input_size, RENDER_DEPTH, error);
    const bool is_rendered = render(&state, chat->statements, request, given, prompt, is_literal);
    jinja_release(&state);
    json_decref(given);
    return is_rendered || FAIL_WITHIN(error, "chat template");
}
