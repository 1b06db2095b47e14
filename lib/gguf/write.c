/* Laying out what was declared, and streaming it into one file for each shard. */
#include <stdlib.h>

#include "base/memory.h"
#include "gguf/writer.h"

enum { VERSION = 3, SPLIT_KEY_COUNT = 3 };

/* Counts bytes, and writes them too if it has an output, so that sizes cannot differ from files. */
typedef struct {
    file_output *output;
    ingot_error *error;
    uint64_t size;
    bool has_failed;
} sink;

static void put(sink *out, const void *data, size_t size) {
    out->size += size;
    if (out->output && !out->has_failed) {
        out->has_failed = !file_output_write(out->output, data, size, out->error);
    }
}

static void put_u32(sink *out, uint32_t number) { put(out, &number, sizeof number); }
static void put_u64(sink *out, uint64_t number) { put(out, &number, sizeof number); }

static void put_text(sink *out, ingot_text text) {
    put_u64(out, text.size);
    put(out, text.data, text.size);
}

static void put_padding(sink *out, size_t alignment) {
    static const char zeros[4096];
    const uint64_t end = ROUND_UP(out->size, alignment);
    while (out->size < end) put(out, zeros, MIN_OF(end - out->size, sizeof zeros));
}

static void put_value(sink *out, const ingot_gguf_value *value) {
    put_text(out, value->key);
    if (value->is_array) put_u32(out, INGOT_GGUF_ARRAY);
    put_u32(out, value->kind);
    if (value->is_array) put_u64(out, value->count);
    put(out, value->data, value->size);
}

static void put_integer(sink *out, const char *key, ingot_gguf_kind kind, uint64_t number) {
    put_text(out, ingot_text_of(key));
    put_u32(out, kind);
    put(out, &number, ingot_gguf_kind_size(kind));
}

