/* Reading every weight of a tensor, on several threads. */
#ifndef INGOT_CMD_INSPECT_SCAN_H
#define INGOT_CMD_INSPECT_SCAN_H

#include "base/threads.h"
#include "ingot/gguf.h"

typedef struct {
    uint64_t not_finite;
    /* Only with a second tensor. The sums of squares are of the second and of the differences. */
    double squares, error_squares, largest_error;
} scan_result;

bool scan_can_read(const ingot_gguf_tensor *tensor);

/* `other` is NULL or has as many weights. The result does not depend on the number of threads. */
scan_result scan_tensor(thread_pool *pool, const ingot_gguf_tensor *tensor,
                        const ingot_gguf_tensor *other);

#endif
