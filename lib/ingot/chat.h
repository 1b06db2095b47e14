/* Chat templates: messages to the prompt that a model was trained on. */
#ifndef INGOT_CHAT_H
#define INGOT_CHAT_H

#include "ingot/base.h"

typedef struct ingot_chat_template ingot_chat_template;

/* `source` is Jinja, as in a file's tokenizer.chat_template. It is copied. */
ingot_chat_template *ingot_chat_template_parse(ingot_text source, ingot_error *error);
void ingot_chat_template_free(ingot_chat_template *chat);

typedef struct {
    ingot_text role, content;
} ingot_chat_message;

/* Whether it is exactly "user", "assistant" or another role that templates commonly know. */
bool ingot_chat_role_is_usual(ingot_text role);

typedef struct {
    const ingot_chat_message *messages; /* any bytes */
    size_t message_count;
    /* Empty, or a JSON object of template variables such as "tools" and "enable_thinking". Its
     * "messages", if present, stand in for the array above. */
    ingot_text variables;
    ingot_text bos_token, eos_token;
    bool add_generation_prompt;
} ingot_chat_request;

/* Appends what transformers' apply_chat_template gives. `is_literal`, unless NULL, gets a byte for
 * each byte of the prompt, non-zero where that came from a message or a tool, for
 * ingot_tokenize_marked. */
bool ingot_chat_render(const ingot_chat_template *chat, const ingot_chat_request *request,
                       ingot_bytes *prompt, ingot_bytes *is_literal, ingot_error *error);

#endif
