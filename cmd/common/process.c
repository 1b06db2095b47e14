/* The standard streams and signals of a well-behaved filter. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/internal.h"

/* The next file opened would take a closed stream's number, and get its output. The stand-in is
 * opened the wrong way round, so that using the stream still fails. */
static void occupy_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) >= 0) continue;
        if (open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) != stream) {
            _exit(EXIT_FAILED);
        }
    }
}

static char bus_error_line[160];
static size_t bus_error_size;

static void on_bus_error(int number) {
    (void)number;
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    /* Every thread that reads the weights arrives here. */
    while (atomic_flag_test_and_set(&is_reported)) pause();
    const ssize_t written = write(STDERR_FILENO, bus_error_line, bus_error_size);
    (void)written;
    _exit(EXIT_FAILED);
}

static void prepare_signals(void) {
    /* A parent may have ignored or blocked SIGPIPE, which is what ends a pipeline quietly. */
    sigset_t pipe_only;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    sigprocmask(SIG_UNBLOCK, &pipe_only, NULL);
    signal(SIGPIPE, SIG_DFL);
    /* A file size limit then arrives as a write error. */
    signal(SIGXFSZ, SIG_IGN);

    snprintf(bus_error_line, sizeof bus_error_line,
             "%s: a mapped model file was cut short, or became unreadable, while in use\n",
             cli_reporter.name);
    bus_error_size = strlen(bus_error_line);
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error}, NULL);
}

/* Jansson's parser drops bytes when its buffer cannot grow, and carries on. */
static void *allocate_for_json(size_t size) {
    void *memory = malloc(size);
    if (!memory) cli_die("out of memory: %zu bytes needed", size);
    return memory;
}

void cli_prepare_process(void) {
    json_set_alloc_funcs(allocate_for_json, free);
    occupy_closed_streams();
    /* One write for each line, so that the messages of parallel jobs do not interleave. */
    static char line[BUFSIZ];
    setvbuf(stderr, line, _IOLBF, sizeof line);
    prepare_signals();
}

void cli_flush(void) {
    if (fflush(stdout) || ferror(stdout)) {
        cli_die("standard output: %s", errno ? strerror(errno) : "write error");
    }
}

int cli_finish(int code) {
    cli_erase_bar();
    cli_flush();
    return code;
}
