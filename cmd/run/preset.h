/* Presets: options from INI files, the user's own and those of hub repositories. */
#ifndef INGOT_CMD_RUN_PRESET_H
#define INGOT_CMD_RUN_PRESET_H

#include "common/cli.h"

/* After cli_parse: applies `preset_file` (which may be NULL), takes the model from the options or
 * from the front of `arguments`, and applies the presets of the repositories on the way to it. What
 * is set first stays. Returns the model's path, or dies. */
const char *preset_choose_model(const cli_program *parsed, const char *preset_file,
                                cli_list *arguments);

#endif
