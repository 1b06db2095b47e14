/* Setting keys from the command line's KEY[:KIND]=VALUE. */
#ifndef INGOT_CMD_EDIT_ASSIGN_H
#define INGOT_CMD_EDIT_ASSIGN_H

#include "common/cli.h"

/* With `from_file`, VALUE names the file that holds the value. Exits on a bad assignment. */
void assign_key(ingot_gguf_writer *writer, const ingot_gguf *input, const char *assignment,
                bool from_file);

#endif
