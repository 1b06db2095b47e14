/* Weights on a device. */
#include <stdlib.h>

#include "base/memory.h"
#include "gpu/gpu.h"

/* A kernel may load whole aligned vectors around the last block. */
enum { SLACK_BYTES = 64 };

bool gpu_upload_weight(gpu_device *self, const weight *source, gpu_weight *to, ingot_error *error) {
    const backend *driver = self->base.backend;
    const size_t size = weight_bytes(source), matrix_bytes = source->row_bytes * source->rows;
    *to = (gpu_weight){driver->allocate(&self->base, size + SLACK_BYTES, error), .scale = 1};
    if (!to->buffer) return false;
    const int runs = source->stride == matrix_bytes ? 1 : source->count;
    for (int i = 0; i < runs; i++) {
        if (driver->write(&self->base, to->buffer, i * matrix_bytes,
                          source->data + i * source->stride, size / runs, error)) {
            continue;
        }
        driver->release(&self->base, to->buffer);
        to->buffer = NULL;
        return false;
    }
    return true;
}

void *gpu_load_weight(device *self, const weight *source, ingot_error *error) {
    gpu_device *gpu = (gpu_device *)self;
    gpu_weight *resident = memory_new(1, sizeof *resident, error);
    if (!resident) return NULL;
    const bool is_drivers = source->role == WEIGHT_MATRIX && gpu->driver->load_matrix;
    if (is_drivers ? gpu->driver->load_matrix(gpu, source, resident, error)
                   : gpu_upload_weight(gpu, source, resident, error)) {
        const size_t size = source->stride * (source->count - 1) + source->row_bytes * source->rows;
        if (source->is_mapped) gpu_drop_pages(gpu, source->data, size);
        return resident;
    }
    gpu_free_weight(self, resident);
    return NULL;
}

void gpu_free_weight(device *self, void *resident) {
    const gpu_weight *loaded = resident;
    if (loaded->buffer) self->backend->release(self, loaded->buffer);
    free(resident);
}
