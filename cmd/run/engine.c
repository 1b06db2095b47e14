#include "run/engine.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "common/model_options.h"
#include "run/settings.h"

static const double OUTPUT_CHECK_SECONDS = 0.05;

static void load_tokenizer(run_engine *engine) {
    engine->tokenizer = ingot_tokenizer_load(engine->file, &engine->tokenizer_error);
    if (engine->tokenizer) return;
    const run_options *options = engine->options;
    const bool may_take_ids = options->tokens_file || (options->batch_file && !options->lines);
    CLI_CHECK(may_take_ids, &engine->tokenizer_error);
    if (ingot_gguf_find(engine->file, "tokenizer.ggml.tokens")) {
        cli_warn("%s; the output is token ids", engine->tokenizer_error.message);
    }
}

static void read_template(run_engine *engine) {
    ingot_bytes file = {0};
    ingot_text source = {"", 0};
    if (engine->options->template_file) {
        file = cli_read_text(engine->options->template_file);
        source = text_without_mark(text_of_bytes(file));
        if (!source.size) cli_die("%s: is empty", engine->options->template_file);
    } else {
        ingot_gguf_string(ingot_gguf_find(engine->file, "tokenizer.chat_template"), &source);
    }
    ingot_error error;
    CLI_CHECK(ingot_bytes_append(&engine->template_source, source.data, source.size, &error),
              &error);
    ingot_bytes_free(&file);
}

void engine_open(run_engine *engine, const run_options *options) {
    ingot_error error;
    *engine = (run_engine){.options = options, .file = ingot_gguf_open(options->model, 0, &error)};
    CLI_CHECK(engine->file, &error);
    settings_take_model_defaults(engine->file);
    load_tokenizer(engine);
    read_template(engine);
    engine->grammars.tokenizer = engine->tokenizer;
}

void engine_start(run_engine *engine, int sequences, int picks) {
    const run_options *options = engine->options;
    ingot_model_options loading = options->loading;
    ingot_generator_options generating = {.capacity = loading.capacity,
                                          .picks = picks,
                                          .draft_tokens = options->draft_tokens,
                                          .is_for_one_request = engine->is_for_one_request,
                                          .warnings = cli_warnings()};
    engine->sequences = generating.capacity.sequences = sequences;
    loading.capacity = ingot_generator_capacity(&generating);
    engine->model = cli_load_model(options->model, &loading);
    if (options->draft_model && options->draft_tokens) {
        loading.adapter_count = 0;
        engine->draft_model = cli_load_model(options->draft_model, &loading);
        generating.draft_model = engine->draft_model;
    }
    ingot_error error;
    engine->generator =
        ingot_generator_create(engine->model, engine->tokenizer, &generating, &error);
    if (!engine->generator) cli_die("%s: %s", options->model, error.message);
}

void engine_close(run_engine *engine) {
    ingot_generator_free(engine->generator);
    ingot_model_free(engine->draft_model);
    ingot_model_free(engine->model);
    grammars_free(&engine->grammars);
    ingot_chat_template_free(engine->template);
    ingot_bytes_free(&engine->template_source);
    ingot_tokenizer_free(engine->tokenizer);
    ingot_gguf_close(engine->file);
}

/* One waits, so that a sequence that finishes is replaced in the same step. */
bool engine_is_hungry(const run_engine *engine) {
    return ingot_generator_pending(engine->generator) <= (size_t)engine->sequences;
}

/* The next write would tell, but that may be a whole answer away. */
static void stop_if_unread(run_engine *engine) {
    const double now = clock_seconds();
    if (now < engine->next_output_check || engine->options->output_file) return;
    engine->next_output_check = now + OUTPUT_CHECK_SECONDS;
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) > 0 && (output.revents & POLLERR)) raise(SIGPIPE);
}

void engine_step(run_engine *engine) {
    stop_if_unread(engine);
    ingot_error error;
    if (!ingot_generator_step(engine->generator, &error)) {
        cli_die("%s: %s", engine->options->model, error.message);
    }
}

void engine_protect_inputs(const run_engine *engine, const char *path) {
    options_protect_inputs(engine->options, path);
    if (ingot_gguf_uses_path(engine->file, path)) {
        cli_die("%s: is part of the model; write to another file", path);
    }
}
