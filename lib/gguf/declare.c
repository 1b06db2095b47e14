/* Collecting the keys and tensors of a file to be written. */
#include <stdlib.h>

#include "base/memory.h"
#include "gguf/writer.h"

ingot_gguf_writer *ingot_gguf_writer_create(ingot_error *error) {
    ingot_gguf_writer *writer = memory_new(1, sizeof *writer, error);
    if (writer) writer->shard_count = 1;
    return writer;
}

void ingot_gguf_writer_free(ingot_gguf_writer *writer) {
    if (!writer) return;
    for (size_t i = 0; i < writer->value_count; i++) free((void *)writer->values[i].key.data);
    for (size_t i = 0; i < writer->tensor_count; i++) free((void *)writer->tensors[i].name.data);
    for (int i = 0; writer->outputs && i < writer->shard_count; i++) {
        file_output_discard(writer->outputs[i]);
    }
    free(writer->values);
    free(writer->tensors);
    free(writer->outputs);
    free(writer);
}

ingot_gguf_value *gguf_writer_find(const ingot_gguf_writer *writer, ingot_text key) {
    for (size_t i = 0; i < writer->value_count; i++) {
        if (!gguf_compare_names(writer->values[i].key, key)) return &writer->values[i];
    }
    return NULL;
}

/* Returns the name followed by `extra` bytes of room. */
static char *copy_name(ingot_text name, size_t extra, ingot_error *error) {
    if (!name.size || name.size > INGOT_GGUF_MAX_NAME || memchr(name.data, 0, name.size)) {
        error_set(error, "the name '%.*s' must have 1 to %d bytes and no NUL", TEXT_ARGS(name),
                  INGOT_GGUF_MAX_NAME);
        return NULL;
    }
    char *copy = memory_new(name.size + extra, 1, error);
    if (copy) memcpy(copy, name.data, name.size);
    return copy;
}

bool ingot_gguf_is_split_key(ingot_text key) {
    return ingot_text_is(key, GGUF_SHARD_INDEX_KEY) || ingot_text_is(key, GGUF_SHARD_COUNT_KEY) ||
           ingot_text_is(key, GGUF_TENSOR_TOTAL_KEY);
}

/* `slot` holds the key's older value, or is NULL. */
static bool store_value(ingot_gguf_writer *writer, const ingot_gguf_value *value,
                        ingot_gguf_value *slot, ingot_error *error) {
    writer->measured.alignment = 0;
    if (ingot_gguf_is_split_key(value->key)) {
        return FAIL(error, "key %.*s cannot be set: it follows from the shards",
                    TEXT_ARGS(value->key));
    }
    if (value->count > INGOT_GGUF_MAX_ITEMS) {
        return FAIL(error, "key %.*s has more than the limit of %d items", TEXT_ARGS(value->key),
                    INGOT_GGUF_MAX_ITEMS);
    }
    if (!slot && !memory_reserve(&writer->values, &writer->value_capacity, writer->value_count + 1,
                                 sizeof *writer->values, error)) {
        return false;
    }
    char *copy = copy_name(value->key, value->size, error);
    if (!copy) return false;
    if (value->size) memcpy(copy + value->key.size, value->data, value->size);

    if (slot) free((void *)slot->key.data);
    if (!slot) slot = &writer->values[writer->value_count++];
    *slot = *value;
    slot->key.data = copy;
    slot->data = (const uint8_t *)copy + value->key.size;
    return true;
}

void ingot_gguf_set(ingot_gguf_writer *writer, const ingot_gguf_value *value) {
    if (writer->has_failed) return;
    ingot_gguf_value *slot = gguf_writer_find(writer, value->key);
    writer->has_failed = !store_value(writer, value, slot, &writer->failure);
}

