/* Recording a plan's dispatches once, as submissions short enough for a driver's watchdog. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "vulkan/driver.h"

/* Multiply-adds in a submission: a tenth of a second on a slow GPU of each kind. Watchdogs allow
 * from 0.6 to 10 seconds. */
static const double DISCRETE_BUDGET = 1e11, UNIFIED_BUDGET = 1e10;

typedef struct {
    VkCommandBuffer commands;
    const gpu_dispatch *first; /* while recording */
    const op *source;          /* of its first dispatch, or NULL */
} submission;

typedef struct {
    vulkan_buffer *arguments;
    submission *parts;
    size_t part_count;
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

/* In `words`, a kernel of our own finds as much of its arguments as fits, and a portable one finds
 * the place of the dispatch's first group. */
typedef struct {
    gpu_address arguments, grids;
    uint32_t words[(PUSH_BYTES - 2 * sizeof(gpu_address)) / sizeof(uint32_t)];
} push_constants;

/* A device may take as few as 65535 groups each way, so a larger grid goes in pieces. */
static void dispatch_grid(vulkan_device *self, VkCommandBuffer commands, const unsigned groups[3],
                          push_constants *push, int axis, unsigned counts[3]) {
    if (axis == 3) {
        self->vk->CmdPushConstants(commands, self->context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   sizeof *push, push);
        self->vk->CmdDispatch(commands, counts[0], counts[1], counts[2]);
        return;
    }
    const unsigned limit = self->adapter.properties.limits.maxComputeWorkGroupCount[axis];
    for (unsigned first = 0; first < MAX_OF(groups[axis], 1); first += counts[axis]) {
        push->words[axis] = first;
        counts[axis] = MIN_OF(MAX_OF(groups[axis], 1) - first, limit);
        dispatch_grid(self, commands, groups, push, axis + 1, counts);
    }
}

static bool record_dispatch(vulkan_device *self, VkCommandBuffer commands,
                            const gpu_dispatch *dispatch, gpu_address arguments,
                            ingot_error *error) {
    vulkan_pipeline pipeline;
    if (!vulkan_find_pipeline(self, dispatch, &pipeline, error)) return false;
    self->vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    push_constants push = {arguments, gpu_address_of(self->grids), {0}};
    memcpy(push.words, dispatch->arguments, MIN_OF(dispatch->argument_bytes, sizeof push.words));
    unsigned counts[3];
    for (int axis = 0; axis < 3; axis++) {
        counts[axis] = MAX_OF(dispatch->groups[axis], 1);
        if (!pipeline.is_portable &&
            counts[axis] > self->adapter.properties.limits.maxComputeWorkGroupCount[axis]) {
            return FAIL(error, "%s: %s has more groups than the device takes; lower -b",
                        self->adapter.info.name, dispatch->kernel);
        }
    }
    dispatch_grid(self, commands, dispatch->groups, &push, pipeline.is_portable ? 0 : 3, counts);
    return true;
}

static bool record_part(vulkan_device *self, submission *part, const gpu_dispatch *end,
                        gpu_address *arguments, ingot_error *error) {
    if (!vulkan_new_commands(self, &part->commands, error) ||
        !vulkan_begin_commands(self, part->commands, error)) {
        return false;
    }
    const VkMemoryBarrier barrier = {
        STYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    for (const gpu_dispatch *dispatch = part->first; dispatch < end; dispatch++) {
        if (dispatch > part->first && !dispatch->overlaps) {
            self->vk->CmdPipelineBarrier(part->commands, stage, stage, 0, 1, &barrier, 0, NULL, 0,
                                         NULL);
        }
        if (!record_dispatch(self, part->commands, dispatch, *arguments, error)) return false;
        *arguments += argument_room(dispatch);
    }
    return vulkan_end_commands(self, part->commands, error);
}

/* Cuts fall between ops. */
static void cut(const vulkan_device *self, recording *plan, const gpu_dispatch *dispatches,
                size_t count) {
    const double budget = self->adapter.is_unified ? UNIFIED_BUDGET : DISCRETE_BUDGET;
    double spent = 0;
    for (const gpu_dispatch *next = dispatches; next < dispatches + count; next++) {
        if (next > dispatches && next->source == next[-1].source) continue;
        const double cost = operations_of(next);
        if (next == dispatches || self->is_serial || spent + cost > budget) {
            plan->parts[plan->part_count++] = (submission){NULL, next, next->source};
            spent = 0;
        }
        spent += cost;
    }
}

static bool upload_arguments(vulkan_device *self, recording *plan, const gpu_dispatch *dispatches,
                             size_t count, ingot_error *error) {
    uint8_t *bytes = memory_new(count, GPU_MAX_ARGUMENT_BYTES, error);
    if (!bytes) return false;
    size_t size = 0;
    for (size_t i = 0; i < count; size += argument_room(&dispatches[i++])) {
        memcpy(bytes + size, dispatches[i].arguments, dispatches[i].argument_bytes);
    }
    plan->arguments = vulkan_allocate_in(self, PLACE_SMALL, size, error);
    const bool ok = plan->arguments && vulkan_write(&self->gpu.base, &plan->arguments->base.base, 0,
                                                    bytes, size, error);
    free(bytes);
    return ok;
}

void *vulkan_record(gpu_device *base, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    recording *plan = memory_new(1, sizeof *plan, error);
    if (!plan) return NULL;
    plan->parts = memory_new(count, sizeof *plan->parts, error);
    bool ok = plan->parts && upload_arguments(self, plan, dispatches, count, error);
    if (ok) cut(self, plan, dispatches, count);
    gpu_address arguments = ok ? plan->arguments->base.address : 0;
    for (size_t i = 0; ok && i < plan->part_count; i++) {
        const gpu_dispatch *end =
            i + 1 < plan->part_count ? plan->parts[i + 1].first : dispatches + count;
        ok = record_part(self, &plan->parts[i], end, &arguments, error);
    }
    vulkan_save_pipelines(self);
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
    if (plan->arguments) vulkan_release(&base->base, &plan->arguments->base.base);
    free(plan->parts);
    free(plan);
}
