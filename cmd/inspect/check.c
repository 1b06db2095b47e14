/* --check: the file's structure, its model, its tokenizer and its templates. */
#include "inspect/check.h"

#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "inspect/show.h"

#define TEMPLATE_KEY "tokenizer.chat_template"

/* llama.cpp keeps a tensor's name, with its NUL, in the specification's 64 bytes. */
enum { LONGEST_PORTABLE_NAME = 63 };

const char CHECK_SAMPLE_TEXT[] =
    "The river rises in the hills and runs for 240 miles to the sea. In spring, when the snow "
    "melts, it floods the low fields; by August a child can wade across it. \"We have always "
    "lived by the water,\" the miller said, \"and we don't mean to leave.\" His family built the "
    "first bridge there in 1782, and the town grew up on both sides of it.\n";

void check_begin(checkup *self, const char *part) {
    self->part = part;
    self->part_failures = 0;
}

void check_note(checkup *self, verdict result, const char *format, ...) {
    static const char *const NAMES[] = {"ok", "skipped", "warning", "failed"};
    char message[2 * sizeof(ingot_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    self->failures += result == VERDICT_FAILED;
    self->part_failures += result == VERDICT_FAILED;
    if (self->findings) {
        cli_json_add(self->findings, json_pack("{s:s, s:s, s:o}", "part", self->part, "result",
                                               NAMES[result], "message", cli_json_string(message)));
    } else {
        show_line("%-10s %-8s %s", self->part, NAMES[result], message);
        cli_flush();
    }
}

static void check_value(checkup *self, const ingot_gguf_value *value) {
    int64_t alignment = 0;
    if (value->kind == INGOT_GGUF_ARRAY ||
        (ingot_text_is(value->key, "general.alignment") &&
         ingot_gguf_integer(value, 0, &alignment) && (alignment & (alignment - 1)))) {
        check_note(self, VERDICT_WARNING, "key %.*s is valid, but llama.cpp refuses its value",
                   TEXT_ARGS(value->key));
    }
    const uint8_t *cursor = value->data;
    bool is_valid = cli_is_utf8(value->key);
    for (size_t i = 0; is_valid && value->kind == INGOT_GGUF_STRING && i < value->count; i++)
        is_valid = cli_is_utf8(ingot_gguf_next_string(&cursor));
    if (!is_valid) {
        check_note(self, VERDICT_WARNING, "key %.*s holds text that is not UTF-8",
                   TEXT_ARGS(value->key));
    }
}

/* Opening the file has already checked every length, offset and shard. */
static void check_structure(checkup *self) {
    const ingot_gguf *file = self->subject->file;
    check_begin(self, "structure");
    for (size_t i = 0; i < ingot_gguf_value_count(file); i++)
        check_value(self, ingot_gguf_value_at(file, i));
    for (size_t i = 0; i < ingot_gguf_tensor_count(file); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
        if (!tensor->data) {
            check_note(self, VERDICT_FAILED, "tensor %.*s has the unknown type %u",
                       TEXT_ARGS(tensor->name), tensor->type);
        }
        if (tensor->name.size > LONGEST_PORTABLE_NAME) {
            check_note(self, VERDICT_WARNING, "tensor %.*s has a name too long for llama.cpp",
                       TEXT_ARGS(tensor->name));
        }
    }
    if (self->part_failures) return;
    check_note(self, VERDICT_OK, "keys: %zu, tensors: %zu, shards: %d",
               ingot_gguf_value_count(file), ingot_gguf_tensor_count(file),
               ingot_gguf_shard_count(file));
}

static void check_model(checkup *self) {
    const ingot_gguf *file = self->subject->file;
    check_begin(self, "model");
    ingot_text type = ingot_text_of("model");
    ingot_gguf_string(ingot_gguf_find(file, "general.type"), &type);
    if (!ingot_text_is(type, "model")) {
        check_note(self, VERDICT_SKIPPED, "the file's type is %.*s", TEXT_ARGS(type));
        return;
    }
    if (!ingot_gguf_tensor_count(file)) {
        check_note(self, VERDICT_SKIPPED, "the file holds no tensors");
        return;
    }
    ingot_error error;
    self->model = inspection_compile(self->subject, &error);
    if (self->model) {
        check_note(self, VERDICT_OK, "every tensor of a %s model is there, in its shape",
                   ingot_model_describe(self->model)->architecture);
    } else {
        check_note(self, VERDICT_FAILED, "%s", error.message);
    }
}

static void check_round_trip(checkup *self) {
    ingot_tokens tokens = {0};
    ingot_bytes text = {0};
    ingot_error error;
    if (!ingot_tokenize(self->tokenizer, ingot_text_of(CHECK_SAMPLE_TEXT), 0, &tokens, &error) ||
        !ingot_detokenize(self->tokenizer, tokens.ids, tokens.count, true, &text, &error)) {
        check_note(self, VERDICT_FAILED, "%s", error.message);
    } else if (!ingot_text_is(text_of_bytes(text), CHECK_SAMPLE_TEXT)) {
        check_note(self, VERDICT_FAILED, "plain text does not come back from its tokens");
    }
    ingot_tokens_free(&tokens);
    ingot_bytes_free(&text);
}

static void check_tokenizer(checkup *self) {
    check_begin(self, "tokenizer");
    if (!ingot_gguf_find(self->subject->file, "tokenizer.ggml.tokens")) {
        check_note(self, VERDICT_SKIPPED, "the file has none");
        return;
    }
    ingot_error error;
    self->tokenizer = ingot_tokenizer_load(self->subject->file, &error);
    if (!self->tokenizer) {
        check_note(self, VERDICT_FAILED, "%s", error.message);
        return;
    }
    const int size = ingot_tokenizer_size(self->tokenizer);
    const int rows = self->model ? ingot_model_describe(self->model)->vocabulary : size;
    if (size > rows) {
        check_note(self, VERDICT_FAILED, "it has %d tokens, but the model only %d", size, rows);
    }
    if (ingot_tokenizer_eos(self->tokenizer) < 0) {
        check_note(self, VERDICT_WARNING, "it names no end-of-text token");
    }
    check_round_trip(self);
    if (!self->part_failures) check_note(self, VERDICT_OK, "%d tokens", size);
}

/* Templates may refuse a plain conversation on purpose, so a failure to render is a warning. */
static void check_rendering(checkup *self, const ingot_chat_template *chat) {
    static const char QUESTION[] = "Which river is it?";
    const ingot_chat_message message = {ingot_text_of("user"), ingot_text_of(QUESTION)};
    const ingot_chat_request request = {&message, 1, .bos_token = ingot_text_of(""),
                                        .eos_token = ingot_text_of(""),
                                        .add_generation_prompt = true};
    ingot_bytes prompt = {0};
    ingot_error error;
    if (!ingot_chat_render(chat, &request, &prompt, NULL, &error)) {
        check_note(self, VERDICT_WARNING, "it fails on one user message: %s", error.message);
    } else if (!prompt.size || !memmem(prompt.data, prompt.size, QUESTION, strlen(QUESTION))) {
        check_note(self, VERDICT_FAILED, "its prompt leaves out the user's message");
    } else {
        check_note(self, VERDICT_OK, "it renders a user's message");
    }
    ingot_bytes_free(&prompt);
}

static void check_template(checkup *self, const ingot_gguf_value *value) {
    ingot_text source;
    ingot_error error = {"it is not a string"};
    ingot_chat_template *chat =
        ingot_gguf_string(value, &source) ? ingot_chat_template_parse(source, &error) : NULL;
    if (!chat) {
        check_note(self, VERDICT_FAILED, "%.*s: %s", TEXT_ARGS(value->key), error.message);
    } else if (ingot_text_is(value->key, TEMPLATE_KEY)) {
        check_rendering(self, chat);
    }
    ingot_chat_template_free(chat);
}

/* The default one, and those named TEMPLATE_KEY.NAME. */
static void check_templates(checkup *self) {
    const ingot_gguf *file = self->subject->file;
    check_begin(self, "template");
    for (size_t i = 0; i < ingot_gguf_value_count(file); i++) {
        const ingot_gguf_value *value = ingot_gguf_value_at(file, i);
        const ingot_text start = {value->key.data, MIN_OF(value->key.size, sizeof TEMPLATE_KEY)};
        if (ingot_text_is(start, TEMPLATE_KEY) || ingot_text_is(start, TEMPLATE_KEY "."))
            check_template(self, value);
    }
    if (!ingot_gguf_find(file, TEMPLATE_KEY))
        check_note(self, VERDICT_SKIPPED, "the file has none");
}

bool report_checks(const inspection *self, const device_check *devices) {
    checkup state = {self, .findings = self->json ? json_array() : NULL};
    check_structure(&state);
    check_model(&state);
    check_weights(&state);
    check_tokenizer(&state);
    check_templates(&state);
    if (devices->runs_model) {
        check_begin(&state, "device");
        if (state.model) check_devices(&state, devices);
        if (!state.model) check_note(&state, VERDICT_FAILED, "there is no model to run");
    }
    if (self->json) {
        cli_json_put(self->json, "ok", json_boolean(!state.failures));
        cli_json_put(self->json, "checks", state.findings);
    }
    ingot_tokenizer_free(state.tokenizer);
    ingot_model_free(state.model);
    return !state.failures;
}
