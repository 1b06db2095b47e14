/* The command line. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/internal.h"

static bool wants_help, wants_version;

static const cli_option builtin_table[] = {
    {"-v, --verbose", NULL, "add detail on standard error", CLI_FLAG, &cli_reporter.verbose, 0, 0},
    {"-q, --quiet", NULL, "drop warnings", CLI_FLAG, &cli_reporter.quiet, 0, 0},
    {"-h, --help", NULL, "print this help", CLI_FLAG, &wants_help, 0, 0},
    {"--version", NULL, "print the version and the backends", CLI_FLAG, &wants_version, 0, 0},
    {"--usage", NULL, NULL, CLI_FLAG, &wants_help, 0, 0},
    {"--log-disable", NULL, NULL, CLI_ASSUMED, NULL, 0, 0},
    {0}};

typedef struct {
    const cli_option *option;
    const char *spelling, *value;
} option_use;

/* A copy, since the caller's may be a temporary. */
static cli_program current;
static option_use *uses;
static size_t use_count;
static cli_list given_targets;
/* Lasts as long as the program, like argv. */
static cli_list positional;

const cli_option *cli_find_program_option(const char *name) {
    for (size_t i = 0; i < COUNT_OF(current.tables); i++) {
        const cli_option *option = cli_find_option(current.tables[i], name);
        if (option) return option;
    }
    return cli_find_option(builtin_table, name);
}

bool cli_was_given(const char *name) {
    const cli_option *option = cli_find_program_option(name);
    for (size_t i = 0; option && i < given_targets.count; i++) {
        if (given_targets.items[i] == option->target) return true;
    }
    return false;
}

void cli_mark_given(const cli_option *option) { cli_list_add(&given_targets, option->target); }

static _Noreturn void refuse_unknown(const char *typed) {
    const ingot_text nearest = cli_nearest_name(&current, builtin_table, ingot_text_of(typed));
    if (nearest.size) {
        cli_usage_error("unknown option %s; did you mean %.*s?", typed, TEXT_ARGS(nearest));
    }
    cli_usage_error(
        "unknown option %s; see --help, or put -- before an argument that starts with -", typed);
}

/* Returns how many of the words after words[0] it took. */
static int take_option(char **words) {
    const char *equals = strchr(words[0], '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(words[0], "="), words[0]);
    const cli_option *option = cli_find_program_option(name);
    if (!option) refuse_unknown(name);

    const bool takes_next = option->argument && !equals;
    const char *value = takes_next ? words[1] : equals ? equals + 1 : NULL;
    if (takes_next && !value) cli_usage_error("%s needs a value: %s", name, option->argument);
    ingot_error error;
    if (!cli_set_option(option, value, &error)) cli_usage_error("%s: %s", name, error.message);
    uses[use_count++] = (option_use){option, words[0], value};
    cli_mark_given(option);
    return takes_next;
}

/* After parsing, so that a later -q counts. */
static void warn_of_dropped_uses(void) {
    for (const option_use *use = uses; use < uses + use_count; use++) {
        if (use->option->kind == CLI_NEEDLESS) cli_warn("%s has no effect in ingot", use->spelling);
        if (use->option->kind != CLI_STRING) continue;
        const char *kept = *(const char **)use->option->target;
        if (strcmp(kept, use->value)) {
            cli_warn("%.*s is given more than once; only the last counts",
                     (int)strcspn(use->spelling, "="), use->spelling);
        }
    }
}

cli_list cli_parse(const cli_program *program, int argc, char **argv) {
    current = *program;
    cli_reporter.name = program->name;
    cli_prepare_process();
    uses = cli_allocate((size_t)argc, sizeof *uses);

    bool options_ended = false;
    for (int i = 1; i < argc && !wants_help && !wants_version; i++) {
        if (options_ended || argv[i][0] != '-' || !argv[i][1]) {
            cli_list_add(&positional, argv[i]);
        } else if (!strcmp(argv[i], "--")) {
            options_ended = true;
        } else {
            i += take_option(argv + i);
        }
    }
    if (wants_help) cli_print_help(program, builtin_table);
    if (wants_version) {
        printf("%s %s (backends: %s)\n", program->name, INGOT_VERSION, ingot_backend_names());
    }
    if (wants_help || wants_version) exit(cli_finish(EXIT_SUCCESS));
    warn_of_dropped_uses();
    return positional;
}
