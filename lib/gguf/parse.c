/* A file is: "GGUF", u32 version, u64 tensor count, u64 key count, the keys with their values, the
 * tensors' descriptions, padding, and the tensors' data. */
#include "gguf/parse.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

typedef struct {
    file_mapping file;
    size_t at;
    size_t end; /* of the file, or of the largest header allowed */
    ingot_error *error;
} reader;

static bool fail_past_end(const reader *in, uint64_t size) {
    if (size > INGOT_GGUF_MAX_HEADER - in->at) {
        return FAIL(in->error, "a length near byte %zu takes the header past its limit of %d MiB",
                    in->at, INGOT_GGUF_MAX_HEADER >> 20);
    }
    return FAIL(in->error, "is cut off inside its header, after %zu bytes; download it again",
                in->file.size);
}

static inline bool skip(reader *in, uint64_t size) {
    if (size > in->end - in->at) return fail_past_end(in, size);
    in->at += size;
    return true;
}

static inline bool read_bytes(reader *in, void *result, size_t size) {
    if (!skip(in, size)) return false;
    memcpy(result, in->file.data + in->at - size, size);
    return true;
}

static bool read_count(reader *in, const char *what, size_t limit, size_t *count) {
    return read_bytes(in, count, sizeof *count) &&
           (*count <= limit ||
            FAIL(in->error, "claims %zu %s; the limit is %zu", *count, what, limit));
}

static bool read_name(reader *in, ingot_text *name) {
    if (!read_count(in, "bytes in a name", INGOT_GGUF_MAX_NAME, &name->size)) return false;
    name->data = (const char *)in->file.data + in->at;
    if (!skip(in, name->size)) return false;
    return (name->size && !memchr(name->data, 0, name->size)) ||
           FAIL(in->error, "is damaged: the name at byte %zu is empty or holds NUL", in->at);
}

static bool read_kind(reader *in, ingot_gguf_value *value) {
    uint32_t kind = 0;
    if (!read_bytes(in, &kind, sizeof kind)) return false;
    value->kind = kind;
    return ingot_gguf_kind_name(kind) ||
           FAIL(in->error, "key %.*s has the unknown value type %u", TEXT_ARGS(value->key), kind);
}

static bool skip_numbers(reader *in, const ingot_gguf_value *value) {
    if (!skip(in, value->count * ingot_gguf_kind_size(value->kind))) return false;
    for (size_t i = 0; value->kind == INGOT_GGUF_BOOL && i < value->count; i++) {
        if (value->data[i] > 1) {
            return FAIL(in->error, "key %.*s holds a bool that is neither 0 nor 1",
                        TEXT_ARGS(value->key));
        }
    }
    return true;
}

static bool skip_strings(reader *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t size = 0;
        if (!read_bytes(in, &size, sizeof size) || !skip(in, size)) return false;
    }
    return true;
}

/* Reads what follows a value's kind. `depth` counts the arrays around it. */
static bool read_elements(reader *in, ingot_gguf_value *value, int depth) {
    value->count = 1;
    value->is_array = value->kind == INGOT_GGUF_ARRAY;
    if (value->is_array && depth == INGOT_GGUF_MAX_DEPTH) {
        return FAIL(in->error, "key %.*s nests arrays past the limit of %d", TEXT_ARGS(value->key),
                    INGOT_GGUF_MAX_DEPTH);
    }
    if (value->is_array) {
        if (!read_kind(in, value)) return false;
        const size_t limit =
            value->kind == INGOT_GGUF_ARRAY ? INGOT_GGUF_MAX_INNER : INGOT_GGUF_MAX_ITEMS;
        if (!read_count(in, "items in an array", limit, &value->count)) return false;
    }
    value->data = in->file.data + in->at;
    for (size_t i = 0; value->kind == INGOT_GGUF_ARRAY && i < value->count; i++) {
        ingot_gguf_value inner = {.key = value->key, .kind = INGOT_GGUF_ARRAY};
        if (!read_elements(in, &inner, depth + 1)) return false;
    }
    const bool ok =
        value->kind == INGOT_GGUF_STRING ? skip_strings(in, value->count) : skip_numbers(in, value);
    value->size = (size_t)(in->file.data + in->at - value->data);
    return ok;
}

static bool read_value(reader *in, ingot_gguf_value *value) {
    return read_name(in, &value->key) && read_kind(in, value) && read_elements(in, value, 0);
}

static bool read_tensor(reader *in, bool any_type, ingot_gguf_tensor *tensor) {
    if (!read_name(in, &tensor->name) || !read_bytes(in, &tensor->rank, sizeof(uint32_t))) {
        return false;
    }
    for (int i = 0; i < (int)COUNT_OF(tensor->shape); i++) {
        tensor->shape[i] = 1;
        if (i < tensor->rank && !read_bytes(in, &tensor->shape[i], sizeof(int64_t))) return false;
    }
    if (!read_bytes(in, &tensor->type, sizeof tensor->type) ||
        !read_bytes(in, &tensor->offset, sizeof tensor->offset) ||
        !gguf_measure_tensor(tensor, in->error)) {
        return false;
    }
    return any_type || ingot_type_describe(tensor->type) ||
           FAIL(in->error, "tensor %.*s has type %u, which ingot " INGOT_VERSION " does not know",
                TEXT_ARGS(tensor->name), tensor->type);
}

