#include "run/openai.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "run/result.h"

static bool is_string(const json_t *value, const char *text) {
    return json_is_string(value) && !strcmp(json_string_value(value), text);
}

static bool is_absent(const json_t *value) { return !value || json_is_null(value); }

static bool read_envelope(batch_record *record, ingot_error *error) {
    const json_t *url = json_object_get(record->line, "url");
    const json_t *body = json_object_get(record->line, "body");
    const bool is_text = is_absent(url) ? !is_absent(json_object_get(body, "prompt"))
                                        : is_string(url, "/v1/completions");
    record->format = is_text ? RECORD_OPENAI_TEXT : RECORD_OPENAI_CHAT;
    if (!is_text && !is_absent(url) && !is_string(url, "/v1/chat/completions")) {
        return FAIL(error, "url: expected /v1/chat/completions or /v1/completions");
    }
    const char *key;
    json_t *value;
    json_object_foreach(record->line, key, value) {
        if (!cli_is_among(key, "custom_id|method|url|body")) {
            return FAIL(error, "unknown key '%s' beside \"custom_id\" and \"body\"", key);
        }
        if (!strcmp(key, "method") && !is_string(value, "POST")) {
            return FAIL(error, "method: expected POST");
        }
    }
    return json_is_object(body) || FAIL(error, "body: expected an object");
}

static bool translate_format(json_t *fields, const json_t *format, ingot_error *error) {
    const json_t *type = json_object_get(format, "type");
    if (is_string(type, "text")) return true;
    json_t *schema = json_object_get(json_object_get(format, "json_schema"), "schema");
    if (is_string(type, "json_schema") && schema) {
        json_object_set(fields, "json_schema", schema);
        return true;
    }
    if (!is_string(type, "json_object")) {
        return FAIL(error,
                    "response_format: expected text, json_object, or json_schema with a "
                    "\"schema\"");
    }
    schema = json_object_get(format, "schema");
    json_object_set_new(fields, "json_schema",
                        schema ? json_incref(schema) : json_pack("{ss}", "type", "object"));
    return true;
}

static bool translate_key(json_t *fields, const json_t *body, const char *key, json_t *value,
                          ingot_error *error) {
    /* These say nothing about the completion. The command line has chosen the model. */
    if (json_is_null(value) || cli_is_among(key, "model|user|metadata|store|service_tier")) {
        return true;
    }
    if (cli_is_among(key, "stream|echo|tools|tool_choice|functions|suffix|best_of")) {
        return json_is_false(value) || FAIL(error, "%s: not supported", key);
    }
    if (!strcmp(key, "response_format")) return translate_format(fields, value, error);
    if (!strcmp(key, "top_logprobs")) {
        return json_is_true(json_object_get(body, "logprobs")) ||
               FAIL(error, "top_logprobs needs \"logprobs\": true");
    }
    if (!strcmp(key, "logprobs") && json_is_boolean(value)) {
        json_t *count = json_object_get(body, "top_logprobs");
        if (json_is_false(value)) return true;
        json_object_set_new(fields, key, is_absent(count) ? json_integer(0) : json_incref(count));
        return true;
    }
    json_object_set(fields, strcmp(key, "n") ? key : "count", value);
    return true;
}

bool openai_translate(batch_record *record, json_t **fields, ingot_error *error) {
    if (!read_envelope(record, error)) return false;
    *fields = json_pack("{sb}", "raw", record->format == RECORD_OPENAI_TEXT);
    if (json_array_append_new(record->kept, *fields)) cli_die("out of memory");
    json_t *body = json_object_get(record->line, "body"), *value;
    const char *key;
    json_object_foreach(body, key, value) {
        if (!translate_key(*fields, body, key, value, error)) return false;
    }
    return true;
}

/* The older endpoint lists each field of the tokens separately. */
static json_t *text_logprobs(json_t *entries) {
    json_t *tokens = json_array(), *logprobs = json_array(), *alternatives = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *ranked = json_object_get(entry, "top_logprobs");
        json_t *best = json_object();
        for (size_t rank = 0; rank < json_array_size(ranked); rank++) {
            const json_t *other = json_array_get(ranked, rank);
            const char *text = json_string_value(json_object_get(other, "token"));
            if (json_object_get(best, text)) continue;
            json_object_set(best, text, json_object_get(other, "logprob"));
        }
        json_array_append(tokens, json_object_get(entry, "token"));
        json_array_append(logprobs, json_object_get(entry, "logprob"));
        json_array_append_new(alternatives, best);
    }
    json_decref(entries);
    return json_pack("{sososo}", "tokens", tokens, "token_logprobs", logprobs, "top_logprobs",
                     alternatives);
}

static json_t *choice(const batch_record *record, const run_engine *engine, int index) {
    const ingot_completion *completion = record->task.completions[index];
    const bool is_chat = record->format == RECORD_OPENAI_CHAT;
    json_t *text = result_text(&completion->text), *logprobs = json_null();
    if (is_chat) {
        text = json_pack("{sssoso*}", "role", "assistant", "content", text, "reasoning_content",
                         completion->reasoning.size ? result_text(&completion->reasoning) : NULL);
    }
    if (record->task.request.wants_logprobs) {
        logprobs = result_logprobs(engine, completion);
        logprobs = is_chat ? json_pack("{so}", "content", logprobs) : text_logprobs(logprobs);
    }
    return json_pack("{sisosossso*}", "index", index, is_chat ? "message" : "text", text,
                     "logprobs", logprobs, "finish_reason", result_finish_reason(completion),
                     "incomplete", completion->breaks_grammar ? json_true() : NULL);
}

/* Ids come from the record's place and "created" is 0, so that a rerun gives the same bytes. */
static json_t *numbered(const char *prefix, const batch_record *record) {
    return json_sprintf("%s%" PRIu64, prefix, record->ordinal);
}

static json_t *envelope(const batch_record *record, json_t *response, json_t *error) {
    return json_pack("{sosOsoso}", "id", numbered("batch_req_", record), "custom_id", record->id,
                     "response", response, "error", error);
}

json_t *openai_answer(const batch_record *record, const run_engine *engine) {
    const run_task *task = &record->task;
    json_t *choices = json_array();
    json_int_t generated = 0;
    for (int i = 0; i < task->settings.count; i++) {
        cli_json_add(choices, choice(record, engine, i));
        generated += (json_int_t)task->completions[i]->tokens.count;
    }
    const json_int_t prompt = (json_int_t)task->prompt.count;
    json_t *usage = json_pack("{sIsIsI}", "prompt_tokens", prompt, "completion_tokens", generated,
                              "total_tokens", prompt + generated);
    ingot_text name = ingot_text_of(file_base_name(engine->options->model));
    ingot_gguf_string(ingot_gguf_find(engine->file, "general.name"), &name);
    const bool is_chat = record->format == RECORD_OPENAI_CHAT;
    json_t *body =
        json_pack("{sosssisososo}", "id", numbered(is_chat ? "chatcmpl-" : "cmpl-", record),
                  "object", is_chat ? "chat.completion" : "text_completion", "created", 0, "model",
                  cli_json_text(name), "choices", choices, "usage", usage);
    json_t *response = json_pack("{sisoso}", "status_code", 200, "request_id",
                                 numbered("req_", record), "body", body);
    return response ? envelope(record, response, json_null()) : NULL;
}

json_t *openai_error(const batch_record *record, json_t *message) {
    return envelope(record, json_null(),
                    json_pack("{ssso}", "code", "invalid_request", "message", message));
}
