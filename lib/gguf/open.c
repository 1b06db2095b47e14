/* An open model: the keys of its first shard, and the tensors of them all. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "gguf/parse.h"

typedef struct {
    ingot_bytes path;
    file_mapping mapping;
    int version;
} shard;

struct ingot_gguf {
    unsigned flags;
    shard *shards;
    size_t shard_count, shard_capacity;
    gguf_contents contents;
    size_t tensor_capacity;
    gguf_index tensor_names;
};

static bool open_shard(ingot_gguf *file, const char *path, gguf_contents *contents,
                       ingot_error *error) {
    if (!memory_reserve(&file->shards, &file->shard_capacity, file->shard_count + 1,
                        sizeof *file->shards, error)) {
        return false;
    }
    shard *added = &file->shards[file->shard_count++];
    *added = (shard){0};
    if (!ingot_bytes_append(&added->path, path, strlen(path), error) ||
        !file_map(path, &added->mapping, error)) {
        return false;
    }
    if (!gguf_parse(added->mapping, file->flags & INGOT_GGUF_ANY_TYPE, contents, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    added->version = contents->version;
    return true;
}

static int64_t integer_or(const gguf_contents *contents, const char *key, int64_t fallback) {
    int64_t number = 0;
    return ingot_gguf_integer(gguf_index_find(&contents->keys, key), 0, &number) ? number
                                                                                 : fallback;
}

static bool adopt_tensors(ingot_gguf *file, const gguf_contents *part, int index,
                          ingot_error *error) {
    gguf_contents *all = &file->contents;
    const size_t total = all->tensor_count + part->tensor_count;
    if (total > INGOT_GGUF_MAX_TENSORS) {
        return FAIL(error, "the shards hold more than the limit of %d tensors",
                    INGOT_GGUF_MAX_TENSORS);
    }
    if (!memory_reserve(&all->tensors, &file->tensor_capacity, total, sizeof *all->tensors,
                        error)) {
        return false;
    }
    for (size_t i = 0; i < part->tensor_count; i++) {
        all->tensors[all->tensor_count] = part->tensors[i];
        all->tensors[all->tensor_count++].shard = index;
    }
    return true;
}

static bool add_shard(ingot_gguf *file, ingot_text stem, int index, int count, ingot_error *error) {
    char path[PATH_MAX];
    if (!gguf_shard_path(path, stem, index, count, error)) return false;
    if (access(path, F_OK)) {
        return FAIL(error, "shard %d of %d is missing: there is no %s", index + 1, count, path);
    }
    gguf_contents part = {0};
    bool ok = open_shard(file, path, &part, error);
    if (ok && (integer_or(&part, GGUF_SHARD_INDEX_KEY, -1) != index ||
               integer_or(&part, GGUF_SHARD_COUNT_KEY, -1) != count ||
               integer_or(&part, GGUF_TENSOR_TOTAL_KEY, -1) !=
                   integer_or(&file->contents, GGUF_TENSOR_TOTAL_KEY, -1))) {
        ok = FAIL(error, "%s is not shard %d of %d of this model", path, index + 1, count);
    }
    ok = ok && adopt_tensors(file, &part, index, error);
    gguf_contents_free(&part);
    return ok;
}

static bool add_other_shards(ingot_gguf *file, const char *path, ingot_error *error) {
    /* llama-gguf-split leaves a count of 0 in a file that it has merged. */
    const int64_t count = integer_or(&file->contents, GGUF_SHARD_COUNT_KEY, 0);
    const int64_t index = integer_or(&file->contents, GGUF_SHARD_INDEX_KEY, 0);
    if (count <= 1) return true;
    if (count > INGOT_GGUF_MAX_SHARDS) {
        return FAIL(error, "claims %" PRId64 " shards; the limit is %d", count,
                    INGOT_GGUF_MAX_SHARDS);
    }
    if (index < 0 || index >= count) return FAIL(error, GGUF_SHARD_INDEX_KEY " is out of range");
    if (index) {
        return FAIL(error, "is shard %d of %d; name the first, which ends in -00001-of-%05d.gguf",
                    (int)index + 1, (int)count, (int)count);
    }
    ingot_text stem = {path, 0};
    int named_index = 0, named_count = 0;
    if (!gguf_parse_shard_name(path, &stem.size, &named_index, &named_count) || named_index ||
        named_count != count) {
        return FAIL(error, "is the first of %d shards, so its name must end in -00001-of-%05d.gguf",
                    (int)count, (int)count);
    }
    file->tensor_capacity = file->contents.tensor_count;
    for (int i = 1; i < count; i++) {
        if (!add_shard(file, stem, i, named_count, error)) return false;
    }
    const int64_t found = (int64_t)file->contents.tensor_count;
    const int64_t stated = integer_or(&file->contents, GGUF_TENSOR_TOTAL_KEY, found);
    return found == stated ||
           FAIL(error, "the shards hold %" PRId64 " tensors, but should hold %" PRId64, found,
                stated);
}

static bool open_all(ingot_gguf *file, const char *path, ingot_error *error) {
    gguf_contents *all = &file->contents;
    if (!open_shard(file, path, all, error)) return false;
    return (((file->flags & INGOT_GGUF_ONE_SHARD) || add_other_shards(file, path, error)) &&
            gguf_index_build(&file->tensor_names, all->tensors, all->tensor_count,
                             sizeof *all->tensors, "tensor", error)) ||
           FAIL_WITHIN(error, "%s", path);
}

ingot_gguf *ingot_gguf_open(const char *path, unsigned flags, ingot_error *error) {
    ingot_gguf *file = memory_new(1, sizeof *file, error);
    if (!file) return NULL;
    file->flags = flags;
    if (open_all(file, path, error)) return file;
    ingot_gguf_close(file);
    return NULL;
}

void ingot_gguf_close(ingot_gguf *file) {
    if (!file) return;
    for (size_t i = 0; i < file->shard_count; i++) {
        ingot_bytes_free(&file->shards[i].path);
        file_unmap(&file->shards[i].mapping);
    }
    gguf_contents_free(&file->contents);
    free(file->tensor_names.names);
    free(file->shards);
    free(file);
}

const char *ingot_gguf_path(const ingot_gguf *file) { return file->shards[0].path.data; }

int ingot_gguf_shard_count(const ingot_gguf *file) { return (int)file->shard_count; }

ingot_gguf_shard ingot_gguf_shard_at(const ingot_gguf *file, int index) {
    const shard *part = &file->shards[index];
    return (ingot_gguf_shard){part->path.data, part->mapping.size, part->version};
}

bool ingot_gguf_uses_path(const ingot_gguf *file, const char *path) {
    for (size_t i = 0; i < file->shard_count; i++) {
        if (file_is_same(path, file->shards[i].path.data)) return true;
    }
    return false;
}

size_t ingot_gguf_value_count(const ingot_gguf *file) { return file->contents.value_count; }

const ingot_gguf_value *ingot_gguf_value_at(const ingot_gguf *file, size_t index) {
    return &file->contents.values[index];
}

const ingot_gguf_value *ingot_gguf_find(const ingot_gguf *file, const char *key) {
    return gguf_index_find(&file->contents.keys, key);
}

size_t ingot_gguf_tensor_count(const ingot_gguf *file) { return file->contents.tensor_count; }

const ingot_gguf_tensor *ingot_gguf_tensor_at(const ingot_gguf *file, size_t index) {
    return &file->contents.tensors[index];
}

const ingot_gguf_tensor *ingot_gguf_find_tensor(const ingot_gguf *file, const char *name) {
    return gguf_index_find(&file->tensor_names, name);
}