static void set_items(ingot_gguf_writer *writer, const char *key, ingot_gguf_kind kind,
                      bool is_array, const void *items, size_t count) {
    ingot_gguf_value value = {
        ingot_text_of(key), kind, is_array, count, items, count * ingot_gguf_kind_size(kind)};
    ingot_bytes strings = {0};
    if (kind == INGOT_GGUF_STRING) {
        const ingot_text *texts = items;
        for (size_t i = 0; i < count && !writer->has_failed; i++) {
            writer->has_failed =
                !ingot_bytes_append(&strings, &texts[i].size, sizeof(uint64_t), &writer->failure) ||
                !ingot_bytes_append(&strings, texts[i].data, texts[i].size, &writer->failure);
        }
        value.data = (const uint8_t *)strings.data;
        value.size = strings.size;
    }
    ingot_gguf_set(writer, &value);
    ingot_bytes_free(&strings);
}

void ingot_gguf_set_u32(ingot_gguf_writer *writer, const char *key, uint32_t value) {
    set_items(writer, key, INGOT_GGUF_U32, false, &value, 1);
}

void ingot_gguf_set_f32(ingot_gguf_writer *writer, const char *key, float value) {
    set_items(writer, key, INGOT_GGUF_F32, false, &value, 1);
}

void ingot_gguf_set_bool(ingot_gguf_writer *writer, const char *key, bool value) {
    set_items(writer, key, INGOT_GGUF_BOOL, false, &value, 1);
}

void ingot_gguf_set_string(ingot_gguf_writer *writer, const char *key, ingot_text value) {
    set_items(writer, key, INGOT_GGUF_STRING, false, &value, 1);
}

void ingot_gguf_set_array(ingot_gguf_writer *writer, const char *key, ingot_gguf_kind kind,
                          const void *items, size_t count) {
    set_items(writer, key, kind, true, items, count);
}

void ingot_gguf_unset(ingot_gguf_writer *writer, const char *key) {
    ingot_gguf_value *value = gguf_writer_find(writer, ingot_text_of(key));
    if (!value) return;
    writer->measured.alignment = 0;
    free((void *)value->key.data);
    const size_t later = --writer->value_count - (size_t)(value - writer->values);
    memmove(value, value + 1, later * sizeof *value);
}

void ingot_gguf_set_all(ingot_gguf_writer *writer, const ingot_gguf *file) {
    /* A file's keys are distinct, so an empty writer need not be searched. */
    const bool was_empty = !writer->value_count;
    for (size_t i = 0; i < ingot_gguf_value_count(file) && !writer->has_failed; i++) {
        const ingot_gguf_value *value = ingot_gguf_value_at(file, i);
        if (ingot_gguf_is_split_key(value->key)) continue;
        ingot_gguf_value *slot = was_empty ? NULL : gguf_writer_find(writer, value->key);
        writer->has_failed = !store_value(writer, value, slot, &writer->failure);
    }
}

static bool store_tensor(ingot_gguf_writer *writer, ingot_gguf_tensor tensor, ingot_error *error) {
    if (!ingot_type_describe(tensor.type)) {
        return FAIL(error, "tensor %.*s has the unknown type %u", TEXT_ARGS(tensor.name),
                    tensor.type);
    }
    if (!gguf_measure_tensor(&tensor, error) ||
        !memory_reserve(&writer->tensors, &writer->tensor_capacity, writer->tensor_count + 1,
                        sizeof tensor, error)) {
        return false;
    }
    tensor.name.data = copy_name(tensor.name, 0, error);
    if (!tensor.name.data) return false;
    writer->tensors[writer->tensor_count++] = tensor;
    return true;
}

void ingot_gguf_declare(ingot_gguf_writer *writer, ingot_text name, ingot_type type, int rank,
                        const int64_t *shape) {
    ingot_gguf_tensor tensor = {
        .name = name, .type = type, .rank = rank, .shard = writer->shard_count - 1};
    for (int i = 0; i < (int)COUNT_OF(tensor.shape); i++) tensor.shape[i] = i < rank ? shape[i] : 1;
    if (!writer->has_failed) writer->has_failed = !store_tensor(writer, tensor, &writer->failure);
}

void ingot_gguf_next_shard(ingot_gguf_writer *writer) {
    writer->shard_count++;
    writer->measured.alignment = 0;
}
