#include "run/task.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "run/cache.h"

bool task_set_prompt(run_task *task, run_engine *engine, conversation said, ingot_error *error) {
    rendered_prompt prompt = {0};
    const bool ok = prompt_render(engine, &task->settings, said, &prompt, error) &&
                    prompt_tokenize(engine, &prompt, &task->prompt, error);
    const char *format = task->settings.reasoning_format;
    task->request.separates_reasoning =
        format ? !cli_is_among(format, "none") : prompt.is_templated;
    prompt_free(&prompt);
    return ok;
}

static ingot_text *texts_of(const cli_list *list) {
    ingot_text *texts = cli_allocate(list->count, sizeof *texts);
    for (size_t i = 0; i < list->count; i++) texts[i] = ingot_text_of(list->items[i]);
    return texts;
}

static ingot_sampling sampling_of(run_task *task, uint64_t seed) {
    const run_settings *settings = &task->settings;
    ingot_sampling sampling = settings->sampling;
    sampling.seed = seed;
    sampling.bias_count = settings->biases.count;
    sampling.biases = task->biases = cli_allocate(sampling.bias_count, sizeof *task->biases);
    for (size_t i = 0; i < sampling.bias_count; i++) task->biases[i] = settings_bias(settings, i);
    if (settings->breakers.count) {
        sampling.dry_breakers = task->breakers = texts_of(&settings->breakers);
        sampling.dry_breaker_count =
            strcmp(settings->breakers.items[0], "none") ? settings->breakers.count : 0;
    }
    return sampling;
}

bool task_prepare(run_task *task, run_engine *engine, uint64_t seed, ingot_error *error) {
    const run_settings *settings = &task->settings;
    const char *constraint = settings->schema ? settings->schema : settings->grammar;
    if (!engine->tokenizer && (constraint || settings->stops.count)) {
        return FAIL(error, "stop texts, grammars and schemas need a model with a tokenizer");
    }
    if (constraint) {
        task->grammar = grammars_get(&engine->grammars, constraint, settings->schema, error);
        if (!task->grammar) return false;
    }
    task->stops = texts_of(&settings->stops);
    task->completions = cli_allocate((size_t)settings->count, sizeof(void *));
    task->request = (ingot_request){.prompt = task->prompt.ids,
                                    .prompt_count = task->prompt.count,
                                    .sampling = sampling_of(task, seed),
                                    .grammar = task->grammar ? task->grammar->grammar : NULL,
                                    .max_tokens = MAX_OF(settings->max_tokens, -1),
                                    .stops = task->stops,
                                    .stop_count = settings->stops.count,
                                    .wants_logprobs = settings->logprobs >= 0,
                                    .alternatives = MAX_OF(settings->logprobs, 0),
                                    .separates_reasoning = task->request.separates_reasoning};
    return true;
}

bool task_submit(run_task *task, run_engine *engine, ingot_error *error) {
    if (!task->submitted) cache_settle(engine, &task->prompt);
    while (task->submitted < task->settings.count && engine_is_hungry(engine)) {
        ingot_request request = task->request;
        request.sampling.seed += (uint64_t)task->submitted;
        const ingot_completion *completion =
            ingot_generator_submit(engine->generator, &request, error);
        if (!completion) return false;
        task->completions[task->submitted++] = completion;
    }
    return true;
}

void task_warn_if_cut(const run_task *task, int index, const char *place) {
    const ingot_completion *completion = task->completions[index];
    const bool is_at_length = completion->finish == INGOT_FINISHED_LENGTH;
    const bool is_full = is_at_length && (int)completion->tokens.count != task->request.max_tokens;
    const char *cause = is_full ? "a full context (-c)" : is_at_length ? "-n" : "a stop text";
    const bool has_only_reasoning = completion->reasoning.size && !completion->text.size;
    if (completion->breaks_grammar) {
        cli_warn("%sthe output is incomplete: %s cut it short of its %s", place, cause,
                 task->settings.schema ? "schema" : "grammar");
    } else if (has_only_reasoning && is_at_length) {
        cli_warn("%sthere is no answer: %s stopped the model while it was reasoning", place, cause);
    } else if (has_only_reasoning && completion->finish) {
        cli_warn("%sthere is no answer, only reasoning, which --json shows", place);
    } else if (is_full) {
        cli_warn("%sthe output was stopped by %s", place, cause);
    }
}

void task_free(run_task *task) {
    for (int i = 0; i < task->submitted; i++) ingot_completion_free(task->completions[i]);
    if (task->grammar) task->grammar->users--;
    free((void *)task->completions);
    free(task->stops);
    free(task->breakers);
    free(task->biases);
    ingot_tokens_free(&task->prompt);
    settings_free(&task->settings);
    *task = (run_task){0};
}

int task_try_settings(run_engine *engine) {
    run_task task = {.settings = given_settings};
    ingot_error error;
    CLI_CHECK(task_prepare(&task, engine, 0, &error), &error);
    const int picks = ingot_request_picks(&task.request);
    task_free(&task);
    return picks;
}
