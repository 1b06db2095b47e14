/* The host's share of loading. One core reads a mapped file more slowly than the bus takes it. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "gpu/gpu.h"

enum { MOST_LOADERS = 16, DROPPED_RUN_BYTES = 4 << 20 };

bool gpu_start_loaders(gpu_device *self, int threads, ingot_error *error) {
    self->loaders = threads_create(MIN_OF(threads, MOST_LOADERS), error);
    return self->loaders != NULL;
}

typedef struct {
    size_t count, run;
    gpu_run_work *work;
    void *context;
} run_list;

static void take_run(void *context, size_t index, int thread) {
    (void)thread;
    const run_list *runs = context;
    const size_t first = index * runs->run;
    runs->work(runs->context, first, MIN_OF(runs->count - first, runs->run));
}

void gpu_share_runs(gpu_device *self, size_t count, size_t run, gpu_run_work *work, void *context) {
    run_list runs = {count, run, work, context};
    threads_for_each(self->loaders, DIVIDE_UP(count, run), take_run, &runs);
}

typedef struct {
    uint8_t *to;
    const uint8_t *from;
} host_copy;

static void copy_run(void *context, size_t first, size_t count) {
    const host_copy *copy = context;
    memcpy(copy->to + first, copy->from + first, count);
}

void gpu_copy_on_host(gpu_device *self, void *to, const void *from, size_t size) {
    gpu_share_runs(self, size, GPU_RUN_BYTES, copy_run, &(host_copy){to, from});
}

static void drop_run(void *context, size_t first, size_t count) {
    const uint8_t *start = (const uint8_t *)context + first;
    file_drop_pages(start, start + count);
}

void gpu_drop_pages(gpu_device *self, const uint8_t *start, size_t size) {
    gpu_share_runs(self, size, DROPPED_RUN_BYTES, drop_run, (void *)start);
}
