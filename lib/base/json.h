#ifndef INGOT_BASE_JSON_H
#define INGOT_BASE_JSON_H

#include <jansson.h>

#include "ingot/base.h"

/* Its data is NULL for anything but a string. */
static inline ingot_text text_of_json(const json_t *string) {
    return (ingot_text){json_string_value(string), json_string_length(string)};
}

#endif
