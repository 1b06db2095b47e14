#include "filled_model.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

filled_model filled_model_open(const void *header, size_t size) {
    static float weights[1 << 15];
    for (int i = COUNT_OF(weights) - 1; weights[0] == 0; i--) {
        weights[i] = ((float)(i * 37 % 101) - 50.5F) / 128;
    }
    filled_model file = {.descriptor = memfd_create("model", 0)};
    if (file.descriptor < 0 || write(file.descriptor, header, size) != (ssize_t)size ||
        pwrite(file.descriptor, weights, sizeof weights, (off_t)ROUND_UP(size, 32)) !=
            sizeof weights) {
        abort();
    }
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}
