/* What may differ from one request to the next. Flags, presets, the model's own defaults and batch
 * records all set it through one table. */
#ifndef INGOT_CMD_RUN_SETTINGS_H
#define INGOT_CMD_RUN_SETTINGS_H

#include "common/cli.h"

typedef struct {
    ingot_sampling sampling; /* but for its seed and its arrays, which come from the text below */
    const char *seed;
    cli_list stops, biases, breakers;
    int max_tokens, count;
    int logprobs; /* -1 for none */
    const char *grammar, *schema;

    bool is_raw;
    const char *system, *variables, *reasoning, *reasoning_format, *reasoning_effort;
} run_settings;

/* The tables' target. It starts from settings_default(). */
extern run_settings given_settings;
extern const cli_option request_table[], sampling_table[];

run_settings settings_default(void);

/* Takes general.sampling.* from the file, wherever the user has not chosen. */
void settings_take_model_defaults(const ingot_gguf *file);

/* Checks the settings that are words, as far as that needs no model. */
bool settings_check(const run_settings *settings, ingot_error *error);

/* These two need settings that passed the check. Without a seed, or with -1, it is random. */
uint64_t settings_seed(const run_settings *settings);
ingot_logit_bias settings_bias(const run_settings *settings, size_t index);

/* Sets one key of a batch record's `fields` in `settings`, which then points into them and into
 * strings that are added to the array `kept`. */
bool settings_set_json(run_settings *settings, json_t *fields, const char *key, json_t *kept,
                       ingot_error *error);
/* Frees the lists that settings_set_json made in a copy of given_settings. */
void settings_free(run_settings *settings);

#endif
