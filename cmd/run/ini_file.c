#include "run/ini_file.h"

#include <ini.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

enum { MAX_BYTES = 1 << 20, MAX_ENTRIES = 4096 };
static const char SPACES[] = " \t\r\f\v";

/* inih cuts a section's name at 49 bytes and drops comments unseen, so both are taken from the
 * lines as they pass to it. */
typedef struct {
    const char *name;
    ini_entry *entries;
    size_t count;
    char *rest;
    const char *line, *copy; /* the last line, and the copy that inih works in */
    const char *section;
} ini_lines;

static char *next_line(char *copy, int room, void *context) {
    ini_lines *lines = context;
    lines->line = strsep(&lines->rest, "\n");
    if (!lines->line) return NULL;
    const char *start = lines->line + strspn(lines->line, SPACES);
    if (*start == '[') lines->section = cli_keep(strndup(start + 1, strcspn(start + 1, "]")));
    snprintf(copy, (size_t)room, "%s\n", lines->line);
    lines->copy = copy;
    return copy;
}

static int add_entry(void *context, const char *section, const char *key, const char *value) {
    (void)section;
    ini_lines *lines = context;
    if (lines->count == MAX_ENTRIES) cli_die("%s: has more than %d keys", lines->name, MAX_ENTRIES);
    const size_t end = (size_t)(value - lines->copy) + strlen(value);
    const char *after = lines->line + MIN_OF(end, strlen(lines->line));
    after += strspn(after, SPACES);
    lines->entries[lines->count++] =
        (ini_entry){lines->section, cli_keep(strdup(key)), cli_keep(strdup(value)),
                    cli_keep(strndup(after, strcspn(after, "\r"))), false};
    return true;
}

ini_entry *ini_file_read(const char *path, const char *name, size_t *count) {
    ingot_bytes text = {0};
    ingot_error error;
    CLI_CHECK(file_read(path, MAX_BYTES, &text, &error), &error);
    if (strlen(text.data) != text.size) {
        cli_die("%s: has a NUL byte; if it is UTF-16, save it as UTF-8", name);
    }
    /* By default inih cuts a line at 200 bytes, and joins an indented one to the one before. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = MAX_BYTES + 3;
    ini_allow_multiline = false;
    static char comment_marks[] = ";#";
    ini_inline_comment_prefixes = comment_marks;
    for (char *at = text.data; (at = strchr(at, '\r')); at++) {
        if (at[1] != '\n') *at = '\n';
    }
    const size_t mark = text.size - text_without_mark(text_of_bytes(text)).size;
    ini_lines lines = {name, cli_allocate(MAX_ENTRIES, sizeof(ini_entry)), .rest = text.data + mark,
                       .section = ""};
    const int bad_line = ini_parse_stream(next_line, &lines, add_entry, &lines);
    if (bad_line < 0) cli_die("out of memory");
    if (bad_line) cli_die("%s: line %d is not [section] or key = value", name, bad_line);
    ingot_bytes_free(&text);
    *count = lines.count;
    return lines.entries;
}
