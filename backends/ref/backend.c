/* The reference backend's device. Weights stay in the file's layout, and one thread runs. */
#include <stdlib.h>

#include "base/memory.h"
#include "ref/host.h"
#include "ref/ref.h"

typedef struct {
    program work;
    size_t row_floats;
    float *scratch;
} ref_plan;

static int list_devices(ingot_device_info *devices, int capacity) {
    if (capacity > 0) host_describe(devices, "ref", "scalar reference, one thread");
    return capacity > 0;
}

static device *open_device(int index, int threads, ingot_error *error) {
    (void)index, (void)threads;
    device *self = memory_new(1, sizeof *self, error);
    if (!self) return NULL;
    self->backend = &ref_backend;
    list_devices(&self->info, 1);
    return self;
}

static void close_device(device *self) { free(self); }

static void *load_weight(device *self, const weight *source, ingot_error *error) {
    (void)self, (void)error;
    return (void *)source->data;
}

static void free_weight(device *self, void *resident) { (void)self, (void)resident; }

static bool accepts(const device *self, const op *node) {
    (void)self, (void)node;
    return true;
}

static void *prepare(device *self, const program *work, ingot_error *error) {
    (void)self;
    size_t row_floats = OP_MAX_HEAD_WIDTH, input_floats = 0;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        const weight *weights[OP_MAX_WEIGHTS];
        for (int n = op_weights(node, weights); n--;) {
            row_floats = MAX_OF(row_floats, (size_t)weights[n]->columns);
        }
        if (node->kind != OP_MATMUL) continue;
        input_floats = MAX_OF(input_floats, (size_t)node->matmul.input.width * work->max_tokens);
    }
    const size_t floats = REF_SCRATCH_ROWS * row_floats + input_floats;
    ref_plan *plan = memory_new(1, sizeof *plan + floats * sizeof(float), error);
    if (plan) *plan = (ref_plan){*work, row_floats, (float *)(plan + 1)};
    return plan;
}

static void free_plan(device *self, void *plan) {
    (void)self;
    free(plan);
}

static bool run(device *self, void *opaque, ingot_error *error) {
    static ref_op *const functions[OP_KIND_COUNT] = {
        [OP_EMBED] = ref_embed,   [OP_SELECT] = ref_select, [OP_NORM] = ref_norm,
        [OP_MATMUL] = ref_matmul, [OP_MAP] = ref_map,       [OP_ROPE_STORE] = ref_rope_store,
        [OP_ATTEND] = ref_attend, [OP_ROUTE] = ref_route,   [OP_EXPERTS] = ref_experts,
        [OP_CONV] = ref_conv,     [OP_DELTA] = ref_delta,   [OP_SCAN] = ref_scan,
        [OP_PICK] = ref_pick};
    (void)self, (void)error;
    const ref_plan *plan = opaque;
    const program *work = &plan->work;
    ref_context context = {work, .inputs = plan->scratch + REF_SCRATCH_ROWS * plan->row_floats};
    for (int i = 0; i < REF_SCRATCH_ROWS; i++)
        context.scratch[i] = plan->scratch + i * plan->row_floats;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        const bool per_output = work->values[node->out.value].per_output;
        context.rows = per_output ? work->step->output_count : work->step->token_count;
        if (context.rows) functions[node->kind](&context, node);
    }
    return true;
}

const backend ref_backend = {
    .name = "ref",
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .allocate = host_allocate,
    .release = host_release,
    .write = host_write,
    .read = host_read,
    .copy = host_copy,
    .load_weight = load_weight,
    .free_weight = free_weight,
    .accepts = accepts,
    .prepare = prepare,
    .free_plan = free_plan,
    .run = run,
    .wait = host_wait,
};
