/* The progress bar. One is on the screen at a time. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "common/internal.h"

enum { BAR_CELLS = 24, LINE_SIZE = 128 };
static const double QUIET_START_SECONDS = 0.5, REDRAW_SECONDS = 0.1;

static struct {
    char label[48];
    bool is_wanted, is_started, is_drawn;
    double start, next_draw;
    uint64_t done_at_start; /* work that an earlier run did says nothing of this one's speed */
    int drawn_width;
} bar;

/* Spaces and carriage returns only, which suit a dumb terminal and NO_COLOR. */
void cli_erase_bar(void) {
    if (!bar.is_drawn) return;
    fprintf(stderr, "\r%*s\r", bar.drawn_width, "");
    fflush(stderr);
    bar.is_drawn = false;
}

static void describe(char line[LINE_SIZE], uint64_t done, uint64_t total, double elapsed) {
    if (!total) {
        snprintf(line, LINE_SIZE, "%s %llu", bar.label, (unsigned long long)done);
        return;
    }
    const double fraction = (double)done / (double)total;
    char cells[BAR_CELLS + 1] = {0};
    memset(cells, '.', BAR_CELLS);
    memset(cells, '#', (size_t)(fraction * BAR_CELLS));
    const int used =
        snprintf(line, LINE_SIZE, "%s [%s] %3d%%", bar.label, cells, (int)(fraction * 100));
    if (done <= bar.done_at_start) return;
    const double seconds = elapsed * (double)(total - done) / (double)(done - bar.done_at_start);
    const int left = (int)MIN_OF(seconds + 0.5, 1e9);
    snprintf(line + used, LINE_SIZE - (size_t)used, " %d:%02d:%02d left", left / 3600,
             left / 60 % 60, left % 60);
}

static void draw(void *context, uint64_t done, uint64_t total) {
    (void)context;
    const double now = clock_seconds();
    if (total && done >= total) {
        cli_erase_bar();
        bar.is_started = false;
        return;
    }
    if (!bar.is_started) {
        bar.is_started = true;
        bar.start = now;
        bar.next_draw = now + QUIET_START_SECONDS;
        bar.done_at_start = done;
    }
    if (!bar.is_wanted || now < bar.next_draw) return;
    bar.next_draw = now + REDRAW_SECONDS;

    char line[LINE_SIZE];
    describe(line, done, total, now - bar.start);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int room = window.ws_col > 1 ? window.ws_col - 1 : LINE_SIZE;
    bar.drawn_width = MIN_OF(MAX_OF(bar.drawn_width, (int)strlen(line)), room);
    fprintf(stderr, "\r%-*.*s", bar.drawn_width, bar.drawn_width, line);
    fflush(stderr);
    bar.is_drawn = true;
}

ingot_progress cli_progress(const char *label) {
    cli_erase_bar();
    snprintf(bar.label, sizeof bar.label, "%s", label);
    for (char *at = bar.label; *at; at++) {
        if (*at < ' ' || *at > '~') *at = '?';
    }
    bar.is_wanted = !cli_reporter.quiet && isatty(STDERR_FILENO);
    bar.is_started = false;
    return (ingot_progress){draw, NULL};
}
