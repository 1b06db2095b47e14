#include "run/result.h"

#include <stdlib.h>
#include <string.h>

static json_t *logprob_entry(const run_engine *engine, ingot_logprob entry) {
    const ingot_text text =
        engine->tokenizer ? ingot_token_bytes(engine->tokenizer, entry.token) : (ingot_text){"", 0};
    json_t *bytes = json_array();
    for (size_t i = 0; i < text.size; i++) cli_json_add(bytes, json_integer((uint8_t)text.data[i]));
    return json_pack("{sisosfso}", "id", entry.token, "token", cli_json_text(text), "logprob",
                     (double)entry.logprob, "bytes", bytes);
}

json_t *result_logprobs(const run_engine *engine, const ingot_completion *completion) {
    json_t *tokens = json_array();
    const size_t width = (size_t)completion->logprobs_per_token;
    for (size_t i = 0; i < completion->tokens.count; i++) {
        const ingot_logprob *row = completion->logprobs + i * width;
        json_t *token = logprob_entry(engine, row[0]), *best = json_array();
        for (size_t rank = 1; rank < width; rank++)
            cli_json_add(best, logprob_entry(engine, row[rank]));
        cli_json_put(token, "top_logprobs", best);
        cli_json_add(tokens, token);
    }
    return tokens;
}

json_t *result_text(const ingot_bytes *bytes) { return cli_json_text(text_of_bytes(*bytes)); }

const char *result_finish_reason(const ingot_completion *completion) {
    return completion->finish == INGOT_FINISHED_STOP ? "stop" : "length";
}

json_t *result_add(json_t *object, const run_engine *engine, const run_task *task, int index) {
    const ingot_completion *completion = task->completions[index];
    json_t *ids = json_array();
    for (size_t i = 0; i < completion->tokens.count; i++) {
        cli_json_add(ids, json_integer(completion->tokens.ids[i]));
    }
    cli_json_put(object, "text", result_text(&completion->text));
    cli_json_put(object, "reasoning", result_text(&completion->reasoning));
    cli_json_put(object, "tokens", ids);
    cli_json_put(object, "prompt_tokens", json_integer((json_int_t)task->prompt.count));
    cli_json_put(object, "completion_tokens", json_integer((json_int_t)completion->tokens.count));
    cli_json_put(object, "finish_reason", json_string(result_finish_reason(completion)));
    cli_json_put(object, "seed", json_integer((json_int_t)task->request.sampling.seed + index));
    cli_json_put(object, "index", json_integer(index));
    if (completion->breaks_grammar) cli_json_put(object, "incomplete", json_true());
    if (task->request.wants_logprobs)
        cli_json_put(object, "logprobs", result_logprobs(engine, completion));
    return object;
}

void result_append_line(ingot_bytes *lines, json_t *object, size_t flags) {
    char *text = json_dumps(object, flags);
    json_decref(object);
    if (!text) cli_die("out of memory");
    ingot_error error;
    CLI_CHECK(ingot_bytes_append(lines, text, strlen(text), &error) &&
                  ingot_bytes_append(lines, "\n", 1, &error),
              &error);
    free(text);
}
