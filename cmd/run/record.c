#include "run/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "run/fingerprint.h"
#include "run/openai.h"
#include "run/result.h"

/* Templates expect a string, so [{"type": "text", "text": ...}] becomes one. */
static bool join_parts(json_t *message, ingot_error *error) {
    const json_t *parts = json_object_get(message, "content");
    ingot_bytes joined = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const json_t *text = json_object_get(json_array_get(parts, i), "text");
        ok = json_is_string(text) ? ingot_bytes_append(&joined, "\n", i > 0, error) &&
                                        ingot_bytes_append(&joined, json_string_value(text),
                                                           json_string_length(text), error)
                                  : FAIL(error, "only text is supported in its content");
    }
    if (ok) json_object_set_new(message, "content", result_text(&joined));
    ingot_bytes_free(&joined);
    return ok;
}

static bool check_message(json_t *message, ingot_error *error) {
    const json_t *content = cli_json_member(message, "content");
    if (!json_is_string(cli_json_member(message, "role")))
        return FAIL(error, "it needs a \"role\"");
    if (json_is_array(content)) return join_parts(message, error);
    return json_is_string(content) || (!content && cli_json_member(message, "tool_calls")) ||
           FAIL(error, "it needs text as its \"content\"");
}

/* A template may print such a role as it is, or drop its message. */
static void warn_of_unusual_role(const batch_record *record, const json_t *message) {
    static bool has_warned;
    const ingot_text role = text_of_json(json_object_get(message, "role"));
    if (has_warned || ingot_chat_role_is_usual(role)) return;
    has_warned = true;
    cli_warn("line %" PRIu64
             ": the template may not know the role '%.*s'; the usual ones are "
             "system, user and assistant",
             record->line_number, TEXT_ARGS(role));
}

static bool read_messages(batch_record *record, run_engine *engine, json_t *messages,
                          ingot_error *error) {
    if (!json_array_size(messages)) return FAIL(error, "messages: expected an array of messages");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!check_message(json_array_get(messages, i), error)) {
            return FAIL_WITHIN(error, "message %zu", i + 1);
        }
        warn_of_unusual_role(record, json_array_get(messages, i));
    }
    if (record->task.settings.system != given_settings.system &&
        prompt_has_system_message(messages)) {
        cli_warn("line %" PRIu64 ": its system message overrides \"system\"", record->line_number);
    }
    return task_set_prompt(&record->task, engine, (conversation){.messages = messages}, error);
}

static bool read_prompt(batch_record *record, run_engine *engine, const json_t *prompt,
                        ingot_error *error) {
    if (json_is_string(prompt)) {
        const ingot_text text = text_of_json(prompt);
        return task_set_prompt(&record->task, engine, (conversation){&text, 1, NULL}, error);
    }
    for (size_t i = 0; i < MAX_OF(json_array_size(prompt), 1); i++) {
        const json_t *item = json_array_get(prompt, i);
        const json_int_t id = json_is_integer(item) ? json_integer_value(item) : -1;
        if (id < 0 || id > INT32_MAX) {
            return FAIL(error, "prompt: expected a string, or an array of token ids");
        }
        if (!ingot_tokens_append(&record->task.prompt, &(int32_t){(int32_t)id}, 1, error)) {
            return false;
        }
    }
    return !record->task.settings.system || FAIL(error, "a system prompt needs text, not ids");
}

static bool read_settings(batch_record *record, json_t *fields, ingot_error *error) {
    const char *key;
    json_t *value;
    json_object_foreach(fields, key, value) {
        static const char *const others[] = {"id", "prompt", "messages", "metadata"};
        bool is_setting = true;
        for (size_t i = 0; i < COUNT_OF(others); i++) is_setting &= strcmp(key, others[i]) != 0;
        if (is_setting &&
            !settings_set_json(&record->task.settings, fields, key, record->kept, error)) {
            return false;
        }
    }
    return settings_check(&record->task.settings, error);
}

static bool read_json(batch_record *record, run_engine *engine, const input_line *line,
                      ingot_error *error) {
    record->line = reader_parse_object(line, error);
    if (!record->line) return false;
    json_t *fields = record->line;
    const bool is_openai = cli_json_member(fields, "custom_id") || cli_json_member(fields, "body");
    json_t *id = cli_json_member(fields, is_openai ? "custom_id" : "id");
    record->id = id ? json_incref(id) : json_integer((json_int_t)record->ordinal);
    if (is_openai && !openai_translate(record, &fields, error)) return false;
    if (!read_settings(record, fields, error)) return false;
    json_t *prompt = cli_json_member(fields, "prompt"),
           *messages = cli_json_member(fields, "messages");
    if (!prompt == !messages) return FAIL(error, "give either \"prompt\" or \"messages\"");
    return prompt ? read_prompt(record, engine, prompt, error)
                  : read_messages(record, engine, messages, error);
}

