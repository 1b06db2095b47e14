/* Reading and writing GGUF files, versions 2 and 3. */
#ifndef INGOT_GGUF_H
#define INGOT_GGUF_H

#include "ingot/quant.h"

/* What is read and written; more is refused. */
enum {
    INGOT_GGUF_MAX_KEYS = 1 << 14,
    INGOT_GGUF_MAX_TENSORS = 1 << 18, /* over all shards */
    INGOT_GGUF_MAX_SHARDS = 1000,
    INGOT_GGUF_MAX_NAME = 1024,     /* bytes in a key or a tensor's name */
    INGOT_GGUF_MAX_ITEMS = 1 << 24, /* in one array */
    INGOT_GGUF_MAX_INNER = 1 << 16, /* arrays in one array, which cost the most to read */
    INGOT_GGUF_MAX_DEPTH = 8,       /* of arrays within arrays */
    INGOT_GGUF_MAX_HEADER = 1 << 28 /* bytes before a shard's tensor data */
};

/* The values are GGUF's. */
typedef enum {
    INGOT_GGUF_U8,
    INGOT_GGUF_I8,
    INGOT_GGUF_U16,
    INGOT_GGUF_I16,
    INGOT_GGUF_U32,
    INGOT_GGUF_I32,
    INGOT_GGUF_F32,
    INGOT_GGUF_BOOL,
    INGOT_GGUF_STRING,
    INGOT_GGUF_ARRAY,
    INGOT_GGUF_U64,
    INGOT_GGUF_I64,
    INGOT_GGUF_F64
} ingot_gguf_kind;

/* "u32", "string"; NULL past the last kind. */
const char *ingot_gguf_kind_name(ingot_gguf_kind kind);
/* Bytes in one element; 0 for STRING and ARRAY. */
size_t ingot_gguf_kind_size(ingot_gguf_kind kind);

typedef struct {
    ingot_text key;
    ingot_gguf_kind kind; /* of the elements, for an array */
    bool is_array;
    size_t count;        /* 1 for a scalar */
    const uint8_t *data; /* the elements as the file holds them: checked, but not aligned */
    size_t size;
} ingot_gguf_value;

typedef struct {
    ingot_text name;
    uint32_t type; /* an ingot_type, unless the file was opened with INGOT_GGUF_ANY_TYPE */
    int rank;
    int64_t shape[4]; /* fastest first; 1 past the rank */
    const void *data; /* NULL for an unknown type */
    size_t size;
    int shard;       /* the file that holds it, from 0 */
    uint64_t offset; /* of its data in that file */
} ingot_gguf_tensor;

/* The product of the shape, which is at most 2^48. */
uint64_t ingot_gguf_weight_count(const ingot_gguf_tensor *tensor);

/* A mapped file with all its shards. What it returns lives until it is closed. */
typedef struct ingot_gguf ingot_gguf;

enum {
    INGOT_GGUF_ANY_TYPE = 1, /* accept tensors of unknown types */
    INGOT_GGUF_ONE_SHARD = 2 /* do not follow a split file to its other shards */
};

ingot_gguf *ingot_gguf_open(const char *path, unsigned flags, ingot_error *error);
void ingot_gguf_close(ingot_gguf *file);
const char *ingot_gguf_path(const ingot_gguf *file);

typedef struct {
    const char *path;
    uint64_t size;
    int version;
} ingot_gguf_shard;

/* A file that is not split is one shard. */
int ingot_gguf_shard_count(const ingot_gguf *file);
ingot_gguf_shard ingot_gguf_shard_at(const ingot_gguf *file, int index);
/* Whether `path` reaches any of the shards, by any link or spelling. */
bool ingot_gguf_uses_path(const ingot_gguf *file, const char *path);

size_t ingot_gguf_value_count(const ingot_gguf *file);
const ingot_gguf_value *ingot_gguf_value_at(const ingot_gguf *file, size_t index);
const ingot_gguf_value *ingot_gguf_find(const ingot_gguf *file, const char *key);

