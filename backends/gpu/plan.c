/* Plans: a run of ops, lowered and recorded, and the scratch memory that plans share. */
#include <stdlib.h>
#include <string.h>

#include "gpu/lower.h"

enum { SCRATCH_ALIGNMENT = 1024, LEAST_SCRATCH = 1 << 20, LEAST_COUNTERS = 1 << 16 };

/* A recording holds addresses, so scratch cannot move. A plan that needs more starts a larger one,
 * and the old one goes with the last plan that uses it. */
struct gpu_scratch {
    device_buffer *buffer; /* the counters, and then the scratch */
    size_t counters, bytes;
    int users;
};

typedef struct {
    void *recording; /* NULL if the bucket has nothing to do */
    gpu_scratch *scratch;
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

gpu_address gpu_take_scratch(gpu_lowering *lowering, size_t bytes) {
    const gpu_address start = lowering->scratch + lowering->scratch_used;
    lowering->scratch_used += ROUND_UP(bytes, SCRATCH_ALIGNMENT);
    lowering->scratch_needed = MAX_OF(lowering->scratch_needed, lowering->scratch_used);
    return start;
}

gpu_address gpu_take_counters(gpu_lowering *lowering, size_t count) {
    const gpu_address start = lowering->counters + sizeof(uint32_t) * lowering->counters_needed;
    lowering->counters_needed += count;
    return start;
}

static bool lower_all(gpu_lowering *lowering) {
    const program *work = lowering->work;
    const gpu_driver *driver = lowering->device->driver;
    lowering->dispatch_count = lowering->counters_needed = 0;
    for (int i = 0; i < work->op_count && !lowering->failed; i++) {
        lowering->node = &work->ops[i];
        lowering->scratch_used = 0;
        if (!gpu_max_rows(lowering, lowering->node->out)) continue;
        if (!driver->lower || !driver->lower(lowering)) gpu_lower_portably(lowering);
    }
    return !lowering->failed;
}

static void leave_scratch(gpu_device *self, gpu_scratch *scratch) {
    if (!scratch || --scratch->users) return;
    if (self->scratch == scratch) self->scratch = NULL;
    if (scratch->buffer) self->base.backend->release(&self->base, scratch->buffer);
    free(scratch);
}

static gpu_scratch *join_scratch(gpu_device *self, size_t counters, size_t bytes,
                                 ingot_error *error) {
    const gpu_scratch old = self->scratch ? *self->scratch : (gpu_scratch){0};
    if (old.users && old.counters >= counters && old.bytes >= bytes) {
        self->scratch->users++;
        return self->scratch;
    }
    gpu_scratch *scratch = memory_new(1, sizeof *scratch, error);
    if (!scratch) return NULL;
    *scratch =
        (gpu_scratch){.counters = MAX_OF(ROUND_UP(counters + 1, LEAST_COUNTERS), old.counters),
                      .bytes = MAX_OF(ROUND_UP(bytes, LEAST_SCRATCH), old.bytes),
                      .users = 1};
    const backend *driver = self->base.backend;
    const size_t counter_bytes = sizeof(uint32_t) * scratch->counters;
    void *zeros = memory_new(1, counter_bytes, error);
    if (zeros) {
        scratch->buffer = driver->allocate(
            &self->base, counter_bytes + SCRATCH_ALIGNMENT + scratch->bytes, error);
    }
    const bool ok = scratch->buffer &&
                    driver->write(&self->base, scratch->buffer, 0, zeros, counter_bytes, error);
    free(zeros);
    if (ok) return self->scratch = scratch;
    leave_scratch(self, scratch);
    error_prefix(error, "working memory for a step");
    return NULL;
}

static bool record_plan(gpu_lowering *lowering, gpu_plan *plan) {
    gpu_device *self = lowering->device;
    if (!lower_all(lowering)) return false;
    plan->scratch =
        join_scratch(self, lowering->counters_needed, lowering->scratch_needed, lowering->error);
    if (!plan->scratch) return false;
    lowering->counters = gpu_address_of(plan->scratch->buffer);
    lowering->scratch = ROUND_UP(lowering->counters + sizeof(uint32_t) * plan->scratch->counters,
                                 SCRATCH_ALIGNMENT);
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
    gpu_lowering lowering = {(gpu_device *)self,
                             work,
                             .step = gpu_address_of(work->step_copy),
                             .scratch = SCRATCH_ALIGNMENT,
                             .counters = SCRATCH_ALIGNMENT,
                             .error = error};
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
    leave_scratch(gpu, plan->scratch);
    free(plan);
}

bool gpu_run(device *self, void *opaque, ingot_error *error) {
    gpu_device *gpu = (gpu_device *)self;
    const gpu_plan *plan = opaque;
    return !plan->recording || gpu->driver->replay(gpu, plan->recording, error);
}
