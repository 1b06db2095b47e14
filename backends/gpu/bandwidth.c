/* The rate of a plain read from a device's memory. */
#include <string.h>
#include <time.h>

#include "gpu/lower.h"

/* Far more than any cache holds. */
enum { MOST_BYTES = 1 << 30, SOFTWARE_BYTES = 1 << 24, ROUNDS = 6 };

static bool time_replays(gpu_device *self, void *recording, double *best, ingot_error *error) {
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        if (!self->driver->replay(self, recording, error)) return false;
        if (!self->base.backend->wait(&self->base, error)) return false;
        clock_gettime(CLOCK_MONOTONIC, &end);
        const double seconds =
            (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
        if (!round || seconds < *best) *best = seconds;
    }
    return true;
}

bool gpu_measure_bandwidth(device *self, double *bytes_per_second, ingot_error *error) {
    enum { GROUP_BYTES = GROUP_THREADS * READ_HELD * 16, PASSES = 4 };
    gpu_device *gpu = (gpu_device *)self;
    size_t size = self->info.is_software ? SOFTWARE_BYTES : MOST_BYTES;
    device_buffer *buffer = NULL;
    while (!(buffer = self->backend->allocate(self, size + sizeof(uint32_t), error))) {
        if ((size /= 2) < SOFTWARE_BYTES) return false;
    }
    const read_arguments arguments = {gpu_address_of(buffer), gpu_address_of(buffer) + size};
    gpu_dispatch passes[PASSES];
    for (int i = 0; i < PASSES; i++) {
        passes[i] = portable_dispatch("read_memory", GPU_NO_TYPE, size / GROUP_BYTES, 1, 1);
        passes[i].argument_bytes = sizeof arguments;
        memcpy(passes[i].arguments, &arguments, sizeof arguments);
    }
    double seconds = 0;
    void *recording = gpu->driver->record(gpu, passes, PASSES, error);
    const bool ok = recording && time_replays(gpu, recording, &seconds, error);
    if (ok) *bytes_per_second = (double)size * PASSES / seconds;
    if (recording) gpu->driver->forget(gpu, recording);
    self->backend->release(self, buffer);
    return ok;
}
