#include "run/chat.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "run/stream.h"

/* A terminal drops what is typed or pasted into one line past this. */
enum { TERMINAL_LINE_BYTES = 4095 };

typedef struct {
    run_engine *engine;
    bool is_terminal;
    ingot_text *turns; /* owned: the user's and the model's by turns */
    size_t turn_count, turn_capacity;
    uint64_t seed; /* of the next answer */
    bool has_failed;
} chat;

static void on_interrupt(int number) {
    (void)number;
    stream_is_interrupted = 1;
}

static void add_turn(chat *talk, ingot_text text) {
    ingot_error error;
    CLI_CHECK(memory_reserve(&talk->turns, &talk->turn_capacity, talk->turn_count + 1,
                             sizeof *talk->turns, &error),
              &error);
    char *copy = cli_allocate(text.size, 1);
    if (text.size) memcpy(copy, text.data, text.size);
    talk->turns[talk->turn_count++] = (ingot_text){copy, text.size};
}

static void keep_turns(chat *talk, size_t count) {
    while (talk->turn_count > count) free((char *)talk->turns[--talk->turn_count].data);
}

static bool generate(chat *talk, run_task *task, ingot_error *error) {
    run_engine *engine = talk->engine;
    const conversation said = {talk->turns, talk->turn_count, NULL};
    if (!task_set_prompt(task, engine, said, error) ||
        !task_prepare(task, engine, talk->seed++, error)) {
        return false;
    }
    /* Ctrl-C ends an answer. At the prompt it ends the program, as usual. */
    struct sigaction before;
    stream_is_interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              &before);
    const bool ok = stream_completion(engine, task, 0, error);
    sigaction(SIGINT, &before, NULL);
    return ok;
}

/* Answers the last turn, which is dropped if that fails. */
static void respond(chat *talk) {
    run_task task = {.settings = given_settings};
    ingot_error error;
    if (generate(talk, &task, &error)) {
        const ingot_completion *completion = task.completions[0];
        add_turn(talk, (ingot_text){completion->text.data, completion->settled_text});
    } else {
        keep_turns(talk, talk->turn_count - 1);
        cli_complain("%s%s", error.message, talk->turn_count ? "; /clear starts again" : "");
        talk->has_failed = true;
    }
    task_free(&task);
    if (talk->is_terminal) fputc('\n', stderr);
}

/* A backslash at the end of a line continues the message. False at the end of the input. */
static bool read_message(const chat *talk, ingot_bytes *message) {
    char *line = NULL;
    size_t capacity = 0;
    bool goes_on = true;
    message->size = 0;
    while (goes_on) {
        if (talk->is_terminal) fputs(message->size ? ". " : "> ", stderr);
        fflush(stderr);
        ssize_t size = getline(&line, &capacity, stdin);
        if (size <= 0) break;
        size -= line[size - 1] == '\n';
        size -= size && line[size - 1] == '\r';
        if (talk->is_terminal && size == TERMINAL_LINE_BYTES) {
            cli_warn("the terminal cut this line at %d bytes; give long text with -i -f FILE",
                     TERMINAL_LINE_BYTES);
        }
        goes_on = size && line[size - 1] == '\\';
        if (goes_on) line[size - 1] = '\n';
        ingot_error error;
        CLI_CHECK(ingot_bytes_append(message, line, (size_t)size, &error), &error);
    }
    free(line);
    if (ferror(stdin)) cli_die("standard input: %s", strerror(errno));
    if (goes_on && talk->is_terminal) fputc('\n', stderr);
    return !goes_on || message->size;
}

static void converse(chat *talk) {
    ingot_bytes message = {0};
    while (read_message(talk, &message)) {
        const ingot_text text = text_of_bytes(message);
        if (ingot_text_is(text, "/exit")) break;
        if (ingot_text_is(text, "/clear")) {
            keep_turns(talk, 0);
        } else if (ingot_text_is(text, "/regen")) {
            if (!talk->turn_count) continue;
            keep_turns(talk, talk->turn_count - 1);
            respond(talk);
        } else if (text.size) {
            add_turn(talk, text);
            respond(talk);
        }
    }
    ingot_bytes_free(&message);
}

int chat_run(run_engine *engine, ingot_text opening) {
    if (given_settings.count > 1) cli_usage_error("--count needs a prompt, not a chat");
    chat talk = {engine, isatty(STDIN_FILENO), .seed = settings_seed(&given_settings)};
    engine_start(engine, 1, task_try_settings(engine));
    if (talk.is_terminal) {
        const bool is_raw = given_settings.is_raw || !engine->template_source.size;
        fprintf(stderr,
                "%sCtrl-C stops an answer and Ctrl-D leaves. /clear starts again, /regen answers "
                "again,\nand \\ at the end of a line continues it.\n\n",
                is_raw ? "With no chat template, the model continues the text so far.\n" : "");
    }
    if (opening.size) {
        add_turn(&talk, opening);
        respond(&talk);
    }
    converse(&talk);
    keep_turns(&talk, 0);
    free(talk.turns);
    return talk.has_failed && !talk.is_terminal ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}
