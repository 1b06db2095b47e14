/* The input is a chat template. */
#include <stdlib.h>

#include "ingot/chat.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const ingot_chat_message messages[] = {
        {ingot_text_of("system"), ingot_text_of(" Gr\xC3\xBC\xC3\x9F,\n\xFF<s> ")},
        {ingot_text_of("user"), ingot_text_of("")}};
    const ingot_chat_request request = {
        .messages = messages,
        .message_count = 2,
        .variables = ingot_text_of("{\"tools\": [{\"a\": [1, 2.5, null], \"b\": {}}]}")};
    ingot_error error;
    ingot_bytes prompt = {0}, is_literal = {0};
    ingot_chat_template *chat =
        ingot_chat_template_parse((ingot_text){(const char *)data, size}, &error);
    if (chat && ingot_chat_render(chat, &request, &prompt, &is_literal, &error) &&
        prompt.size != is_literal.size)
        abort();
    ingot_bytes_free(&prompt);
    ingot_bytes_free(&is_literal);
    ingot_chat_template_free(chat);
    return 0;
}
