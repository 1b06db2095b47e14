/* Recording a plan's dispatches once, as submissions short enough for a driver's watchdog. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "quant/dialect_c.h"
#include "quant/grids_iq1.h"
#include "quant/grids_iq2.h"
#include "quant/grids_iq3.h"
#include "vulkan/driver.h"
#include "vulkan/grids.h"

/* Multiply-adds in a submission: a tenth of a second on a slow GPU of each kind. Watchdogs allow
 * from 0.6 to 10 seconds. */
static const double DISCRETE_BUDGET = 1e11, UNIFIED_BUDGET = 1e10;

typedef struct {
    VkCommandBuffer commands;
    const op *source; /* of its first dispatch, or NULL */
} submission;

typedef struct {
    vulkan_buffer *tables; /* the grids, and then each dispatch's arguments */
    submission *parts;
    size_t part_count, part_capacity;
    uint64_t serial; /* of its last replay */
} recording;

/* An upper bound on the multiply-adds of a dispatch's op. */
static double operations_of(const gpu_dispatch *dispatch) {
    const op *node = dispatch->source;
    const program *work = dispatch->work;
    if (!node) return 0;
    double per_row = node->out.width;
    if (node->kind == OP_MATMUL) {
        per_row *= node->matmul.parts[0].matrix->columns * (node->matmul.gated ? 2 : 1);
    } else if (node->kind == OP_EXPERTS) {
        per_row *= 3.0 * node->experts.used * node->experts.gate.matrices->rows;
    } else if (node->kind == OP_ATTEND) {
        const cache_binding *cache = &work->caches[node->attend.cache];
        const int window = node->attend.window ? node->attend.window : work->context;
        per_row = (double)MIN_OF(window, work->context) * node->attend.heads *
                  (cache->key_width + cache->value_width);
    } else if (node->kind == OP_DELTA) {
        per_row *= 4.0 * node->delta.key_width;
    }
    return per_row *
           (work->values[node->out.value].per_output ? work->max_outputs : work->max_tokens);
}

static size_t argument_room(const gpu_dispatch *dispatch) {
    return ROUND_UP(dispatch->argument_bytes, 16);
}

static bool upload_tables(vulkan_device *self, recording *plan, const gpu_dispatch *dispatches,
                          size_t count, ingot_error *error) {
    uint8_t *bytes = memory_new(GRID_BYTES + count * GPU_MAX_ARGUMENT_BYTES, 1, error);
    if (!bytes) return false;
#define X(name, at) memcpy(bytes + sizeof(uint32_t) * (at), name, sizeof(name));
    GRIDS(X)
#undef X
    size_t size = GRID_BYTES;
    for (size_t i = 0; i < count; size += argument_room(&dispatches[i++])) {
        memcpy(bytes + size, dispatches[i].arguments, dispatches[i].argument_bytes);
    }
    plan->tables = vulkan_allocate_in(self, PLACE_SMALL, size, error);
    const bool ok = plan->tables &&
                    vulkan_write(&self->gpu.base, &plan->tables->base.base, 0, bytes, size, error);
    free(bytes);
    return ok;
}

/* As in kernels/vulkan/dialect.glsl. */
typedef struct {
    gpu_address tables;
    uint32_t arguments_at, first_group[3];
    uint8_t first_arguments[PUSHED_ARGUMENT_BYTES];
} push_constants;
_Static_assert(sizeof(push_constants) == PUSH_BYTES, "push constants");

typedef struct {
    vulkan_device *device;
    recording *plan;
    VkCommandBuffer commands; /* of the last submission */
    double budget, spent;
    push_constants push;
    ingot_error *error;
} recorder;

static bool start_submission(recorder *self, const op *source) {
    recording *plan = self->plan;
    if ((self->commands && !vulkan_end_commands(self->device, self->commands, self->error)) ||
        !memory_reserve(&plan->parts, &plan->part_capacity, plan->part_count + 1,
                        sizeof *plan->parts, self->error) ||
        !vulkan_new_commands(self->device, &self->commands, self->error)) {
        return false;
    }
    plan->parts[plan->part_count++] = (submission){self->commands, source};
    self->spent = 0;
    return vulkan_begin_commands(self->device, self->commands, self->error);
}

/* A grid goes in boxes if it is larger than the device takes, which may be 65535 groups each way,
 * or if its op is over the budget. Returns whether each box is then a submission. */
static bool size_boxes(const recorder *self, const gpu_dispatch *dispatch, const unsigned grid[3],
                       unsigned box[3]) {
    const vulkan_adapter *adapter = &self->device->adapter;
    int longest = 0;
    for (int axis = 0; axis < 3; axis++) {
        box[axis] = MIN_OF(grid[axis], adapter->properties.limits.maxComputeWorkGroupCount[axis]);
        if (grid[axis] > grid[longest]) longest = axis;
    }
    /* A box that leaves processors idle ends no sooner than one that fills them. */
    const double most = floor((double)grid[0] * grid[1] * grid[2] / (2 * adapter->processors));
    const double boxes = fmin(ceil(operations_of(dispatch) / self->budget), most);
    if (boxes < 2) return false;
    box[longest] = MIN_OF(box[longest], (unsigned)ceil(grid[longest] / boxes));
    return true;
}

