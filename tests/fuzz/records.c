/* The input is a file for ingot-run --batch. Every line must get answers that are JSON objects.
 * The values of a preset's keys pass through the same table of options. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "base/memory.h"
#include "run/record.h"

enum { MOST_LINES = 8, MOST_COMPLETIONS = 2, MOST_TOKENS = 3 };

static run_engine engine;

static void start_engine(void) {
    static char *words[] = {
        "ingot-run", "tests/data/toy.gguf", "--batch=-", "--device=cpu", "-t=1", "-c=24", "-q",
        NULL};
    engine_open(&engine, options_parse(COUNT_OF(words) - 1, words));
    engine_start(&engine, MOST_COMPLETIONS, INGOT_MAX_PICKS);
}

static bool generate(run_task *task, ingot_error *error) {
    task->settings.count = MIN_OF(task->settings.count, MOST_COMPLETIONS);
    if (task->request.max_tokens) task->request.max_tokens = MOST_TOKENS;
    if (!task_submit(task, &engine, error)) return false;
    while (ingot_generator_pending(engine.generator)) engine_step(&engine);
    for (int i = 0; i < task->submitted; i++) {
        *error = task->completions[i]->error;
        if (task->completions[i]->finish == INGOT_FINISHED_ERROR) return false;
    }
    return true;
}

static void answer(const input_line *line) {
    const batch_context context = {.engine = &engine};
    batch_record record;
    ingot_error error;
    ingot_bytes lines = {0};
    if (record_read(&record, &context, line, line->number, &error) &&
        generate(&record.task, &error)) {
        record_append_answer(&record, &engine, JSON_COMPACT, &lines);
    } else {
        record_append_error(&record, error.message, JSON_COMPACT, &lines);
    }
    json_t *first = json_loadb(lines.data, strcspn(lines.data, "\n"), JSON_ALLOW_NUL, NULL);
    if (!json_object_get(first, "id")) abort();
    json_decref(first);
    ingot_bytes_free(&lines);
    record_free(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!engine.generator) start_engine();
    const memory_file input = memory_file_open(data, size);
    static line_reader reader;
    reader_open(&reader, input.path);
    input_line line;
    for (int i = 0; i < MOST_LINES && reader_next(&reader, true, false, &line) == READER_LINE;
         i++) {
        answer(&line);
    }
    reader_close(&reader);
    close(input.descriptor);
    return 0;
}
