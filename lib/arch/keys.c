/* A family's settings. */
#include <math.h>
#include <stdio.h>

#include "arch/builder.h"

const ingot_gguf_value *key_find(const builder *b, const char *key) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", b->architecture, key);
    return ingot_gguf_find(b->file, name);
}

static size_t entry_for_layer(const builder *b, const ingot_gguf_value *value) {
    return value->is_array && layer_of(b) > 0 ? layer_of(b) : 0;
}

int key_int_or(builder *b, const char *key, int fallback) {
    const ingot_gguf_value *value = key_find(b, key);
    int64_t number = 0;
    if (!value) return fallback;
    if (ingot_gguf_integer(value, entry_for_layer(b, value), &number) && number >= 0 &&
        number <= KEY_LIMIT) {
        return (int)number;
    }
    GRAPH_FAIL(b->graph, "key %s.%s is not a whole number from 0 to %d%s", b->architecture, key,
               KEY_LIMIT, value->is_array ? " for each layer" : "");
    return 1;
}

int key_int(builder *b, const char *key) {
    const int number = key_int_or(b, key, 0);
    if (!number) GRAPH_FAIL(b->graph, "key %s.%s is missing or 0", b->architecture, key);
    return number ? number : 1;
}

float key_float_or(builder *b, const char *key, float fallback) {
    const ingot_gguf_value *value = key_find(b, key);
    double number = 0;
    if (!value) return fallback;
    if (ingot_gguf_number(value, entry_for_layer(b, value), &number) && fabs(number) < 1e30) {
        return (float)number;
    }
    GRAPH_FAIL(b->graph, "key %s.%s is not a finite number", b->architecture, key);
    return fallback;
}

int width_of(builder *b, int count, int each) {
    const int64_t width = (int64_t)count * each;
    if (width >= 1 && width <= GRAPH_MAX_WIDTH) return (int)width;
    GRAPH_FAIL(b->graph, "the settings ask for rows of %d × %d, and ingot takes 1 to %d columns",
               count, each, GRAPH_MAX_WIDTH);
    return 1;
}
