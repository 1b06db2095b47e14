#include "run/batch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "run/answers.h"
#include "run/fingerprint.h"
#include "run/record.h"
#include "run/stream.h"

/* Answers wait in memory behind an earlier one that is still running: this many for each sequence,
 * and then no more lines are read. */
enum { WAITING_PER_SEQUENCE = 64 };

/* A record that has been read and not yet written. */
typedef struct entry {
    batch_record record;
    uint64_t line_hash;
    int finished;      /* its first completions that are known to have finished */
    ingot_bytes lines; /* empty until it is answered */
    bool has_failed;
    struct entry *next, *next_running;
} entry;

typedef struct {
    batch_context context;
    line_reader reader;
    answer_file answers;
    size_t json_flags;
    bool is_terminal, has_input_ended;

    entry *oldest, *newest;
    entry *running; /* newest first; only the first may have completions left to submit */
    size_t held;

    uint64_t ordinal;
    uint64_t prompt_tokens, reused_tokens;
    uint64_t total, done, failed, incomplete, tokens; /* `total` is 0 where it is not known */
    ingot_progress bar;
} batch;

/* The next record of any shard. */
static reader_status next_record(batch *run, bool may_wait, input_line *line) {
    const run_options *options = run->context.engine->options;
    const reader_status status = reader_next(&run->reader, may_wait, !options->output_file, line);
    run->ordinal += status == READER_LINE;
    return status;
}

static bool is_in_shard(const batch *run) {
    const run_options *options = run->context.engine->options;
    return (run->ordinal - 1) % (uint64_t)options->shard_count == (uint64_t)options->shard_index;
}

/* Reads a regular file through once, for its fingerprint and its length. */
static uint64_t survey(batch *run) {
    uint64_t hash = 1;
    for (input_line line; next_record(run, true, &line) == READER_LINE;) {
        hash = fingerprint_add(hash, line.text);
        run->total += is_in_shard(run);
    }
    reader_check(&run->reader);
    reader_rewind(&run->reader);
    run->ordinal = 0;
    return hash;
}

static void fail(batch *run, entry *item, const char *message) {
    if (item->record.format == RECORD_TEXT) {
        cli_complain("%s: line %" PRIu64 ": %s", run->reader.name, item->record.line_number,
                     message);
    }
    record_append_error(&item->record, message, run->json_flags, &item->lines);
    item->has_failed = true;
}

static void submit(batch *run, entry *item) {
    ingot_error error;
    if (!task_submit(&item->record.task, run->context.engine, &error)) {
        fail(run, item, error.message);
    }
}

static void admit(batch *run, const input_line *line) {
    const uint64_t hash = fingerprint_add(0, line->text);
    bool has_failed = false;
    if (answers_skip(&run->answers, hash, line->number, &has_failed)) {
        run->failed += has_failed;
        run->done++;
        return;
    }
    entry *item = cli_allocate(1, sizeof *item);
    *item = (entry){.line_hash = hash, .next_running = run->running};
    *(run->oldest ? &run->newest->next : &run->oldest) = item;
    run->newest = run->running = item;
    run->held++;
    ingot_error error;
    if (record_read(&item->record, &run->context, line, run->ordinal, &error)) {
        submit(run, item);
    } else {
        fail(run, item, error.message);
    }
}

/* It waits for a line only when there is nothing else to do. */
static void feed(batch *run) {
    const run_engine *engine = run->context.engine;
    if (run->running && !run->running->has_failed) submit(run, run->running);
    while (!run->has_input_ended && engine_is_hungry(engine) &&
           run->held < (size_t)engine->sequences * WAITING_PER_SEQUENCE) {
        input_line line;
        const reader_status status = next_record(run, !run->oldest, &line);
        run->has_input_ended = status == READER_END;
        if (status != READER_LINE) return;
        if (is_in_shard(run)) admit(run, &line);
    }
}

static void answer_if_finished(batch *run, entry *item) {
    const run_task *task = &item->record.task;
    for (; item->finished < task->settings.count; item->finished++) {
        const ingot_completion *completion = task->completions[item->finished];
        if (!completion || !completion->finish) return;
        if (completion->finish == INGOT_FINISHED_ERROR) {
            fail(run, item, completion->error.message);
            return;
        }
        run->tokens += completion->tokens.count;
        run->prompt_tokens += task->prompt.count;
        run->reused_tokens += (uint64_t)completion->reused_tokens;
        run->incomplete += completion->breaks_grammar;
        /* JSON says these things itself. */
        if (item->record.format != RECORD_TEXT) continue;
        char place[PATH_MAX];
        snprintf(place, sizeof place, "%s: line %" PRIu64 ": ", run->reader.name,
                 item->record.line_number);
        task_warn_if_cut(task, item->finished, place);
        item->has_failed |= completion->breaks_grammar;
    }
    record_append_answer(&item->record, run->context.engine, run->json_flags, &item->lines);
}