static void put_tensor(sink *out, const ingot_gguf_tensor *tensor, uint64_t offset) {
    put_text(out, tensor->name);
    put_u32(out, (uint32_t)tensor->rank);
    put(out, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    put_u32(out, tensor->type);
    put_u64(out, offset);
}

static const ingot_gguf_value *stated_alignment(const ingot_gguf_writer *writer) {
    return gguf_writer_find(writer, ingot_text_of(GGUF_ALIGNMENT_KEY));
}

/* For sizes, which may be asked for before begin has refused a wrong alignment. */
static size_t alignment_of(const ingot_gguf_writer *writer) {
    size_t alignment = 1;
    ingot_error unused;
    gguf_alignment(stated_alignment(writer), &alignment, &unused);
    return alignment;
}

/* The index of the first tensor in this shard or a later one. */
static size_t shard_start(const ingot_gguf_writer *writer, int shard) {
    size_t low = 0, high = writer->tensor_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (writer->tensors[middle].shard < shard) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Puts a shard's header without its padding, and returns the size of the data that follows. */
static uint64_t put_header(sink *out, const ingot_gguf_writer *writer, int shard, bool is_split) {
    /* Later shards repeat only the alignment, without which they could not be read. */
    const ingot_gguf_value *values = shard ? stated_alignment(writer) : writer->values;
    const size_t value_count = shard ? values != NULL : writer->value_count;
    const size_t first = shard_start(writer, shard), end = shard_start(writer, shard + 1);
    put(out, "GGUF", 4);
    put_u32(out, VERSION);
    put_u64(out, end - first);
    put_u64(out, value_count + (is_split ? SPLIT_KEY_COUNT : 0));
    for (size_t i = 0; i < value_count; i++) put_value(out, &values[i]);
    if (is_split) {
        put_integer(out, GGUF_SHARD_INDEX_KEY, INGOT_GGUF_U16, (uint64_t)shard);
        put_integer(out, GGUF_SHARD_COUNT_KEY, INGOT_GGUF_U16, (uint64_t)writer->shard_count);
        put_integer(out, GGUF_TENSOR_TOTAL_KEY, INGOT_GGUF_I32, writer->tensor_count);
    }
    const size_t alignment = alignment_of(writer);
    uint64_t offset = 0;
    for (size_t i = first; i < end; i++) {
        put_tensor(out, &writer->tensors[i], offset);
        offset += ROUND_UP(writer->tensors[i].size, alignment);
    }
    return offset;
}

bool ingot_gguf_writer_check(const ingot_gguf_writer *writer, ingot_error *error) {
    return !writer->has_failed || FAIL(error, "%s", writer->failure.message);
}

uint64_t ingot_gguf_writer_size(const ingot_gguf_writer *writer) {
    const size_t alignment = alignment_of(writer);
    uint64_t total = 0;
    for (int shard = 0; shard < writer->shard_count; shard++) {
        sink header = {0};
        total += put_header(&header, writer, shard, writer->shard_count > 1);
        total += ROUND_UP(header.size, alignment);
    }
    return total;
}

static uint64_t description_size(const ingot_gguf_tensor *tensor) {
    sink description = {0};
    put_tensor(&description, tensor, 0);
    return description.size;
}

uint64_t ingot_gguf_shard_size_with(ingot_gguf_writer *writer, const ingot_gguf_tensor *tensor) {
    if (!writer->measured.alignment) {
        sink header = {0};
        writer->measured.data_size = put_header(&header, writer, writer->shard_count - 1, true);
        writer->measured.header_size = header.size;
        writer->measured.tensor_end = writer->tensor_count;
        writer->measured.alignment = alignment_of(writer);
    }
    const size_t alignment = writer->measured.alignment;
    while (writer->measured.tensor_end < writer->tensor_count) {
        const ingot_gguf_tensor *added = &writer->tensors[writer->measured.tensor_end++];
        writer->measured.header_size += description_size(added);
        writer->measured.data_size += ROUND_UP(added->size, alignment);
    }
    return ROUND_UP(writer->measured.header_size + description_size(tensor), alignment) +
           writer->measured.data_size + ROUND_UP(tensor->size, alignment);
}

static bool check_limit(const char *what, size_t count, size_t limit, ingot_error *error) {
    return count <= limit || FAIL(error, "would have %zu %s; the limit is %zu", count, what, limit);
}

/* Refuses whatever the reader would. */
static bool check_declarations(ingot_gguf_writer *writer, ingot_error *error) {
    if (!ingot_gguf_writer_check(writer, error)) return false;
    const bool is_split = writer->shard_count > 1;
    sink header = {0};
    put_header(&header, writer, 0, is_split);
    const size_t key_count = writer->value_count + (is_split ? SPLIT_KEY_COUNT : 0);
    gguf_index names = {0};
    const bool ok =
        check_limit("keys", key_count, INGOT_GGUF_MAX_KEYS, error) &&
        check_limit("tensors", writer->tensor_count, INGOT_GGUF_MAX_TENSORS, error) &&
        check_limit("shards", (size_t)writer->shard_count, INGOT_GGUF_MAX_SHARDS, error) &&
        check_limit("bytes of header", header.size, INGOT_GGUF_MAX_HEADER, error) &&
        gguf_alignment(stated_alignment(writer), &writer->alignment, error) &&
        gguf_index_build(&names, writer->tensors, writer->tensor_count, sizeof *writer->tensors,
                         "tensor", error);
    free(names.names);
    return ok;
}

static bool name_shard(char result[PATH_MAX], const char *path, int index, int count,
                       ingot_error *error) {
    if (count == 1) return file_path(result, error, "%s", path);
    if (!strcmp(path, "-") || !strncmp(path, "/dev/std", strlen("/dev/std"))) {
        return FAIL(error, "%d shards cannot go to one stream; give a file name", count);
    }
    ingot_text stem = ingot_text_of(path);
    const char *extension = strrchr(path, '.');
    if (extension && !strcmp(extension, ".gguf")) stem.size = (size_t)(extension - path);
    return gguf_shard_path(result, stem, index, count, error);
}

bool ingot_gguf_begin(ingot_gguf_writer *writer, const char *path, const ingot_gguf *input,
                      ingot_error *error) {
    if (!check_declarations(writer, error)) return FAIL_WITHIN(error, "%s", path);
    writer->outputs = memory_new((size_t)writer->shard_count, sizeof *writer->outputs, error);
    if (!writer->outputs) return false;
    for (int shard = 0; shard < writer->shard_count; shard++) {
        char name[PATH_MAX];
        if (!name_shard(name, path, shard, writer->shard_count, error)) return false;
        if (input && ingot_gguf_uses_path(input, strcmp(name, "-") ? name : "/dev/stdout")) {
            return FAIL(error, "%s: is the input, which is never overwritten; choose another name",
                        name);
        }
        const uint64_t room = shard ? 0 : ingot_gguf_writer_size(writer);
        writer->outputs[shard] = file_output_create(name, room, error);
        if (!writer->outputs[shard]) return false;
        sink out = {.output = writer->outputs[shard], .error = error};
        put_header(&out, writer, shard, writer->shard_count > 1);
        put_padding(&out, writer->alignment);
        if (out.has_failed) return false;
    }
    return true;
}

bool ingot_gguf_write(ingot_gguf_writer *writer, const void *data, size_t size,
                      ingot_error *error) {
    const char *bytes = data;
    while (writer->tensor_at < writer->tensor_count) {
        const ingot_gguf_tensor *tensor = &writer->tensors[writer->tensor_at];
        const size_t piece = MIN_OF(size, tensor->size - writer->tensor_bytes);
        sink out = {writer->outputs[tensor->shard], error, writer->tensor_bytes, false};
        put(&out, bytes, piece);
        writer->tensor_bytes += piece;
        if (writer->tensor_bytes < tensor->size) return !out.has_failed;
        put_padding(&out, writer->alignment);
        if (out.has_failed) return false;
        bytes += piece;
        size -= piece;
        writer->tensor_at++;
        writer->tensor_bytes = 0;
    }
    return !size || FAIL(error, "%zu bytes were written past the last tensor", size);
}

bool ingot_gguf_finish(ingot_gguf_writer *writer, ingot_error *error) {
    /* Steps over any empty tensors at the end. */
    if (!ingot_gguf_write(writer, "", 0, error)) return false;
    if (writer->tensor_at < writer->tensor_count) {
        return FAIL(error, "tensor %.*s was not written in full",
                    TEXT_ARGS(writer->tensors[writer->tensor_at].name));
    }
    for (int shard = 0; shard < writer->shard_count; shard++) {
        if (!file_output_sync(writer->outputs[shard], error)) return false;
    }
    /* The first shard appears last, so that whoever finds it finds the rest. */
    for (int shard = writer->shard_count - 1; shard >= 0; shard--) {
        file_output *output = writer->outputs[shard];
        writer->outputs[shard] = NULL;
        if (!file_output_commit(output, error)) return false;
    }
    return true;
}
