/* --help, and the nearest name to a mistyped one. */
#include <string.h>

#include "base/memory.h"
#include "common/internal.h"

enum { HELP_COLUMN = 32, LONGEST_NAME = 64 };

static void print_paragraph(const char *text) {
    const size_t size = strlen(text);
    printf("%s%s", text, size && text[size - 1] == '\n' ? "" : "\n");
}

static bool is_hidden(const cli_option *option) {
    char first[LONGEST_NAME];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(option->names, ","), option->names);
    return !option->help || cli_find_program_option(first) != option;
}

static void print_table(const cli_option *table) {
    for (const cli_option *option = table; option && option->names; option++) {
        if (is_hidden(option)) continue;
        int width = printf("  %s", option->names);
        if (option->argument) width += printf(" %s", option->argument);
        printf("%*s%s\n", MAX_OF(HELP_COLUMN - width, 2), "", option->help);
    }
}

void cli_print_help(const cli_program *program, const cli_option *builtin) {
    print_paragraph(program->usage);
    for (size_t i = 0; i < COUNT_OF(program->tables) && program->tables[i]; i++) {
        putchar('\n');
        print_table(program->tables[i]);
    }
    print_table(builtin);
    if (!program->examples) return;
    putchar('\n');
    print_paragraph(program->examples);
}

static ingot_text without_dashes(ingot_text name) {
    const size_t dashes = strspn(name.data, "-");
    return (ingot_text){name.data + dashes, MIN_OF(name.size - dashes, LONGEST_NAME)};
}

/* Insertions, deletions, replacements and swaps of neighbours. Case costs nothing. */
static int edit_distance(ingot_text a, ingot_text b) {
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = MIN_OF(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN_OF(best, cost[i - 1][j - 1] +
                                        (strncasecmp(a.data + i - 1, b.data + j - 1, 1) != 0));
            }
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] &&
                a.data[i - 2] == b.data[j - 1]) {
                best = MIN_OF(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[a.size][b.size];
}

ingot_text cli_nearest_name(const cli_program *program, const cli_option *builtin,
                            ingot_text typed) {
    typed = without_dashes(typed);
    ingot_text nearest = {0}, name;
    int least = (int)typed.size / 2 + 1;
    for (size_t i = 0; i <= COUNT_OF(program->tables); i++) {
        const cli_option *table = i < COUNT_OF(program->tables) ? program->tables[i] : builtin;
        for (const cli_option *option = table; option && option->names; option++) {
            for (const char *names = option->names; cli_next_name(&names, &name);) {
                const ingot_text bare = without_dashes(name);
                int distance = edit_distance(typed, bare);
                const size_t common = MIN_OF(typed.size, bare.size);
                /* An abbreviation, or a name spelled out further than ours. */
                if (common >= 4 && !memcmp(typed.data, bare.data, common)) {
                    distance = MIN_OF(distance, 2);
                }
                if (distance >= least) continue;
                least = distance;
                nearest = name;
            }
        }
    }
    return nearest;
}

ingot_text cli_nearest_key(const cli_program *program, const char *key) {
    const ingot_text nearest = cli_nearest_name(program, NULL, ingot_text_of(key));
    return nearest.size ? without_dashes(nearest) : nearest;
}