static void collect(batch *run) {
    for (entry **link = &run->running; *link;) {
        entry *item = *link;
        if (!item->lines.size) answer_if_finished(run, item);
        if (item->lines.size) {
            record_free(&item->record);
            *link = item->next_running;
        } else {
            link = &item->next_running;
        }
    }
}

static void write_answers(batch *run) {
    while (run->oldest && run->oldest->lines.size) {
        entry *item = run->oldest;
        const ingot_text lines = text_of_bytes(item->lines);
        if (run->is_terminal) {
            cli_erase_bar();
            cli_print_lines(stdout, true, lines);
            cli_flush();
        } else {
            answers_write(&run->answers, item->line_hash, lines, item->has_failed);
        }
        run->failed += item->has_failed;
        run->done++;
        if (run->bar.function) run->bar.function(run->bar.context, run->done, run->total);
        run->oldest = item->next;
        run->held--;
        ingot_bytes_free(&item->lines);
        free(item);
    }
}

static void start(batch *run, int sequences) {
    run_engine *engine = run->context.engine;
    const run_options *options = engine->options;
    if (options->resume && given_settings.seed && given_settings.seed[0] == '-') {
        cli_usage_error("--resume needs a seed that is not random");
    }
    const int picks = task_try_settings(engine);
    reader_open(&run->reader, options->batch_file);
    run->reader.skips_blanks = !options->lines;
    batch_fingerprint fingerprint = {0};
    if (run->reader.origin >= 0 && (options->output_file || isatty(STDERR_FILENO))) {
        fingerprint.input = survey(run);
    }
    if (options->output_file) {
        fingerprint.settings = fingerprint_answers(engine, run->context.instruction);
    }
    /* A JSON record may bring any settings. */
    engine_start(engine, sequences, options->lines ? picks : INGOT_MAX_PICKS);
    answers_open(&run->answers, engine, fingerprint);
    run->is_terminal = !options->output_file && isatty(STDOUT_FILENO);
    run->json_flags = run->is_terminal ? cli_json_flags() : JSON_COMPACT;
    /* A bar would run into what the user types. */
    if (!isatty(run->reader.descriptor)) run->bar = cli_progress("lines");
}

static int report(const batch *run, double seconds) {
    cli_detail("%" PRIu64 " lines, %" PRIu64 " tokens in %.3f s: %.1f tokens a second", run->done,
               run->tokens, seconds, (double)run->tokens / seconds);
    cli_detail("%" PRIu64 " of %" PRIu64 " prompt tokens were reused", run->reused_tokens,
               run->prompt_tokens);
    if (run->incomplete && run->context.engine->options->json) {
        cli_warn("%" PRIu64
                 " answers were cut short of their grammar or schema, and are marked "
                 "\"incomplete\"",
                 run->incomplete);
    }
    if (!run->ordinal && run->context.engine->options->shard_count > 1) {
        cli_warn(
            "%s: is empty; each shard needs all of the input, and mpirun pipes it only to rank 0",
            run->reader.name);
    }
    if (!run->failed) return EXIT_SUCCESS;
    cli_warn("%s: %" PRIu64 " of %" PRIu64 " lines failed", run->reader.name, run->failed,
             run->done);
    return EXIT_CHECK_FAILED;
}

int batch_run(run_engine *engine, int sequences) {
    ingot_bytes instruction = prompt_from_options(engine->options);
    static batch run;
    run.context = (batch_context){engine,
                                  {instruction.data, instruction.size},
                                  given_settings.seed ? settings_seed(&given_settings) : 0};
    start(&run, sequences);
    const double started = clock_seconds();
    while (run.oldest || !run.has_input_ended) {
        feed(&run);
        if (ingot_generator_pending(engine->generator)) engine_step(engine);
        collect(&run);
        write_answers(&run);
    }
    const double seconds = clock_seconds() - started;
    reader_check(&run.reader);
    answers_close(&run.answers);
    reader_close(&run.reader);
    ingot_bytes_free(&instruction);
    return report(&run, seconds);
}
