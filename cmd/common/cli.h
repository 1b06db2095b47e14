/* What every program shares: options, messages, exit codes and safe output. */
#ifndef INGOT_CMD_CLI_H
#define INGOT_CMD_CLI_H

#include <jansson.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "ingot.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_CHECK_FAILED = 3 };

enum { CLI_MAX_TEXT_BYTES = 1 << 30 };

typedef struct {
    const char **items;
    size_t count, capacity;
} cli_list;

typedef enum {
    CLI_FLAG,   /* bool, set to true */
    CLI_UNSET,  /* bool, set to false */
    CLI_INT,    /* int, within [minimum, maximum] */
    CLI_FLOAT,  /* float, finite and within [minimum, maximum] */
    CLI_SIZE,   /* uint64_t, from "4.5G" (powers of 1000) or "4GiB" (of 1024) */
    CLI_STRING, /* const char * */
    CLI_LIST,   /* cli_list, one item for each use */
    /* Two kinds with no target, for options that scripts written for llama.cpp pass. */
    CLI_ASSUMED, /* asks for what ingot does anyway; `argument` lists the values: "on|auto" */
    CLI_NEEDLESS /* cannot change a result, and is dropped with a warning */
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
    /* A name in an earlier table hides the same name in a later one. */
    const cli_option *tables[6];
} cli_program;

/* Sets up streams and signals, and parses the command line into the tables' targets. It handles
 * --help, --version, -v and -q, and exits on wrong usage. Returns the positional arguments. */
cli_list cli_parse(const cli_program *program, int argc, char **argv);

/* For options that come from elsewhere than the command line. A name matches with or without its
 * dashes, and with '_' for '-'. NULL if there is none. */
const cli_option *cli_find_option(const cli_option *table, const char *name);
/* As above, in all of the program's tables. */
const cli_option *cli_find_program_option(const char *name);
/* Parses `value` into the target, which may keep the pointer. A flag takes NULL or a truth value.
 */
bool cli_set_option(const cli_option *option, const char *value, ingot_error *error);
/* Whether the command line set the target of the option with this name. */
bool cli_was_given(const char *name);
/* Makes cli_was_given true of an option that was set from elsewhere. */
void cli_mark_given(const cli_option *option);
/* The name in the program's tables nearest a mistyped key, without dashes; empty if none is near.
 */
ingot_text cli_nearest_key(const cli_program *program, const char *key);
/* Whether `value` is one of "on|off|auto", in any case. */
bool cli_is_among(const char *value, const char *choices);

void cli_list_add(cli_list *list, const char *item);
/* Zero-filled memory, or death. */
void *cli_allocate(size_t count, size_t size);
/* Takes over a string for as long as the program runs. NULL, from a failed allocation, is death. */
char *cli_keep(char *string);

/* Each prints one line on standard error, with control codes escaped. */
_Noreturn void cli_usage_error(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void cli_die(const char *format, ...) PRINTF_LIKE(1);
void cli_complain(const char *format, ...) PRINTF_LIKE(1); /* an error that the program survives */
void cli_warn(const char *format, ...) PRINTF_LIKE(1);
void cli_detail(const char *format, ...) PRINTF_LIKE(1); /* with -v only */

/* Dies with the error's message unless `ok`. */
#define CLI_CHECK(ok, error) ((ok) ? (void)0 : cli_die("%s", (error)->message))

ingot_warnings cli_warnings(void);
/* A bar with the time left, drawn only on a terminal. Its function is never NULL. A total of 0
 * shows a bare count. */
ingot_progress cli_progress(const char *label);
/* Call before writing results while a bar may be up. Its next update draws it again. */
void cli_erase_bar(void);
/* Writes text from a file or a user, with control codes and broken UTF-8 escaped. */
void cli_print_escaped(FILE *stream, ingot_text text);
/* The same, but for tabs and line breaks, on a terminal. Elsewhere it writes the exact bytes. */
void cli_print_lines(FILE *stream, bool is_terminal, ingot_text text);

bool cli_is_utf8(ingot_text text);
/* A JSON string, with broken UTF-8 replaced by U+FFFD. */
json_t *cli_json_text(ingot_text text);
/* These give null for NULL, and for a number that is not finite. */
json_t *cli_json_string(const char *string);
json_t *cli_json_number(double number);
/* Both take over `value`, and die without memory. */
void cli_json_put(json_t *object, const char *key, json_t *value);
void cli_json_add(json_t *array, json_t *value);
/* A null counts as absent, as data frames write it for an empty cell. */
json_t *cli_json_member(const json_t *object, const char *key);
/* How jansson should write to standard output. */
size_t cli_json_flags(void);
/* Writes one line to standard output and releases `object`. */
void cli_print_json(json_t *object);

/* Reads text that may be "-" or gzip, up to CLI_MAX_TEXT_BYTES, or dies. */
ingot_bytes cli_read_text(const char *path);
/* What messages call a path that may be "-". */
const char *cli_input_name(const char *path);
/* Whether writing `output` would replace an input, which may be "-". */
bool cli_is_input(const char *input, const char *output);
bool cli_has_utf16_mark(ingot_text text);
/* Appends the tokens of a corpus, less its final newline, or dies. Messages call it `name`. */
void cli_tokenize_corpus(const ingot_tokenizer *tokenizer, ingot_text text, const char *name,
                         unsigned flags, ingot_tokens *tokens);
/* Reads ids as `ingot-tokenize --ids` prints them, or dies. */
ingot_tokens cli_read_tokens(const char *path);
/* The same from text that a NUL follows. Messages call it `name`. */
ingot_tokens cli_parse_tokens(ingot_text text, const char *name);
/* Parses "K/N", or "auto" from Slurm's or Open MPI's variables. */
void cli_parse_shard(const char *text, int *index, int *count);

/* Flushes standard output, dying on a write error. */
void cli_flush(void);
/* As cli_flush, and returns `code`. */
int cli_finish(int code);

#endif
