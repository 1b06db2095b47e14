#include "run/prompt.h"

#include <stdlib.h>
#include <string.h>

#include "common/unescape.h"

static bool is_set_to(const char *setting, const char *word) {
    return setting && cli_is_among(setting, word);
}

bool prompt_has_system_message(const json_t *messages) {
    const char *role = json_string_value(json_object_get(json_array_get(messages, 0), "role"));
    return is_set_to(role, "system|developer");
}

/* As JSON text. */
static char *template_variables(const run_settings *settings, json_t *messages) {
    json_t *variables =
        settings->variables ? json_loads(settings->variables, 0, NULL) : json_object();
    if (is_set_to(settings->reasoning, "on|off")) {
        json_object_set_new(variables, "enable_thinking",
                            json_boolean(is_set_to(settings->reasoning, "on")));
    }
    if (settings->reasoning_effort) {
        json_object_set_new(variables, "reasoning_effort",
                            cli_json_string(settings->reasoning_effort));
    }
    json_object_del(variables, "messages");
    if (messages) {
        json_t *all = json_copy(messages);
        if (settings->system && !prompt_has_system_message(messages)) {
            json_array_insert_new(all, 0,
                                  json_pack("{ssso}", "role", "system", "content",
                                            cli_json_string(settings->system)));
        }
        if (json_object_set_new(variables, "messages", all)) cli_die("out of memory");
    }
    char *text = json_dumps(variables, JSON_COMPACT);
    json_decref(variables);
    if (!text) cli_die("out of memory");
    return text;
}

static bool append_markup(rendered_prompt *prompt, ingot_text markup, ingot_error *error) {
    bool ok = ingot_bytes_append(&prompt->text, markup.data, markup.size, error);
    while (ok && prompt->is_literal.size < prompt->text.size) {
        ok = ingot_bytes_append(&prompt->is_literal, "", 1, error);
    }
    return ok;
}

/* Some templates open a reasoning block whatever they are told. In gpt-oss's format the model opens
 * a channel itself, which neither enable_thinking nor a constraint leaves room for. */
static bool skip_to_answer(rendered_prompt *prompt, const run_settings *settings,
                           ingot_error *error) {
    const ingot_text text = text_of_bytes(prompt->text);
    const bool is_off = is_set_to(settings->reasoning, "off");
    const ingot_text turn = ingot_text_of("<|end|><|start|>assistant");
    if ((is_off || settings->grammar || settings->schema) && text.size >= turn.size &&
        !memcmp(text.data + text.size - turn.size, turn.data, turn.size)) {
        return append_markup(prompt, ingot_text_of("<|channel|>final<|message|>"), error);
    }
    const ingot_text closer = ingot_open_reasoning_closer(text);
    return !is_off || !closer.size ||
           (append_markup(prompt, closer, error) &&
            append_markup(prompt, ingot_text_of("\n\n"), error));
}

static bool apply_template(run_engine *engine, const run_settings *settings, conversation said,
                           rendered_prompt *prompt, ingot_error *error) {
    const ingot_text source = text_of_bytes(engine->template_source);
    if (!engine->template) engine->template = ingot_chat_template_parse(source, error);
    if (!engine->template) return false;

    ingot_chat_message *messages = cli_allocate(said.turn_count + 1, sizeof *messages);
    size_t count = 0;
    if (settings->system) {
        messages[count++] =
            (ingot_chat_message){ingot_text_of("system"), ingot_text_of(settings->system)};
    }
    for (size_t i = 0; i < said.turn_count; i++) {
        messages[count++] =
            (ingot_chat_message){ingot_text_of(i % 2 ? "assistant" : "user"), said.turns[i]};
    }
    char *variables = template_variables(settings, said.messages);
    const ingot_tokenizer *tokenizer = engine->tokenizer;
    const ingot_chat_request request = {
        .messages = messages,
        .message_count = count,
        .variables = ingot_text_of(variables),
        .bos_token = ingot_token_bytes(tokenizer, ingot_tokenizer_bos(tokenizer)),
        .eos_token = ingot_token_bytes(tokenizer, ingot_tokenizer_eos(tokenizer)),
        .add_generation_prompt = true};
    const bool ok =
        ingot_chat_render(engine->template, &request, &prompt->text, &prompt->is_literal, error);
    free(variables);
    free(messages);
    return ok && skip_to_answer(prompt, settings, error);
}

