/* ingot-run: a model as a Unix filter. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "run/batch.h"
#include "run/chat.h"
#include "run/stream.h"

/* A terminal, /dev/null and a closed stream hold no prompt. */
static bool is_input_piped(void) {
    struct stat status;
    return !fstat(STDIN_FILENO, &status) && !S_ISCHR(status.st_mode) &&
           (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY;
}

/* Its data is NULL where there is none. */
static ingot_bytes read_prompt(const run_options *options) {
    ingot_bytes prompt = prompt_from_options(options);
    if (options->prompt || options->prompt_file || options->interactive || !is_input_piped()) {
        return prompt;
    }
    ingot_bytes piped = cli_read_text("-");
    if (piped.size) prompt_join(&prompt, text_of_bytes(piped));
    ingot_bytes_free(&piped);
    return prompt;
}

static int print_prompt(run_engine *engine, conversation said) {
    rendered_prompt prompt = {0};
    ingot_error error;
    CLI_CHECK(prompt_render(engine, &given_settings, said, &prompt, &error), &error);
    if (prompt.text.size) {
        cli_print_lines(stdout, isatty(STDOUT_FILENO), text_of_bytes(prompt.text));
    }
    prompt_free(&prompt);
    return EXIT_SUCCESS;
}

static int answer(run_engine *engine, conversation said) {
    const run_options *options = engine->options;
    run_task task = {.settings = given_settings};
    ingot_error error;
    if (options->tokens_file) {
        if (task.settings.system) cli_usage_error("-sys needs text, not --tokens");
        task.prompt = cli_read_tokens(options->tokens_file);
    } else {
        CLI_CHECK(task_set_prompt(&task, engine, said, &error), &error);
    }
    CLI_CHECK(task_prepare(&task, engine, settings_seed(&task.settings), &error), &error);
    engine->is_for_one_request = task.settings.count == 1 && !options->cache_file;
    engine_start(engine, MIN_OF(task.settings.count, options->parallel),
                 ingot_request_picks(&task.request));

    int status = EXIT_SUCCESS;
    for (int i = 0; i < task.settings.count; i++) {
        CLI_CHECK(stream_completion(engine, &task, i, &error), &error);
        /* JSON carries its own flag. */
        if (task.completions[i]->breaks_grammar && !options->json) status = EXIT_CHECK_FAILED;
        ingot_completion_free(task.completions[i]);
        task.completions[i] = NULL;
    }
    task_free(&task);
    return status;
}

static int run_prompt(run_engine *engine) {
    const run_options *options = engine->options;
    ingot_bytes prompt = options->tokens_file ? (ingot_bytes){0} : read_prompt(options);
    const ingot_text text = text_of_bytes(prompt);
    const bool has_prompt = prompt.data || options->tokens_file;
    const conversation said = {&text, 1, NULL};
    int status = EXIT_SUCCESS;
    if (options->interactive || (!has_prompt && !options->print_prompt && isatty(STDIN_FILENO))) {
        status = chat_run(engine, text);
    } else if (!has_prompt) {
        cli_usage_error("no prompt: give one as an argument, with -p or -f, or on standard input");
    } else {
        status = options->print_prompt ? print_prompt(engine, said) : answer(engine, said);
    }
    ingot_bytes_free(&prompt);
    return status;
}

int main(int argc, char **argv) {
    static run_engine engine;
    const run_options *options = options_parse(argc, argv);
    engine_open(&engine, options);
    const int status =
        options->batch_file ? batch_run(&engine, options->parallel) : run_prompt(&engine);
    engine_close(&engine);
    return cli_finish(status);
}
