/* What every program shares: options, messages, exit codes and safe output. */
#ifndef INGOT_CMD_CLI_H
#define INGOT_CMD_CLI_H

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"
#include "ingot.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_CHECK_FAILED = 3 };

typedef struct {
    const char **items;
    size_t count, capacity;
} cli_list;

typedef enum {
    CLI_FLAG,   /* bool, set to true */
    CLI_INT,    /* int, within [minimum, maximum] */
    CLI_FLOAT,  /* float, finite and within [minimum, maximum] */
    CLI_SIZE,   /* uint64_t, from "4.5G" */
    CLI_STRING, /* const char * */
    CLI_LIST    /* cli_list, one item for each use */
} cli_kind;

typedef struct {
    const char *names;    /* "-t, --threads"; NULL ends a table */
    const char *argument; /* "N"; NULL for a flag */
    const char *help;     /* NULL keeps a compatibility spelling out of --help */
    cli_kind kind;
    void *target;
    double minimum, maximum;
} cli_option;

typedef struct {
    const char *name;     /* "ingot-run" */
    const char *usage;    /* the lines that open --help */
    const char *examples; /* the lines that end it */
    const cli_option *tables[4];
} cli_program;

/* Sets up streams and signals, and parses the command line into the tables' targets. It handles
 * --help, --version, -v and -q, and exits on wrong usage. Returns the positional arguments. */
cli_list cli_parse(const cli_program *program, int argc, char **argv);

/* Each prints one line on standard error, with control codes escaped. */
_Noreturn void cli_usage_error(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void cli_die(const char *format, ...) PRINTF_LIKE(1);
void cli_warn(const char *format, ...) PRINTF_LIKE(1);
void cli_detail(const char *format, ...) PRINTF_LIKE(1); /* with -v only */

/* Dies with the error's message unless `ok`. */
#define CLI_CHECK(ok, error) ((ok) ? (void)0 : cli_die("%s", (error)->message))

ingot_warnings cli_warnings(void);
/* A bar with the time left, drawn only on a terminal. */
ingot_progress cli_progress(const char *label);

/* Writes text from a file or a user, with control codes and broken UTF-8 escaped. */
void cli_print_escaped(FILE *stream, ingot_text text);
/* A JSON string, with broken UTF-8 replaced by U+FFFD. */
json_t *cli_json_text(ingot_text text);
/* Writes one line to standard output and releases `object`. */
void cli_print_json(json_t *object);

/* Reads text that may be "-" or gzip, up to the stated limit, or dies. */
ingot_bytes cli_read_text(const char *path);
/* Reads ids as `ingot-tokenize --ids` prints them, or dies. */
ingot_tokens cli_read_tokens(const char *path);
/* Parses "K/N", or "auto" from Slurm's or Open MPI's variables. */
void cli_parse_shard(const char *text, int *index, int *count);

/* Flushes standard output, dying on a write error, and returns `code`. */
int cli_finish(int code);

#endif
