#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

void *memory_new(size_t count, size_t size, ingot_error *error) {
    void *items = calloc(MAX_OF(count, 1), MAX_OF(size, 1));
    if (!items) error_set(error, "out of memory: %.0f bytes needed", (double)count * (double)size);
    return items;
}

bool memory_reserve(void *array_address, size_t *capacity, size_t needed, size_t size,
                    ingot_error *error) {
    if (needed <= *capacity) return true;
    const size_t grown = MAX_OF(needed, *capacity + *capacity / 2 + 8);
    void *items = NULL;
    memcpy(&items, array_address, sizeof items);
    items = reallocarray(items, grown, size);
    if (!items) {
        return FAIL(error, "out of memory: %.0f bytes needed", (double)grown * (double)size);
    }
    memcpy(array_address, &items, sizeof items);
    *capacity = grown;
    return true;
}
