#include "packed_folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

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

static const char *path_of(const char *folder, size_t index) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, names[index]);
    return path;
}

static void write_file(const char *path, const uint8_t *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file)) abort();
}

void packed_folder_write(const char *folder, const uint8_t *data, size_t size) {
    for (size_t i = 0; i < COUNT_OF(names) && size; i++) {
        const uint8_t *end = memmem(data, size, separator, strlen(separator));
        const size_t length = end ? (size_t)(end - data) : size;
        if (length) write_file(path_of(folder, i), data, length);
        if (!end) return;
        size -= length + strlen(separator);
        data = end + strlen(separator);
    }
}

void packed_folder_empty(const char *folder) {
    for (size_t i = 0; i < COUNT_OF(names); i++) unlink(path_of(folder, i));
}
