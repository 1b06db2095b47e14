#include "gguf/format.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
               "files are used in place, which takes a 64-bit little-endian machine");

enum { DEFAULT_ALIGNMENT = 32, MIN_ALIGNMENT = 8, MAX_ALIGNMENT = 1 << 21, SHARD_DIGITS = 5 };
#define MAX_WEIGHTS (INT64_C(1) << 48)

bool gguf_alignment(const ingot_gguf_value *value, size_t *alignment, ingot_error *error) {
    int64_t number = DEFAULT_ALIGNMENT;
    if (value && (value->kind != INGOT_GGUF_U32 || value->is_array ||
                  !ingot_gguf_integer(value, 0, &number) || number < MIN_ALIGNMENT ||
                  number > MAX_ALIGNMENT || number % MIN_ALIGNMENT)) {
        return FAIL(error, GGUF_ALIGNMENT_KEY " must be a u32 and a multiple of %d, up to %d",
                    MIN_ALIGNMENT, MAX_ALIGNMENT);
    }
    *alignment = (size_t)number;
    return true;
}

uint64_t ingot_gguf_weight_count(const ingot_gguf_tensor *tensor) {
    return (uint64_t)(tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3]);
}

bool gguf_measure_tensor(ingot_gguf_tensor *tensor, ingot_error *error) {
    if (tensor->rank < 0 || tensor->rank > (int)COUNT_OF(tensor->shape)) {
        return FAIL(error, "tensor %.*s has %u dimensions; the limit is 4", TEXT_ARGS(tensor->name),
                    (unsigned)tensor->rank);
    }
    int64_t room = MAX_WEIGHTS;
    for (size_t i = 0; i < COUNT_OF(tensor->shape); i++) {
        if (tensor->shape[i] < 0 || tensor->shape[i] > room) {
            return FAIL(error, "tensor %.*s has more than the limit of 2^48 weights",
                        TEXT_ARGS(tensor->name));
        }
        room /= MAX_OF(tensor->shape[i], 1);
    }
    const ingot_type_info *type = ingot_type_describe(tensor->type);
    if (!type) return true;
    if (tensor->shape[0] % type->block_weights) {
        return FAIL(error, "tensor %.*s has rows of %" PRId64 ", but %s needs a multiple of %d",
                    TEXT_ARGS(tensor->name), tensor->shape[0], type->name, type->block_weights);
    }
    tensor->size = ingot_type_bytes(tensor->type, ingot_gguf_weight_count(tensor));
    return true;
}

bool gguf_parse_shard_name(const char *path, size_t *stem_size, int *index, int *count) {
    static const char pattern[] = "-#####-of-#####.gguf";
    const size_t size = strlen(path);
    if (size < strlen(pattern)) return false;
    *stem_size = size - strlen(pattern);
    const char *suffix = path + *stem_size;
    for (size_t i = 0; pattern[i]; i++) {
        const bool is_digit = suffix[i] >= '0' && suffix[i] <= '9';
        if (pattern[i] == '#' ? !is_digit : suffix[i] != pattern[i]) return false;
    }
    *index = (int)strtol(suffix + 1, NULL, 10) - 1;
    *count = (int)strtol(suffix + 1 + SHARD_DIGITS + strlen("-of-"), NULL, 10);
    return *index >= 0 && *index < *count;
}

bool gguf_shard_path(char path[PATH_MAX], ingot_text stem, int index, int count,
                     ingot_error *error) {
    return file_path(path, error, "%.*s-%05d-of-%05d.gguf", (int)stem.size, stem.data, index + 1,
                     count);
}

int gguf_compare_names(ingot_text first, ingot_text second) {
    if (first.size != second.size) return first.size < second.size ? -1 : 1;
    return first.size ? memcmp(first.data, second.data, first.size) : 0;
}

static int compare_entries(const void *first, const void *second) {
    return gguf_compare_names(**(const ingot_text *const *)first,
                              **(const ingot_text *const *)second);
}

bool gguf_index_build(gguf_index *index, const void *records, size_t count, size_t record_size,
                      const char *noun, ingot_error *error) {
    const ingot_text **names = memory_new(count, sizeof *names, error);
    if (!names) return false;
    *index = (gguf_index){names, count};
    for (size_t i = 0; i < count; i++) {
        names[i] = (const ingot_text *)((const char *)records + i * record_size);
    }
    qsort(names, count, sizeof *names, compare_entries);
    for (size_t i = 1; i < count; i++) {
        if (!compare_entries(&names[i - 1], &names[i])) {
            return FAIL(error, "%s %.*s appears twice", noun, TEXT_ARGS(*names[i]));
        }
    }
    return true;
}

const void *gguf_index_find(const gguf_index *index, const char *name) {
    const ingot_text text = ingot_text_of(name), *wanted = &text;
    const ingot_text **found =
        bsearch(&wanted, index->names, index->count, sizeof *index->names, compare_entries);
    return found ? *found : NULL;
}