static void order_dispatches(const recorder *self) {
    const VkMemoryBarrier barrier = {
        STYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    self->device->vk->CmdPipelineBarrier(self->commands, stage, stage, 0, 1, &barrier, 0, NULL, 0,
                                         NULL);
}

/* Moves `first` to the next box of the grid, if there is one. */
static bool next_box(uint32_t first[3], const unsigned grid[3], const unsigned box[3]) {
    for (int axis = 0; axis < 3; axis++) {
        first[axis] += box[axis];
        if (first[axis] < grid[axis]) return true;
        first[axis] = 0;
    }
    return false;
}

static bool record_dispatch(recorder *self, const gpu_dispatch *dispatch, VkPipeline pipeline,
                            bool starts_op) {
    const vulkan_api *vk = self->device->vk;
    unsigned grid[3], box[3];
    for (int axis = 0; axis < 3; axis++) grid[axis] = gpu_groups_along(dispatch, axis);
    const bool is_cut = size_boxes(self, dispatch, grid, box);
    const double cost = starts_op || is_cut ? operations_of(dispatch) : 0;
    const bool is_full = self->device->is_serial || self->spent + cost > self->budget;
    bool is_apart = !self->commands || is_cut || (starts_op && is_full);
    if (!is_apart && !dispatch->overlaps) order_dispatches(self);

    uint32_t *first = self->push.first_group;
    memcpy(self->push.first_arguments, dispatch->arguments, sizeof self->push.first_arguments);
    do {
        if (is_apart && !start_submission(self, dispatch->source)) return false;
        is_apart = is_cut;
        vk->CmdBindPipeline(self->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
        vk->CmdPushConstants(self->commands, self->device->context->layout,
                             VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof self->push, &self->push);
        vk->CmdDispatch(self->commands, MIN_OF(box[0], grid[0] - first[0]),
                        MIN_OF(box[1], grid[1] - first[1]), MIN_OF(box[2], grid[2] - first[2]));
    } while (next_box(first, grid, box));
    self->spent += cost;
    self->push.arguments_at += argument_room(dispatch);
    return true;
}

static bool record_all(vulkan_device *self, recording *plan, const gpu_dispatch *dispatches,
                       const VkPipeline *pipelines, size_t count, ingot_error *error) {
    recorder state = {
        self, plan, .budget = self->adapter.is_unified ? UNIFIED_BUDGET : DISCRETE_BUDGET,
        .push = {plan->tables->base.address, .arguments_at = GRID_BYTES}, .error = error};
    for (size_t i = 0; i < count; i++) {
        const bool starts_op = !i || dispatches[i].source != dispatches[i - 1].source;
        if (!record_dispatch(&state, &dispatches[i], pipelines[i], starts_op)) return false;
    }
    return vulkan_end_commands(self, state.commands, error);
}

void *vulkan_record(gpu_device *base, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    recording *plan = memory_new(1, sizeof *plan, error);
    if (!plan) return NULL;
    VkPipeline *pipelines = memory_new(count, sizeof(VkPipeline), error);
    const bool ok = pipelines && vulkan_find_pipelines(self, dispatches, count, pipelines, error) &&
                    upload_tables(self, plan, dispatches, count, error) &&
                    record_all(self, plan, dispatches, pipelines, count, error);
    free(pipelines);
    if (ok) return plan;
    vulkan_forget(base, plan);
    return NULL;
}

static bool fail_in(const op *node, ingot_error *error) {
    if (!node) return false;
    const weight *weights[OP_MAX_WEIGHTS];
    const bool has_weights = op_weights(node, weights) > 0;
    return FAIL_WITHIN(error, "in %s of layer %d%s%s", op_kind_name(node->kind), node->layer,
                       has_weights ? ", with " : "", has_weights ? weights[0]->name : "");
}

bool vulkan_replay(gpu_device *base, void *recorded, ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    recording *plan = recorded;
    /* A command buffer cannot be in the queue twice. */
    if (!vulkan_wait_for(self, plan->serial, error)) return false;
    for (const submission *part = plan->parts; part < plan->parts + plan->part_count; part++) {
        if (!vulkan_submit(self, part->commands, error) ||
            (self->is_serial && !vulkan_wait(&base->base, error))) {
            return self->is_serial && fail_in(part->source, error);
        }
        plan->serial = self->submitted;
    }
    return true;
}

void vulkan_forget(gpu_device *base, void *recorded) {
    vulkan_device *self = (vulkan_device *)base;
    recording *plan = recorded;
    ingot_error ignored; /* a lost device runs nothing */
    vulkan_wait_for(self, plan->serial, &ignored);
    for (size_t i = 0; i < plan->part_count; i++) {
        self->vk->FreeCommandBuffers(self->handle, self->pool, 1, &plan->parts[i].commands);
    }
    if (plan->tables) vulkan_release(&base->base, &plan->tables->base.base);
    free(plan->parts);
    free(plan);
}