/* Whether a key says how a model is split. The writer sets those itself. */
bool ingot_gguf_is_split_key(ingot_text key);

/* Element `index` of a value. False if `value` is NULL, too short or of another kind. A bool
 * counts as an integer, and an integer as a number. */
bool ingot_gguf_integer(const ingot_gguf_value *value, size_t index, int64_t *result);
bool ingot_gguf_number(const ingot_gguf_value *value, size_t index, double *result);

/* False unless `value` is a single string. */
bool ingot_gguf_string(const ingot_gguf_value *value, ingot_text *result);

/* Walks a value of kind STRING: start with *cursor = value->data and call value->count times. */
ingot_text ingot_gguf_next_string(const uint8_t **cursor);
/* The same for a value of kind ARRAY. Its elements have no key. */
ingot_gguf_value ingot_gguf_next_array(const uint8_t **cursor);

size_t ingot_gguf_tensor_count(const ingot_gguf *file);
const ingot_gguf_tensor *ingot_gguf_tensor_at(const ingot_gguf *file, size_t index);
const ingot_gguf_tensor *ingot_gguf_find_tensor(const ingot_gguf *file, const char *name);

/* Set keys and declare tensors, begin, write every tensor's bytes in order, and finish.
 * Setting and declaring copy their arguments; a failure among them is reported by begin. Setting a
 * key again replaces its value. */
typedef struct ingot_gguf_writer ingot_gguf_writer;

ingot_gguf_writer *ingot_gguf_writer_create(ingot_error *error);
/* Discards the output unless it was finished. */
void ingot_gguf_writer_free(ingot_gguf_writer *writer);

void ingot_gguf_set(ingot_gguf_writer *writer, const ingot_gguf_value *value);
void ingot_gguf_set_u32(ingot_gguf_writer *writer, const char *key, uint32_t value);
void ingot_gguf_set_f32(ingot_gguf_writer *writer, const char *key, float value);
void ingot_gguf_set_bool(ingot_gguf_writer *writer, const char *key, bool value);
void ingot_gguf_set_string(ingot_gguf_writer *writer, const char *key, ingot_text value);
/* `items` are numbers of that kind, or ingot_text for STRING. */
void ingot_gguf_set_array(ingot_gguf_writer *writer, const char *key, ingot_gguf_kind kind,
                          const void *items, size_t count);
void ingot_gguf_unset(ingot_gguf_writer *writer, const char *key);
/* Sets every key of `file`, except those that describe its splitting. */
void ingot_gguf_set_all(ingot_gguf_writer *writer, const ingot_gguf *file);

void ingot_gguf_declare(ingot_gguf_writer *writer, ingot_text name, ingot_type type, int rank,
                        const int64_t *shape);
/* Tensors declared from here on go to a new shard. With shards, the output NAME.gguf becomes
 * NAME-00001-of-0000N.gguf and its siblings. */
void ingot_gguf_next_shard(ingot_gguf_writer *writer);

/* Reports a failure in setting or declaring, as begin would. Sizes are wrong after one. */
bool ingot_gguf_writer_check(const ingot_gguf_writer *writer, ingot_error *error);

/* The exact bytes that the output will take. */
uint64_t ingot_gguf_writer_size(const ingot_gguf_writer *writer);

/* The bytes that the newest shard would take with `tensor` declared in it too. */
uint64_t ingot_gguf_shard_size_with(ingot_gguf_writer *writer, const ingot_gguf_tensor *tensor);

/* `input`, if given, is a file that the output must not replace, nor any of its shards. */
bool ingot_gguf_begin(ingot_gguf_writer *writer, const char *path, const ingot_gguf *input,
                      ingot_error *error);
/* Takes the tensors' bytes in pieces of any size, without padding. */
bool ingot_gguf_write(ingot_gguf_writer *writer, const void *data, size_t size, ingot_error *error);
bool ingot_gguf_finish(ingot_gguf_writer *writer, ingot_error *error);

#endif
