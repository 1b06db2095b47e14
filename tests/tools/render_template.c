/* Renders chat templates for the tests. Each line of standard input is {"template", "variables"},
 * and gets a line of {"prompt", "literal"} or {"error"}. "literal" is the prompt with a dot for
 * each byte that did not come from a message. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "ingot/chat.h"

static json_t *answer(const json_t *job) {
    const json_t *source = json_object_get(job, "template");
    char *variables = json_dumps(json_object_get(job, "variables"), 0);
    const ingot_chat_request request = {.variables = ingot_text_of(variables ? variables : "")};
    ingot_error error;
    ingot_bytes prompt = {0}, marks = {0};
    ingot_chat_template *chat = ingot_chat_template_parse(
        (ingot_text){json_string_value(source), json_string_length(source)}, &error);
    json_t *result = NULL;
    if (chat && ingot_chat_render(chat, &request, &prompt, &marks, &error)) {
        for (size_t i = 0; i < marks.size; i++)
            marks.data[i] = marks.data[i] ? prompt.data[i] : '.';
        result = json_pack("{ss%ss%}", "prompt", prompt.data, prompt.size, "literal", marks.data,
                           marks.size);
    } else {
        result = json_pack("{ss}", "error", error.message);
    }
    ingot_bytes_free(&prompt);
    ingot_bytes_free(&marks);
    ingot_chat_template_free(chat);
    free(variables);
    return result;
}

int main(void) {
    for (json_t *job; (job = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *result = answer(job);
        json_dumpf(result, stdout, 0);
        putchar('\n');
        json_decref(result);
        json_decref(job);
    }
    return 0;
}
