/* Backslash escapes in text given on the command line. */
#ifndef INGOT_CMD_UNESCAPE_H
#define INGOT_CMD_UNESCAPE_H

#include "ingot/base.h"

/* Expands \n \r \t \' \" \\ and \xNN, as llama.cpp does. Any other backslash stays. */
ingot_bytes cli_unescape(const char *text);

#endif
