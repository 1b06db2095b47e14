/* From a MODEL argument to a file. Results last as long as the program. */
#ifndef INGOT_CMD_RESOLVE_H
#define INGOT_CMD_RESOLVE_H

#include <stdbool.h>

/* A path is returned as it is. An hf: name comes from the cache or through ingot-pull, so that no
 * other program loads libcurl. Dies on failure, and on a repository that has no model. */
const char *cli_resolve_model(const char *name);

/* What the options say about reaching the hub. */
typedef struct {
    bool is_offline;
    const char *token; /* NULL leaves it to HF_TOKEN */
} cli_hub_settings;

extern cli_hub_settings cli_hub;

typedef struct {
    const char *model;  /* NULL for a repository that holds only a preset */
    const char *preset; /* the repository's preset.ini, which is a stranger's; or NULL */
} cli_source;

/* As cli_resolve_model, for a program that applies presets. A repository with only a preset
 * accepts any :TYPE, which may then name one of its sections. */
cli_source cli_resolve_source(const char *name);

#endif
