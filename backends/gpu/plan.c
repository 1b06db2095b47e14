/* Plans: a run of ops, lowered and recorded, and the scratch memory that plans share. */
#include <stdlib.h>
#include <string.h>

#include "gpu/lower.h"

enum { POOL_ALIGNMENT = 1024, POOL_MULTIPLE = 1 << 20 };

/* A recording holds addresses, so a pool cannot move. A plan that needs more starts a larger one,
 * and the old one goes with the last plan that uses it. */
struct gpu_pool {
    device_buffer *buffer;
    size_t bytes;
    int users;
};

typedef struct {
    void *recording;                 /* NULL if the bucket has nothing to do */
    gpu_pool *pools[GPU_POOL_COUNT]; /* NULL for one that it does not need */
} gpu_plan;

void gpu_emit(gpu_lowering *lowering, gpu_dispatch dispatch, const void *arguments, size_t size) {
    if (lowering->failed) return;
    lowering->failed =
        size > sizeof dispatch.arguments
            ? !FAIL(lowering->error, "%s has too many arguments", dispatch.kernel)
            : !memory_reserve(&lowering->dispatches, &lowering->dispatch_capacity,
                              lowering->dispatch_count + 1, sizeof dispatch, lowering->error);
    if (lowering->failed) return;
    dispatch.source = lowering->node;
    dispatch.work = lowering->work;
    dispatch.argument_bytes = size;
    memcpy(dispatch.arguments, arguments, size);
    lowering->dispatches[lowering->dispatch_count++] = dispatch;
}

static gpu_address take(gpu_lowering *lowering, int kind, size_t bytes) {
    const size_t offset = lowering->pools[kind].used,
                 end = offset + ROUND_UP(bytes, POOL_ALIGNMENT);
    lowering->pools[kind].used = end;
    lowering->pools[kind].needed = MAX_OF(lowering->pools[kind].needed, end);
    return lowering->pools[kind].start + offset;
}

gpu_address gpu_take_scratch(gpu_lowering *lowering, size_t bytes) {
    return take(lowering, GPU_SCRATCH, bytes);
}

gpu_address gpu_take_zeros(gpu_lowering *lowering, size_t bytes) {
    return take(lowering, GPU_ZEROS, bytes);
}

gpu_address gpu_take_spare(gpu_lowering *lowering, size_t bytes) {
    return take(lowering, GPU_SPARE, bytes);
}

static bool lower_all(gpu_lowering *lowering) {
    const program *work = lowering->work;
    const gpu_driver *driver = lowering->device->driver;
    lowering->dispatch_count = 0;
    for (int kind = 0; kind < GPU_POOL_COUNT; kind++) lowering->pools[kind].needed = 0;
    for (int i = 0; i < work->op_count && !lowering->failed; i++) {
        lowering->node = &work->ops[i];
        for (int kind = 0; kind < GPU_POOL_COUNT; kind++) lowering->pools[kind].used = 0;
        if (!gpu_max_rows(lowering, lowering->node->out)) continue;
        if (!driver->lower || !driver->lower(lowering)) gpu_lower_portably(lowering);
    }
    for (int kind = 0; kind < GPU_POOL_COUNT; kind++)
        lowering->pools[kind].used = lowering->pools[kind].needed;
    if (driver->revise && !lowering->failed) driver->revise(lowering);
    return !lowering->failed;
}

static void leave_pool(gpu_device *self, int kind, gpu_pool *pool) {
    if (!pool || --pool->users) return;
    if (self->pools[kind] == pool) self->pools[kind] = NULL;
    if (pool->buffer) self->base.backend->release(&self->base, pool->buffer);
    free(pool);
}

static bool write_zeros(device *self, device_buffer *buffer, ingot_error *error) {
    void *zeros = memory_new(1, buffer->size, error);
    const bool ok = zeros && self->backend->write(self, buffer, 0, zeros, buffer->size, error);
    free(zeros);
    return ok;
}

static gpu_pool *join_pool(gpu_device *self, int kind, size_t bytes, ingot_error *error) {
    gpu_pool *pool = self->pools[kind];
    if (pool && pool->bytes >= bytes) {
        pool->users++;
        return pool;
    }
    if (!(pool = memory_new(1, sizeof *pool, error))) return NULL;
    *pool = (gpu_pool){.bytes = ROUND_UP(bytes, POOL_MULTIPLE), .users = 1};
    pool->buffer = self->base.backend->allocate(&self->base, POOL_ALIGNMENT + pool->bytes, error);
    if (pool->buffer && (kind != GPU_ZEROS || write_zeros(&self->base, pool->buffer, error)))
        return self->pools[kind] = pool;
    leave_pool(self, kind, pool);
    error_prefix(error, "working memory for a step");
    return NULL;
}

static bool record_plan(gpu_lowering *lowering, gpu_plan *plan) {
    gpu_device *self = lowering->device;
    if (!lower_all(lowering)) return false;
    for (int kind = 0; kind < GPU_POOL_COUNT; kind++) {
        if (!lowering->pools[kind].needed) continue;
        plan->pools[kind] = join_pool(self, kind, lowering->pools[kind].needed, lowering->error);
        if (!plan->pools[kind]) return false;
        lowering->pools[kind].start =
            ROUND_UP(gpu_address_of(plan->pools[kind]->buffer), POOL_ALIGNMENT);
    }
    if (!lower_all(lowering)) return false;
    if (!lowering->dispatch_count) return true;
    plan->recording =
        self->driver->record(self, lowering->dispatches, lowering->dispatch_count, lowering->error);
    return plan->recording != NULL;
}

void *gpu_prepare(device *self, const program *work, ingot_error *error) {
    gpu_plan *plan = memory_new(1, sizeof *plan, error);
    if (!plan) return NULL;
    /* The first pass's addresses are never used, but must not look absent. */
    gpu_lowering lowering = {(gpu_device *)self, work, .step = gpu_address_of(work->step_copy),
                             .error = error};
    for (int kind = 0; kind < GPU_POOL_COUNT; kind++) lowering.pools[kind].start = POOL_ALIGNMENT;
    const bool ok = record_plan(&lowering, plan);
    free(lowering.dispatches);
    if (ok) return plan;
    gpu_free_plan(self, plan);
    return NULL;
}

void gpu_free_plan(device *self, void *opaque) {
    gpu_device *gpu = (gpu_device *)self;
    gpu_plan *plan = opaque;
    if (plan->recording) gpu->driver->forget(gpu, plan->recording);
    for (int kind = 0; kind < GPU_POOL_COUNT; kind++) leave_pool(gpu, kind, plan->pools[kind]);
    free(plan);
}

bool gpu_run(device *self, void *opaque, ingot_error *error) {
    gpu_device *gpu = (gpu_device *)self;
    const gpu_plan *plan = opaque;
    return !plan->recording || gpu->driver->replay(gpu, plan->recording, error);
}
