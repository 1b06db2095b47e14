/* What the files of this folder share among themselves. */
#ifndef INGOT_CMD_INTERNAL_H
#define INGOT_CMD_INTERNAL_H

#include "common/cli.h"

typedef struct {
    const char *name;
    bool verbose, quiet;
} cli_reporting;

extern cli_reporting cli_reporter;

void cli_prepare_process(void);

/* Takes the first name off a list such as "-t, --threads". False once the list is empty. */
bool cli_next_name(const char **names, ingot_text *name);

void cli_print_help(const cli_program *program, const cli_option *builtin);
/* The name in any table that is closest to a mistyped one; empty if none is near. */
ingot_text cli_nearest_name(const cli_program *program, const cli_option *builtin,
                            ingot_text typed);

#endif
