/* The entries of an INI file. */
#ifndef INGOT_RUN_INI_FILE_H
#define INGOT_RUN_INI_FILE_H

#include "common/cli.h"

/* Its strings last as long as the program. */
typedef struct {
    const char *section, *key, *value;
    const char *comment; /* what followed the value, or empty */
    bool is_wanted;      /* the caller's to set */
} ini_entry;

/* Returns `*count` entries in the file's order, to be freed, or dies. Messages call it `name`. */
ini_entry *ini_file_read(const char *path, const char *name, size_t *count);

#endif