bool prompt_render(run_engine *engine, const run_settings *settings, conversation said,
                   rendered_prompt *prompt, ingot_error *error) {
    if (!engine->tokenizer) return FAIL(error, "%s", engine->tokenizer_error.message);
    prompt->is_templated = !settings->is_raw && engine->template_source.size;
    if (prompt->is_templated) return apply_template(engine, settings, said, prompt, error);
    if (said.messages || settings->system || settings->variables || settings->reasoning_effort ||
        is_set_to(settings->reasoning, "on")) {
        return FAIL(error, "messages, a system prompt and reasoning need a chat template, %s",
                    settings->is_raw ? "which a raw prompt goes without"
                                     : "and the model has none; give --chat-template-file");
    }
    bool ok = true;
    for (size_t i = 0; ok && i < said.turn_count; i++) {
        ok = ingot_bytes_append(&prompt->text, said.turns[i].data, said.turns[i].size, error);
    }
    return ok;
}

bool prompt_tokenize(const run_engine *engine, const rendered_prompt *prompt, ingot_tokens *tokens,
                     ingot_error *error) {
    const ingot_tokenizer *tokenizer = engine->tokenizer;
    const ingot_text text = text_of_bytes(prompt->text);
    const size_t lost = ingot_tokenizer_lost_bytes(tokenizer, text);
    if (lost) cli_warn("the model has no tokens for %zu of a prompt's bytes", lost);
    const int32_t bos = ingot_tokenizer_bos(tokenizer);
    const ingot_text marker = ingot_token_bytes(tokenizer, bos);
    const bool has_bos = marker.size && marker.size <= text.size &&
                         !memcmp(text.data, marker.data, marker.size) &&
                         !(prompt->is_templated && prompt->is_literal.data[0]);
    if (!prompt->is_templated) {
        if (has_bos && ingot_tokenizer_adds_bos(tokenizer)) {
            cli_warn("a prompt starts with %.*s, which the model adds too, so it has two",
                     TEXT_ARGS(marker));
        }
        return ingot_tokenize(tokenizer, text, INGOT_ADD_SPECIAL | INGOT_PARSE_SPECIAL, tokens,
                              error);
    }
    /* Most templates write BOS themselves. */
    return (has_bos || !ingot_tokenizer_adds_bos(tokenizer) ||
            ingot_tokens_append(tokens, &bos, 1, error)) &&
           ingot_tokenize_marked(tokenizer, text, prompt->is_literal.data, INGOT_PARSE_SPECIAL,
                                 tokens, error);
}

void prompt_free(rendered_prompt *prompt) {
    ingot_bytes_free(&prompt->text);
    ingot_bytes_free(&prompt->is_literal);
}

ingot_bytes prompt_from_options(const run_options *options) {
    if (options->prompt_file) return cli_read_text(options->prompt_file);
    if (options->prompt && !options->no_escape) return cli_unescape(options->prompt);
    const char *literal = options->prompt ? options->prompt : options->argument;
    ingot_bytes text = {0};
    if (literal) prompt_join(&text, ingot_text_of(literal));
    return text;
}

void prompt_join(ingot_bytes *instruction, ingot_text text) {
    ingot_error error;
    const size_t gap = instruction->size && text.size ? 2 : 0;
    CLI_CHECK(ingot_bytes_append(instruction, "\n\n", gap, &error) &&
                  ingot_bytes_append(instruction, text.data, text.size, &error),
              &error);
}
