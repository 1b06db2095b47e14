/* Both formats of importance matrix. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "quant/imatrix.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = memfd_create("imatrix", 0);
    if (descriptor < 0 || write(descriptor, data, size) != (ssize_t)size) abort();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    ingot_error error;
    ingot_importance *importance = ingot_importance_read(path, &error);
    for (size_t i = 0; importance && i < importance->count; i++) {
        const imatrix_entry *entry = &importance->entries[i];
        if (imatrix_find(importance, ingot_text_of(entry->name)) != entry) abort();
        for (size_t j = 0; j < entry->width * entry->matrix_count; j++)
            if (!isfinite(entry->means[j]) || entry->means[j] < 0) abort();
    }
    ingot_importance_free(importance);
    close(descriptor);
    return 0;
}
