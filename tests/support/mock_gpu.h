/* Two GPUs, mock:0 and mock:1, that compute as `ref` does and hold the host to a GPU's rules. Their
 * memory is limited, starts as NaN and is out of the host's reach. They see a step only through its
 * copy, and refuse another device's buffers and weights.
 *
 * A test gets them by defining backend_registry itself, with mock_backend in it. */
#ifndef INGOT_TESTS_MOCK_GPU_H
#define INGOT_TESTS_MOCK_GPU_H

#include "graph/backend.h"

enum { MOCK_GPUS = 2 };

typedef struct {
    uint64_t total_bytes[MOCK_GPUS], used_bytes[MOCK_GPUS];
    bool (*declines)(const op *node); /* optional */
    bool is_lost;                     /* every run fails */
    uint64_t reads;                   /* counts the calls to read */
} mock_settings;

extern mock_settings mock_gpu;
extern const backend mock_backend;

#endif
