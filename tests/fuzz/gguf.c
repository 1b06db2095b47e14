/* The input is a GGUF file. Whatever opens is read in full, copied, and compiled as a model. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "ingot.h"

static void walk(const ingot_gguf_value *value) {
    const uint8_t *cursor = value->data;
    for (size_t i = 0; i < value->count; i++) {
        double number;
        if (value->kind == INGOT_GGUF_STRING) {
            ingot_gguf_next_string(&cursor);
        } else if (value->kind == INGOT_GGUF_ARRAY) {
            const ingot_gguf_value inner = ingot_gguf_next_array(&cursor);
            walk(&inner);
        } else if (ingot_gguf_number(value, i, &number)) {
            cursor += ingot_gguf_kind_size(value->kind);
        }
    }
    if (cursor != value->data + value->size) abort();
}

static void read_tensor(const ingot_gguf_tensor *tensor, const uint8_t *data, size_t size) {
    if (!tensor->size) return;
    if (tensor->offset + tensor->size > size ||
        memcmp(tensor->data, data + tensor->offset, tensor->size)) {
        abort();
    }
    const ingot_type_info *type = ingot_type_describe(tensor->type);
    float weights[256];
    if (type->can_decode)
        ingot_dequantize(tensor->type, tensor->data, weights, type->block_weights);
}

/* What the reader takes, the writer must take too. */
static void copy(const ingot_gguf *file) {
    ingot_error error;
    ingot_gguf_writer *writer = ingot_gguf_writer_create(&error);
    ingot_gguf_set_all(writer, file);
    const size_t count = ingot_gguf_tensor_count(file);
    for (size_t i = 0; i < count; i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
        ingot_gguf_declare(writer, tensor->name, tensor->type, tensor->rank, tensor->shape);
    }
    if (!ingot_gguf_begin(writer, "/dev/null", NULL, &error)) abort();
    for (size_t i = 0; i < count; i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
        if (!ingot_gguf_write(writer, tensor->data, tensor->size, &error)) abort();
    }
    if (!ingot_gguf_finish(writer, &error)) abort();
    ingot_gguf_writer_free(writer);
}

static void run(const char *path) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "ref";
    options.threads = 1;
    options.capacity.context = options.capacity.batch = 2;
    ingot_error error;
    ingot_model *model = ingot_model_load(path, &options, &error);
    const ingot_session_options settings = {.capacity = options.capacity};
    ingot_session *session = model ? ingot_session_create(model, &settings, &error) : NULL;
    if (session) ingot_session_feed(session, 0, (const int32_t[]){0, 1}, 2, &error);
    ingot_session_free(session);
    ingot_model_free(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const memory_file input = memory_file_open(data, size);
    ingot_error error;
    ingot_gguf_close(
        ingot_gguf_open(input.path, INGOT_GGUF_ANY_TYPE | INGOT_GGUF_ONE_SHARD, &error));
    ingot_gguf *file = ingot_gguf_open(input.path, 0, &error);
    if (file) {
        for (size_t i = 0; i < ingot_gguf_value_count(file); i++)
            walk(ingot_gguf_value_at(file, i));
        for (size_t i = 0; i < ingot_gguf_tensor_count(file); i++)
            read_tensor(ingot_gguf_tensor_at(file, i), data, size);
        copy(file);
        run(input.path);
    }
    ingot_gguf_close(file);
    close(input.descriptor);
    return 0;
}