static bool read_text(batch_record *record, const batch_context *context, ingot_text text,
                      ingot_error *error) {
    /* A blank line has an empty answer, so that the output lines up with the input. */
    if (!text.size) {
        record->task.settings.max_tokens = 0;
        record->task.settings.grammar = record->task.settings.schema = NULL;
        text = ingot_text_of("\n");
    }
    ingot_bytes joined = {0};
    prompt_join(&joined, context->instruction);
    prompt_join(&joined, text);
    const ingot_text prompt = text_of_bytes(joined);
    const bool ok =
        task_set_prompt(&record->task, context->engine, (conversation){&prompt, 1, NULL}, error);
    ingot_bytes_free(&joined);
    return ok;
}

/* From the id, so that a record keeps its answer in any shard, order or subset of the input. */
static uint64_t seed_of(const batch_record *record, uint64_t base) {
    if (record->task.settings.seed != given_settings.seed) {
        return settings_seed(&record->task.settings);
    }
    char *id = json_dumps(record->id, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    if (!id) cli_die("out of memory");
    const uint32_t seed = (uint32_t)fingerprint_add(base, ingot_text_of(id));
    free(id);
    return seed;
}

bool record_read(batch_record *record, const batch_context *context, const input_line *line,
                 uint64_t ordinal, ingot_error *error) {
    run_engine *engine = context->engine;
    const bool is_text = engine->options->lines;
    *record = (batch_record){.format = engine->options->json ? RECORD_JSON : RECORD_TEXT,
                             .line_number = line->number,
                             .ordinal = ordinal,
                             .id = is_text ? json_integer((json_int_t)ordinal) : json_null(),
                             .kept = json_array(),
                             .task.settings = given_settings};
    if (line->fault) return FAIL(error, "%s", line->fault);
    return (is_text ? read_text(record, context, line->text, error)
                    : read_json(record, engine, line, error)) &&
           task_prepare(&record->task, engine, seed_of(record, context->seed), error);
}

void record_free(batch_record *record) {
    task_free(&record->task);
    json_decref(record->line);
    json_decref(record->id);
    json_decref(record->kept);
    record->line = record->id = record->kept = NULL;
}

static json_t *start_object(const batch_record *record) {
    return json_pack("{sOsO*}", "id", record->id, "metadata",
                     cli_json_member(record->line, "metadata"));
}

/* Each run of line breaks becomes a space, or nothing at either end. */
static void append_as_one_line(ingot_bytes *lines, ingot_text text) {
    ingot_error error;
    const size_t start = lines->size;
    for (size_t from = 0, to = 0; from < text.size; from = ++to) {
        while (to < text.size && text.data[to] != '\n' && text.data[to] != '\r') to++;
        CLI_CHECK(ingot_bytes_append(lines, " ", to > from && lines->size > start, &error) &&
                      ingot_bytes_append(lines, text.data + from, to - from, &error),
                  &error);
    }
    CLI_CHECK(ingot_bytes_append(lines, "\n", 1, &error), &error);
}

void record_append_answer(const batch_record *record, const run_engine *engine, size_t json_flags,
                          ingot_bytes *lines) {
    if (record->format > RECORD_TEXT) {
        result_append_line(lines, openai_answer(record, engine), json_flags);
        return;
    }
    const run_task *task = &record->task;
    for (int i = 0; i < task->settings.count; i++) {
        const ingot_bytes *text = &task->completions[i]->text;
        if (record->format == RECORD_TEXT) {
            append_as_one_line(lines, text_of_bytes(*text));
        } else {
            result_append_line(lines, result_add(start_object(record), engine, task, i),
                               json_flags);
        }
    }
}

void record_append_error(const batch_record *record, const char *message, size_t json_flags,
                         ingot_bytes *lines) {
    if (record->format == RECORD_TEXT) {
        for (int i = 0; i < given_settings.count; i++) append_as_one_line(lines, ingot_text_of(""));
        return;
    }
    char located[sizeof(ingot_error) + 32];
    snprintf(located, sizeof located, "line %" PRIu64 ": %s", record->line_number, message);
    json_t *text = cli_json_string(located);
    json_t *object =
        record->format == RECORD_JSON ? start_object(record) : openai_error(record, text);
    if (record->format == RECORD_JSON) json_object_set_new(object, "error", text);
    result_append_line(lines, object, json_flags);
}
