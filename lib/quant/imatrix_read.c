/* Reading llama-imatrix's two formats. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "quant/imatrix.h"

static uint32_t read_count_key(const ingot_gguf *file, const char *key) {
    int64_t value;
    bool found = ingot_gguf_integer(ingot_gguf_find(file, key), 0, &value);
    return found && value > 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

/* An entry is the tensors NAME.in_sum2 and NAME.counts. Others hold statistics for people. */
static bool read_gguf_entry(const ingot_gguf *file, const ingot_gguf_tensor *sums,
                            ingot_importance *importance, ingot_error *error) {
    static const char suffix[] = ".in_sum2";
    if (sums->name.size < sizeof suffix) return true;
    ingot_text name = {sums->name.data, sums->name.size - (sizeof suffix - 1)};
    if (memcmp(name.data + name.size, suffix, sizeof suffix - 1) != 0) return true;
    char counts_name[INGOT_GGUF_MAX_NAME + 1];
    snprintf(counts_name, sizeof counts_name, "%.*s.counts", (int)name.size, name.data);
    const ingot_gguf_tensor *counts = ingot_gguf_find_tensor(file, counts_name);
    if (!counts || counts->type != INGOT_F32 || sums->type != INGOT_F32 || counts->size == 0 ||
        sums->size == 0 || sums->size % counts->size != 0)
        return FAIL(error, "the sums and counts for %.*s do not match", TEXT_ARGS(name));
    return imatrix_add(importance, name, sums->size / counts->size, counts->size / sizeof(float),
                       sums->data, counts->data, error);
}

static bool read_gguf(const ingot_gguf *file, ingot_importance *importance, ingot_error *error) {
    for (size_t i = 0; i < ingot_gguf_tensor_count(file); i++)
        if (!read_gguf_entry(file, ingot_gguf_tensor_at(file, i), importance, error)) return false;
    importance->chunk_count = read_count_key(file, "imatrix.chunk_count");
    importance->chunk_size = read_count_key(file, "imatrix.chunk_size");
    const ingot_gguf_value *datasets = ingot_gguf_find(file, "imatrix.datasets");
    if (!datasets || datasets->kind != INGOT_GGUF_STRING || datasets->count == 0) return true;
    const uint8_t *cursor = datasets->data;
    return imatrix_set_dataset(importance, ingot_gguf_next_string(&cursor), error);
}

static bool take_u32(ingot_text *rest, uint32_t *value) {
    if (rest->size < sizeof *value) return false;
    memcpy(value, rest->data, sizeof *value);
    *rest = (ingot_text){rest->data + sizeof *value, rest->size - sizeof *value};
    return true;
}

/* A count, then that many items. */
static bool take_array(ingot_text *rest, size_t item_size, ingot_text *bytes) {
    uint32_t count;
    if (!take_u32(rest, &count) || count > rest->size / item_size) return false;
    *bytes = (ingot_text){rest->data, count * item_size};
    *rest = (ingot_text){rest->data + bytes->size, rest->size - bytes->size};
    return true;
}

/* A count of entries; for each a name, a count of calls and an array of sums; then perhaps a count
 * of chunks and the dataset's name. */
static bool read_legacy(ingot_text rest, ingot_importance *importance, ingot_error *error) {
    uint32_t count, calls;
    if (!take_u32(&rest, &count) || count > INGOT_GGUF_MAX_TENSORS)
        return FAIL(error, "not an importance matrix");
    for (uint32_t i = 0; i < count; i++) {
        ingot_text name, sums;
        if (!take_array(&rest, 1, &name) || !take_u32(&rest, &calls) ||
            !take_array(&rest, sizeof(float), &sums) || sums.size == 0)
            return FAIL(error, "cut short or damaged at entry %u of %u", i + 1, count);
        float divisor = (float)MAX_OF(calls, 1);
        if (!imatrix_add(importance, name, sums.size / sizeof(float), 1, sums.data, &divisor,
                         error))
            return false;
    }
    ingot_text dataset;
    if (!take_u32(&rest, &importance->chunk_count) || !take_array(&rest, 1, &dataset)) return true;
    return imatrix_set_dataset(importance, dataset, error);
}

static bool read_either(const char *path, file_mapping mapping, ingot_importance *importance,
                        ingot_error *error) {
    bool ok;
    if (mapping.size >= 4 && memcmp(mapping.data, "GGUF", 4) == 0) {
        ingot_gguf *file = ingot_gguf_open(path, 0, error);
        if (!file) return false;
        ok = read_gguf(file, importance, error);
        ingot_gguf_close(file);
    } else {
        ok = read_legacy((ingot_text){(const char *)mapping.data, mapping.size}, importance, error);
    }
    if (!ok || !imatrix_sort(importance, error)) return FAIL_WITHIN(error, "%s", path);
    importance->path = strdup(path);
    return importance->path || FAIL_ERRNO(error, path);
}

ingot_importance *ingot_importance_read(const char *path, ingot_error *error) {
    file_mapping mapping;
    if (!file_map(path, &mapping, error)) return NULL;
    ingot_importance *importance = memory_new(1, sizeof *importance, error);
    if (importance && !read_either(path, mapping, importance, error)) {
        ingot_importance_free(importance);
        importance = NULL;
    }
    file_unmap(&mapping);
    return importance;
}
