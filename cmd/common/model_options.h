/* The options of programs that evaluate a model. */
#ifndef INGOT_CMD_MODEL_OPTIONS_H
#define INGOT_CMD_MODEL_OPTIONS_H

#include "common/cli.h"

/* -m, -hf, -t, -c, -b, -ctk, -ctv, --device, --list-devices, -ngl, --cpu-moe, -ts, -mg, -sm and
 * --lora, for cli_program.tables. */
extern const cli_option cli_model_table[];

/* After cli_parse: what those options say. Answers --list-devices and exits, if that was given. */
ingot_model_options cli_model_options(void);

/* Whether -m or -hf was given. */
bool cli_model_is_named(void);

/* The name given by -m or -hf (as hf:...), or else removed from the front of `arguments`. */
const char *cli_take_model(cli_list *arguments);

/* Resolves and loads a model, or dies. */
ingot_model *cli_load_model(const char *name, const ingot_model_options *options);

#endif
