/* A safetensors file is a 64-bit length, that much JSON naming each tensor's type, shape and byte
 * range, and then the bytes. */
#include <stdio.h>
#include <string.h>

#include "convert/tensors.h"

#define SINGLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

static ingot_type type_named(const char *name) {
    if (!strcmp(name, "F32")) return INGOT_F32;
    if (!strcmp(name, "F16")) return INGOT_F16;
    if (!strcmp(name, "BF16")) return INGOT_BF16;
    return strcmp(name, "U8") ? INGOT_TYPE_LIMIT : INGOT_I8;
}

/* False unless the shape is sound and, for a type that we know, fills the tensor's bytes. */
static bool read_shape(const json_t *shape, source_tensor *tensor) {
    if (!json_is_array(shape) || json_array_size(shape) > SOURCE_RANK_LIMIT) return false;
    tensor->rank = (int)json_array_size(shape);
    size_t bytes = tensor->type == INGOT_TYPE_LIMIT ? 0 : ingot_type_bytes(tensor->type, 1);
    for (int i = 0; i < tensor->rank; i++) {
        const int64_t size = convert_json_count(json_array_get(shape, i), INT32_MAX);
        if (size < 0 || __builtin_mul_overflow(bytes, (size_t)size, &bytes)) return false;
        tensor->shape[tensor->rank - 1 - i] = size;
    }
    return tensor->type == INGOT_TYPE_LIMIT || bytes == tensor->size;
}

static bool read_entry(converter *c, const char *file, const char *name, const json_t *entry,
                       file_mapping body, source_tensor *tensor) {
    const char *type = convert_json_string(entry, "dtype");
    *tensor = (source_tensor){.type = type_named(type)};
    snprintf(tensor->type_name, sizeof tensor->type_name, "%s", type);
    if (snprintf(tensor->name, sizeof tensor->name, "%s", name) >= (int)sizeof tensor->name) {
        return convert_fail(c, "%s: the name of tensor %.100s is too long", file, name);
    }
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const int64_t start = convert_json_count(json_array_get(offsets, 0), INT64_C(1) << 52);
    const int64_t end = convert_json_count(json_array_get(offsets, 1), INT64_C(1) << 52);
    if (start < 0 || end < start) {
        return convert_fail(c, "%s: tensor %s has a bad byte range", file, name);
    }
    if ((uint64_t)end > body.size) {
        return convert_fail(c, "%s: is cut off in tensor %s; download it again", file, name);
    }
    tensor->data = body.data + start;
    tensor->size = (size_t)(end - start);
    return read_shape(json_object_get(entry, "shape"), tensor) ||
           convert_fail(c, "%s: the shape of tensor %s does not fit its bytes", file, name);
}

/* `expected` has a key for each tensor that the index puts in this file. */
static bool read_header(converter *c, const char *file, json_t *header, file_mapping body,
                        json_t *expected) {
    const char *name;
    json_t *entry;
    json_object_foreach(expected, name, entry) {
        if (json_object_get(header, name)) continue;
        return convert_fail(c, "%s: lacks tensor %.200s, which the index lists", file, name);
    }
    json_object_del(header, "__metadata__");
    size_t total = 0;
    json_object_foreach(header, name, entry) {
        if (!convert_reserve(c, &c->sources, &c->source_capacity, c->source_count + 1,
                             sizeof *c->sources) ||
            !read_entry(c, file, name, entry, body, &c->sources[c->source_count])) {
            return false;
        }
        total += c->sources[c->source_count++].size;
        if (total > body.size) return convert_fail(c, "%s: its tensors overlap", file);
    }
    return true;
}

static bool read_shard(converter *c, const char *file, json_t *expected) {
    if (!convert_reserve(c, &c->shards, &c->shard_capacity, c->shard_count + 1,
                         sizeof *c->shards) ||
        !convert_map_file(c, file, &c->shards[c->shard_count])) {
        return false;
    }
    const file_mapping shard = c->shards[c->shard_count++];
    uint64_t length;
    if (shard.size <= sizeof length || shard.data[sizeof length] != '{') {
        return convert_fail(c, "%s: is not a safetensors file", file);
    }
    memcpy(&length, shard.data, sizeof length);
    if (length > shard.size - sizeof length) {
        return convert_fail(c, "%s: is cut off in its header; download it again", file);
    }
    const uint8_t *text = shard.data + sizeof length;
    const file_mapping body = {text + length, shard.size - sizeof length - length};
    json_t *header = convert_parse_json(c, file, text, length);
    const bool ok = header && read_header(c, file, header, body, expected);
    json_decref(header);
    return ok;
}

/* Turns {tensor: file} into {file: {tensor: null}}. */
static bool group_by_file(converter *c, json_t *places, json_t *files) {
    const char *name;
    json_t *place;
    json_object_foreach(places, name, place) {
        const char *file = json_string_value(place);
        if (!file || strchr(file, '/')) {
            return convert_fail(c, INDEX_NAME ": tensor %.200s is not in a file beside it", name);
        }
        if (!json_object_get(files, file)) json_object_set_new(files, file, json_object());
        if (json_object_set_new(json_object_get(files, file), name, json_null())) {
            return convert_fail(c, "out of memory");
        }
    }
    return json_object_size(files) || convert_fail(c, INDEX_NAME ": has no weight_map");
}

static bool read_shards(converter *c) {
    json_t *index = convert_read_json(c, INDEX_NAME), *files = json_object(), *expected;
    const char *file;
    if (group_by_file(c, json_object_get(index, "weight_map"), files)) {
        json_object_foreach(files, file, expected) {
            if (!convert_has_file(c, file)) convert_fail(c, "shard %.200s is missing", file);
            if (!read_shard(c, file, expected)) break;
        }
    }
    json_decref(files);
    json_decref(index);
    return !c->failed;
}

bool convert_read_sources(converter *c) {
    if (convert_has_file(c, SINGLE_NAME)) return read_shard(c, SINGLE_NAME, NULL);
    if (convert_has_file(c, INDEX_NAME)) return read_shards(c);
    const bool is_pickled = convert_has_file(c, "pytorch_model.bin") ||
                            convert_has_file(c, "pytorch_model.bin.index.json");
    return convert_fail(c, "has neither " SINGLE_NAME " nor " INDEX_NAME "%s",
                        is_pickled ? "; save its PyTorch checkpoint as safetensors" : "");
}
