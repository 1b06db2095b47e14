/* The state of one conversion, and its access to the folder, the config and the output's keys.
 *
 * Errors are sticky: the first one is kept, and later calls go on with harmless values. A family
 * can thus be described without a check on each line. */
#ifndef INGOT_CONVERT_CONVERTER_H
#define INGOT_CONVERT_CONVERTER_H

#include <jansson.h>
#include <math.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "ingot/convert.h"
#include "ingot/gguf.h"

enum { CONVERT_LAYER_LIMIT = 1024, CONVERT_NAME_LIMIT = 256 };

typedef struct converter {
    const char *folder, *output;
    const ingot_convert_options *options;
    ingot_error *error;
    bool failed;

    const struct family *family;
    json_t *config; /* a multimodal model's text_config is merged into it */
    int layers;
    ingot_gguf_writer *writer;

    file_mapping *shards;
    size_t shard_count, shard_capacity;
    struct source_tensor *sources;
    size_t source_count, source_capacity;
    struct tensor_plan *plans;
    size_t plan_count, plan_capacity;
} converter;

/* Always false. */
bool convert_fail(converter *c, const char *format, ...) PRINTF_LIKE(2);
void convert_warn(const converter *c, const char *format, ...) PRINTF_LIKE(2);
/* memory_new and memory_reserve, failing the conversion. */
void *convert_new(converter *c, size_t count, size_t size);
bool convert_reserve(converter *c, void *array_address, size_t *capacity, size_t needed,
                     size_t size);

/* Whether `word` is among the choices in "a|b|c". */
bool convert_is_one_of(const char *word, const char *choices);

/* folder.c. Every JSON number is read as a real. */
bool convert_has_file(const converter *c, const char *name);
bool convert_map_file(converter *c, const char *name, file_mapping *mapping);
json_t *convert_parse_json(converter *c, const char *name, const uint8_t *text, size_t size);
/* NULL, with no failure, if there is no such file. */
json_t *convert_read_json(converter *c, const char *name);
/* A whole number in [0, limit], or else -1. */
int64_t convert_json_count(const json_t *value, int64_t limit);
/* "" for anything but a string. */
const char *convert_json_string(const json_t *object, const char *key);

/* config.c. A setting may have several spellings, "a|b". Null counts as absent, and a bool as a
 * number. */
#define REQUIRED NAN
json_t *convert_setting(const json_t *object, const char *names);
double convert_number_in(converter *c, const json_t *object, const char *names, double fallback);
double convert_number(converter *c, const char *names, double fallback);
/* Whole, and in [0, 2^30]. */
int convert_count(converter *c, const char *names, double fallback);
/* Required, and not 0. */
int convert_size(converter *c, const char *names);
/* For settings that GGUF cannot express: fails if one is present with another value. */
void convert_expect(converter *c, const char *names, double value);
void convert_expect_word(converter *c, const char *names, const char *choices);

/* keys.c. These put the architecture's name before `key`. */
void convert_set_u32(converter *c, const char *key, int64_t value);
void convert_set_f32(converter *c, const char *key, double value);
void convert_set_bool(converter *c, const char *key, bool value);
void convert_set_string(converter *c, const char *key, const char *value);
void convert_set_array(converter *c, const char *key, ingot_gguf_kind kind, const void *items,
                       int count);

#endif
