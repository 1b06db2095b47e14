/* From a MODEL argument to a file. */
#ifndef INGOT_CMD_RESOLVE_H
#define INGOT_CMD_RESOLVE_H

/* A path is returned as it is. An hf: name comes from the cache or through ingot-pull, so that no
 * other program loads libcurl. Dies on failure. The result lasts as long as the program. */
const char *cli_resolve_model(const char *name);

#endif
