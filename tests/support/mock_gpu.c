#include "mock_gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "ref/host.h"

enum { MAX_BINDINGS = 4096 };

mock_settings mock_gpu = {.total_bytes = {1 << 30, 1 << 30}};

typedef struct {
    device base;
    int index;
} mock_device;

/* A buffer, or a weight, which needs no bytes of its own. */
typedef struct {
    device_buffer outer, inner;
    const device *owner;
} mock_buffer;

typedef struct {
    value_binding values[MAX_BINDINGS];
    cache_binding caches[MAX_BINDINGS];
    state_binding states[MAX_BINDINGS];
    void *inner;
} mock_plan;

static int list_devices(ingot_device_info *devices, int capacity) {
    const int count = MIN_OF(capacity, MOCK_GPUS);
    for (int i = 0; i < count; i++) {
        devices[i] = (ingot_device_info){"mock:0",
                                         "mock",
                                         mock_gpu.total_bytes[i],
                                         mock_gpu.total_bytes[i] - mock_gpu.used_bytes[i],
                                         .is_gpu = true,
                                         .is_software = true};
        devices[i].name[5] = (char)('0' + i);
    }
    return count;
}

static device *open_device(int index, int threads, ingot_error *error) {
    (void)threads;
    ingot_device_info found[MOCK_GPUS];
    list_devices(found, MOCK_GPUS);
    mock_device *self = memory_new(1, sizeof *self, error);
    if (self) *self = (mock_device){{&mock_backend, found[index]}, index};
    return (device *)self;
}

static void close_device(device *self) { free(self); }

static mock_buffer *take_memory(device *self, size_t size, size_t backed, ingot_error *error) {
    const int index = ((mock_device *)self)->index;
    if (mock_gpu.used_bytes[index] + size > mock_gpu.total_bytes[index]) {
        error_set(error, "%s is out of memory", self->info.name);
        return NULL;
    }
    mock_buffer *buffer = memory_new(1, sizeof *buffer + backed, error);
    if (!buffer) return NULL;
    *buffer = (mock_buffer){{size, NULL}, {size, memset(buffer + 1, 0xff, backed)}, self};
    mock_gpu.used_bytes[index] += size;
    return buffer;
}

static device_buffer *allocate(device *self, size_t size, ingot_error *error) {
    return (device_buffer *)take_memory(self, size, size, error);
}

static device_buffer *inside(const device *self, const device_buffer *buffer, size_t end) {
    mock_buffer *whole = (mock_buffer *)buffer;
    if (buffer->host || whole->owner != self || end > buffer->size) {
        fprintf(stderr, "%s was given memory that is not its own\n", self->info.name);
        abort();
    }
    return &whole->inner;
}

static void release(device *self, device_buffer *buffer) {
    mock_gpu.used_bytes[((mock_device *)self)->index] -= inside(self, buffer, 0)->size;
    free(buffer);
}

static bool write_bytes(device *self, device_buffer *to, size_t offset, const void *data,
                        size_t size, ingot_error *error) {
    return host_write(self, inside(self, to, offset + size), offset, data, size, error);
}

static bool read_bytes(device *self, const device_buffer *from, size_t offset, void *data,
                       size_t size, ingot_error *error) {
    mock_gpu.reads++;
    return host_read(self, inside(self, from, offset + size), offset, data, size, error);
}

static bool copy_bytes(device *self, device_buffer *buffer, size_t to, size_t from, size_t size,
                       ingot_error *error) {
    return host_copy(self, inside(self, buffer, MAX_OF(to, from) + size), to, from, size, error);
}

static void *load_weight(device *self, const weight *source, ingot_error *error) {
    return take_memory(self, weight_bytes(source), 0, error);
}

static void free_weight(device *self, void *resident) { release(self, resident); }

static bool accepts(const device *self, const op *node) {
    (void)self;
    return !mock_gpu.declines || !mock_gpu.declines(node);
}

#define BIND(table, index)                    \
    (plan->table[index] = work->table[index], \
     plan->table[index].buffer = inside(self, work->table[index].buffer, 0))

static void *prepare(device *self, const program *work, ingot_error *error) {
    mock_plan *plan = memory_new(1, sizeof *plan, error);
    if (!plan) return NULL;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        const operand *inputs[OP_MAX_INPUTS];
        const weight *weights[OP_MAX_WEIGHTS];
        for (int n = op_inputs(node, inputs); n--;) BIND(values, inputs[n]->value);
        for (int n = op_weights(node, weights); n--;) inside(self, weights[n]->resident, 0);
        BIND(values, node->out.value);
        if (node->kind == OP_EXPERTS && node->experts.hidden.value) {
            BIND(values, node->experts.hidden.value);
        }
        if (op_cache(node) >= 0) BIND(caches, op_cache(node));
        if (op_state(node) >= 0) BIND(states, op_state(node));
    }
    program inner = *work;
    inner.values = plan->values;
    inner.caches = plan->caches;
    inner.states = plan->states;
    inner.step = inside(self, work->step_copy, 0)->host;
    plan->inner = ref_backend.prepare(self, &inner, error);
    if (plan->inner) return plan;
    free(plan);
    return NULL;
}

static void free_plan(device *self, void *plan) {
    ref_backend.free_plan(self, ((mock_plan *)plan)->inner);
    free(plan);
}

static bool run(device *self, void *plan, ingot_error *error) {
    if (mock_gpu.is_lost) return FAIL(error, "%s is lost", self->info.name);
    return ref_backend.run(self, ((mock_plan *)plan)->inner, error);
}

const backend mock_backend = {
    .name = "mock",
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .write = write_bytes,
    .read = read_bytes,
    .copy = copy_bytes,
    .load_weight = load_weight,
    .free_weight = free_weight,
    .accepts = accepts,
    .prepare = prepare,
    .free_plan = free_plan,
    .run = run,
    .wait = host_wait,
};
