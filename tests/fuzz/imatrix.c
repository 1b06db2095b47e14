/* Both formats of importance matrix. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "quant/imatrix.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const memory_file input = memory_file_open(data, size);
    ingot_error error;
    ingot_importance *importance = ingot_importance_read(input.path, &error);
    for (size_t i = 0; importance && i < importance->count; i++) {
        const imatrix_entry *entry = &importance->entries[i];
        if (imatrix_find(importance, ingot_text_of(entry->name)) != entry) abort();
        for (size_t j = 0; j < entry->width * entry->matrix_count; j++)
            if (!isfinite(entry->means[j]) || entry->means[j] < 0) abort();
    }
    ingot_importance_free(importance);
    close(input.descriptor);
    return 0;
}
