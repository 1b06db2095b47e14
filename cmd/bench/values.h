/* llama-bench's lists: "1,2", "1-4", "128-512+128" and "1-16*2". */
#ifndef INGOT_CMD_BENCH_VALUES_H
#define INGOT_CMD_BENCH_VALUES_H

#include "common/cli.h"

enum { VALUES_LIMIT = 4096 };

/* Replaces each item by its values, or exits on wrong usage. An item that names a file stays
 * whole. The new items last as long as the program. */
void values_split_paths(cli_list *list);
void values_expand(cli_list *list, const char *flag);

/* Exits on wrong usage. */
int values_integer(const char *text, const char *flag, int minimum, int maximum);

#endif
