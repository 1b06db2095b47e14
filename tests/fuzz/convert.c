/* Converts a folder made of the input. Its files are separated by the line "--next--", in the order
 * below, and an empty one is left out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "ingot.h"

static const char separator[] = "\n--next--\n";
static const char *const names[] = {
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "generation_config.json",
    "model.safetensors.index.json",
    "shard.safetensors",
};

static void write_file(const char *path, const uint8_t *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file)) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char folder[] = "/tmp/ingot-convert-XXXXXX", paths[COUNT_OF(names)][96], output[96];
    if (!mkdtemp(folder)) abort();
    snprintf(output, sizeof output, "%s/out.gguf", folder);
    const ingot_convert_options options = {.type = size % 2 ? INGOT_Q8_0 : INGOT_F16};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const uint8_t *end = size ? memmem(data, size, separator, strlen(separator)) : NULL;
        const size_t length = end ? (size_t)(end - data) : size;
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
        if (length) write_file(paths[i], data, length);
        size -= end ? length + strlen(separator) : length;
        if (end) data = end + strlen(separator);
    }
    ingot_error error;
    if (ingot_convert(folder, output, &options, &error)) {
        ingot_gguf *file = ingot_gguf_open(output, 0, &error);
        if (!file) abort(); /* whatever is written must be readable */
        ingot_gguf_close(file);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) unlink(paths[i]);
    unlink(output);
    rmdir(folder);
    return 0;
}