static bool read_version(reader *in, int *version) {
    if (!in->file.size || memcmp(in->file.data, "GGUF", MIN_OF(in->file.size, 4))) {
        return FAIL(in->error, "%s", gguf_diagnose(in->file));
    }
    uint32_t number = 0;
    if (!skip(in, 4) || !read_bytes(in, &number, sizeof number)) return false;
    if (number && !(number & 0xffffff)) {
        return FAIL(in->error, "is a big-endian GGUF file; get the little-endian one");
    }
    if (number == 1)
        return FAIL(in->error, "is GGUF version 1, which is obsolete; convert the model again");
    if (number != 2 && number != 3) {
        return FAIL(in->error, "is GGUF version %u; only 2 and 3 are known", number);
    }
    *version = (int)number;
    return true;
}

static int compare_offsets(const void *first, const void *second) {
    const ingot_gguf_tensor *a = *(const ingot_gguf_tensor *const *)first;
    const ingot_gguf_tensor *b = *(const ingot_gguf_tensor *const *)second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool check_overlaps(const gguf_contents *contents, ingot_error *error) {
    const ingot_gguf_tensor **order = memory_new(contents->tensor_count, sizeof *order, error);
    if (!order) return false;
    size_t count = 0;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        if (contents->tensors[i].size) order[count++] = &contents->tensors[i];
    }
    qsort(order, count, sizeof *order, compare_offsets);
    bool ok = true;
    for (size_t i = 1; ok && i < count; i++) {
        ok = order[i - 1]->offset + order[i - 1]->size <= order[i]->offset ||
             FAIL(error, "tensors %.*s and %.*s overlap", TEXT_ARGS(order[i - 1]->name),
                  TEXT_ARGS(order[i]->name));
    }
    free(order);
    return ok;
}

/* Turns offsets within the data into offsets within the file, and those into pointers. */
static bool place_tensors(const reader *in, gguf_contents *contents) {
    size_t alignment = 0;
    const ingot_gguf_value *stated = gguf_index_find(&contents->keys, GGUF_ALIGNMENT_KEY);
    if (!gguf_alignment(stated, &alignment, in->error)) return false;
    uint64_t needed = 0;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        ingot_gguf_tensor *tensor = &contents->tensors[i];
        if (tensor->offset % alignment) {
            return FAIL(in->error, "tensor %.*s is not aligned to %zu bytes",
                        TEXT_ARGS(tensor->name), alignment);
        }
        if (tensor->offset > INT64_MAX) {
            return FAIL(in->error, "tensor %.*s lies beyond any file", TEXT_ARGS(tensor->name));
        }
        tensor->offset += ROUND_UP(in->at, alignment);
        needed = MAX_OF(needed, tensor->offset + tensor->size);
    }
    if (needed > in->file.size) {
        return FAIL(in->error, "is cut off: it has %zu of %" PRIu64 " bytes; download it again",
                    in->file.size, needed);
    }
    for (size_t i = 0; i < contents->tensor_count; i++) {
        ingot_gguf_tensor *tensor = &contents->tensors[i];
        if (ingot_type_describe(tensor->type)) tensor->data = in->file.data + tensor->offset;
    }
    return check_overlaps(contents, in->error);
}

bool gguf_parse(file_mapping mapping, bool any_type, gguf_contents *contents, ingot_error *error) {
    reader in = {mapping, 0, MIN_OF(mapping.size, INGOT_GGUF_MAX_HEADER), error};
    *contents = (gguf_contents){0};
    if (!read_version(&in, &contents->version) ||
        !read_count(&in, "tensors", INGOT_GGUF_MAX_TENSORS, &contents->tensor_count) ||
        !read_count(&in, "keys", INGOT_GGUF_MAX_KEYS, &contents->value_count)) {
        return false;
    }
    contents->values = memory_new(contents->value_count, sizeof *contents->values, error);
    contents->tensors = memory_new(contents->tensor_count, sizeof *contents->tensors, error);
    if (!contents->values || !contents->tensors) return false;
    for (size_t i = 0; i < contents->value_count; i++) {
        if (!read_value(&in, &contents->values[i])) return false;
    }
    for (size_t i = 0; i < contents->tensor_count; i++) {
        if (!read_tensor(&in, any_type, &contents->tensors[i])) return false;
    }
    return gguf_index_build(&contents->keys, contents->values, contents->value_count,
                            sizeof *contents->values, "key", error) &&
           place_tensors(&in, contents);
}

void gguf_contents_free(gguf_contents *contents) {
    free(contents->values);
    free(contents->keys.names);
    free(contents->tensors);
}
