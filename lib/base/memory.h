/* Allocation that reports failure, and size arithmetic. Release with free(). */
#ifndef INGOT_BASE_MEMORY_H
#define INGOT_BASE_MEMORY_H

#include "ingot/base.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(value, step) (((value) + (step)-1) / (step))
#define ROUND_UP(value, step) (DIVIDE_UP(value, step) * (step))

/* Zero-filled. A count of 0 still gives a pointer. */
void *memory_new(size_t count, size_t size, ingot_error *error);

/* Makes room for `needed` items in the array whose pointer is at `array_address`, growing it
 * geometrically. On failure the array is unchanged. */
bool memory_reserve(void *array_address, size_t *capacity, size_t needed, size_t size,
                    ingot_error *error);

#endif
