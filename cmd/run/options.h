/* The command line of ingot-run, with its presets applied. */
#ifndef INGOT_CMD_RUN_OPTIONS_H
#define INGOT_CMD_RUN_OPTIONS_H

#include "common/cli.h"

typedef struct {
    const char *model; /* a path */
    ingot_model_options loading;

    const char *argument; /* the positional prompt */
    const char *prompt, *prompt_file, *tokens_file;
    const char *system_file, *grammar_file, *schema_file, *template_file, *preset_file;
    bool no_escape, print_prompt, interactive, json, show_reasoning;

    const char *batch_file, *output_file, *shard;
    bool lines, resume;
    int parallel;
    int shard_index, shard_count;

    const char *cache_file;
    bool cache_is_read_only;
    const char *draft_model, *draft_kind;
    int draft_tokens;
} run_options;

/* Also fills given_settings. Exits on wrong usage. */
const run_options *options_parse(int argc, char **argv);

/* Dies if writing `path` would replace a file that the options name. */
void options_protect_inputs(const run_options *options, const char *path);

#endif
