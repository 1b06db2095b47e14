#include "memory_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

memory_file memory_file_open(const void *data, size_t size) {
    memory_file file = {.descriptor = memfd_create("test", 0)};
    if (file.descriptor < 0 || write(file.descriptor, data, size) != (ssize_t)size) abort();
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}

memory_file filled_model_open(const void *header, size_t size) {
    static float weights[1 << 15];
    for (int i = COUNT_OF(weights) - 1; weights[0] == 0; i--) {
        weights[i] = ((float)(i * 37 % 101) - 50.5F) / 128;
    }
    const memory_file file = memory_file_open(header, size);
    const off_t start = (off_t)ROUND_UP(size, 32);
    if (pwrite(file.descriptor, weights, sizeof weights, start) != sizeof weights) abort();
    return file;
}

memory_file filled_model_read(const char *path) {
    ingot_error error;
    ingot_bytes header = {0};
    if (!file_read(path, SIZE_MAX, &header, &error)) abort();
    const memory_file file = filled_model_open(header.data, header.size);
    ingot_bytes_free(&header);
    return file;
}
