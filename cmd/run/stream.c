#include "run/stream.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "run/result.h"

volatile sig_atomic_t stream_is_interrupted;

typedef struct {
    const run_engine *engine;
    const ingot_completion *completion;
    bool is_terminal;
    size_t text, reasoning, tokens; /* printed so far */
    bool is_reasoning_open;
} printer;

static void print_reasoning(printer *out) {
    const ingot_completion *completion = out->completion;
    if (completion->settled_reasoning > out->reasoning) {
        cli_erase_bar();
        cli_print_lines(stderr, isatty(STDERR_FILENO),
                        (ingot_text){completion->reasoning.data + out->reasoning,
                                     completion->settled_reasoning - out->reasoning});
        fflush(stderr);
        out->reasoning = completion->settled_reasoning;
        out->is_reasoning_open = true;
    }
    if (out->is_reasoning_open && (completion->settled_text || completion->finish)) {
        fputs("\n\n", stderr);
        out->is_reasoning_open = false;
    }
}

/* Without a tokenizer, the text is the ids as ingot-tokenize prints them. */
static void print_news(printer *out) {
    const ingot_completion *completion = out->completion;
    if (out->engine->options->show_reasoning) print_reasoning(out);
    if (out->engine->options->json) return;
    for (; !out->engine->tokenizer && out->tokens < completion->tokens.count; out->tokens++) {
        cli_erase_bar();
        printf("%s%d", out->tokens ? ", " : "[", completion->tokens.ids[out->tokens]);
    }
    if (completion->settled_text > out->text) {
        cli_erase_bar();
        cli_print_lines(
            stdout, out->is_terminal,
            (ingot_text){completion->text.data + out->text, completion->settled_text - out->text});
        out->text = completion->settled_text;
    }
    cli_flush();
}

static void end_line(const printer *out, int count) {
    const bool is_open = out->text && out->completion->text.data[out->text - 1] != '\n';
    if (!out->engine->tokenizer) {
        puts(out->tokens ? "]" : "[]");
    } else if (is_open || count > 1) {
        putchar('\n');
    }
    cli_flush();
}

static double rate(size_t tokens, double seconds) {
    return seconds > 0 ? (double)tokens / seconds : 0;
}

/* The names are llama.cpp's. The prompt's step gives the first token, so the rate leaves it out. */
static json_t *timings_of(const run_task *task, const ingot_completion *completion) {
    const size_t evaluated = task->prompt.count - (size_t)completion->reused_tokens;
    const size_t count = completion->tokens.count;
    const double prompt_rate = rate(evaluated, completion->prompt_seconds);
    const double token_rate =
        rate(completion->sampled_tokens ? (size_t)completion->sampled_tokens - 1 : 0,
             completion->generation_seconds);
    cli_detail(
        "%zu prompt tokens (%d reused) at %.1f a second; %zu generated at %.1f a second; "
        "%d of %d guesses held",
        task->prompt.count, completion->reused_tokens, prompt_rate, count, token_rate,
        completion->accepted_tokens, completion->drafted_tokens);
    return json_pack(
        "{si sI sf sf sI sf sf si si}", "cache_n", completion->reused_tokens, "prompt_n",
        (json_int_t)evaluated, "prompt_ms", completion->prompt_seconds * 1e3, "prompt_per_second",
        prompt_rate, "predicted_n", (json_int_t)count, "predicted_ms",
        completion->generation_seconds * 1e3, "predicted_per_second", token_rate, "draft_n",
        completion->drafted_tokens, "draft_n_accepted", completion->accepted_tokens);
}

static void print_ending(const printer *out, const run_task *task, int index) {
    const bool is_json =
        out->engine->options->json && out->completion->finish != INGOT_FINISHED_ERROR;
    if (!out->engine->options->json) end_line(out, task->settings.count);
    json_t *timings = timings_of(task, out->completion);
    if (is_json) {
        json_t *object = result_add(json_object(), out->engine, task, index);
        json_object_set(object, "timings", timings);
        ingot_bytes line = {0};
        result_append_line(&line, object, cli_json_flags());
        fwrite(line.data, 1, line.size, stdout);
        ingot_bytes_free(&line);
        cli_flush();
    }
    json_decref(timings);
}

bool stream_completion(run_engine *engine, run_task *task, int index, ingot_error *error) {
    if (!task_submit(task, engine, error)) return false;
    printer out = {engine, task->completions[index], isatty(STDOUT_FILENO), 0, 0, 0, false};
    const ingot_completion *completion = out.completion;
    const ingot_progress bar = cli_progress("prompt");
    for (; !completion->finish && !stream_is_interrupted; print_news(&out)) {
        if (!completion->sampled_tokens) {
            bar.function(bar.context, (uint64_t)completion->evaluated_tokens, task->prompt.count);
        }
        engine_step(engine);
        if (!task_submit(task, engine, error)) return false;
    }
    cli_erase_bar();
    print_news(&out);
    print_ending(&out, task, index);
    if (completion->finish != INGOT_FINISHED_ERROR) task_warn_if_cut(task, index, "");
    return completion->finish != INGOT_FINISHED_ERROR ||
           FAIL(error, "%s", completion->error.message);
}
