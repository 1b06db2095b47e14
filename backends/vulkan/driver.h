/* An open Vulkan device, and what its files ask of each other. */
#ifndef INGOT_VULKAN_DRIVER_H
#define INGOT_VULKAN_DRIVER_H

#include <pthread.h>

#include "gpu/gpu.h"
#include "vulkan/adapter.h"

/* Where memory lies. */
typedef enum {
    PLACE_DEVICE, /* mapped only where memory is unified */
    PLACE_SMALL,  /* the device's, and mapped if it can be */
    PLACE_HOST,   /* mapped, and quick to read */
    PLACE_COUNT
} memory_place;

typedef struct memory_block memory_block;

typedef struct {
    gpu_buffer base;
    memory_block *block;
    VkBuffer handle; /* the block's */
    size_t offset;   /* in the block */
    uint8_t *mapped; /* or NULL. It may be very slow to read, unless it is also base.base.host */
} vulkan_buffer;

/* Transfers pass through two lanes of host memory: the host fills one while the other travels. */
enum { LANE_BYTES = 8 << 20 };

typedef struct {
    vulkan_buffer *staging;
    size_t used;
    VkCommandBuffer commands;
    bool is_open;    /* it holds commands that are not yet submitted */
    uint64_t serial; /* of its last submission */
} transfer_lane;

typedef struct pipeline_entry pipeline_entry;

/* What all of a process's models on one adapter share: a VkDevice takes a fifth of a second to
 * make, and its pipelines take longer. */
typedef struct {
    int users;
    VkDevice handle;
    pthread_mutex_t lock; /* of all that follows */
    VkQueue queue;
    VkPipelineLayout layout;
    VkPipelineCache cache;
    size_t saved_cache_bytes;
    pipeline_entry *pipelines;
    size_t pipeline_count, pipeline_capacity;
} vulkan_context;

typedef struct {
    gpu_device gpu;
    const vulkan_api *vk;
    vulkan_adapter adapter;
    vulkan_context *context;
    VkDevice handle; /* the context's */
    bool is_serial;  /* each op is submitted alone, and awaited */
    bool is_general; /* multiply_spans has one pipeline for each type */

    memory_block *slabs[PLACE_COUNT]; /* from which small buffers are being cut */

    VkCommandPool pool;
    VkSemaphore timeline;
    uint64_t submitted, finished; /* serial numbers of submissions, from 1 */
    transfer_lane lanes[2];
    int lane;
    bool is_lost;
    ingot_error loss;
} vulkan_device;

/* queue.c. Once the device is lost, all that needs the queue fails with the same message. */

/* Turns a result into an error that says what failed. */
bool vulkan_check(vulkan_device *self, VkResult result, const char *action, ingot_error *error);
/* Call stop either way. */
bool vulkan_start_queue(vulkan_device *self, ingot_error *error);
void vulkan_stop_queue(vulkan_device *self);
bool vulkan_new_commands(vulkan_device *self, VkCommandBuffer *commands, ingot_error *error);
/* Commands between these see all that came before, and the host then sees what they wrote. */
bool vulkan_begin_commands(vulkan_device *self, VkCommandBuffer commands, ingot_error *error);
bool vulkan_end_commands(vulkan_device *self, VkCommandBuffer commands, ingot_error *error);
/* Submits waiting transfers and then `commands`, if any, as number self->submitted. */
bool vulkan_submit(vulkan_device *self, VkCommandBuffer commands, ingot_error *error);
bool vulkan_wait_for(vulkan_device *self, uint64_t serial, ingot_error *error);
bool vulkan_wait(device *base, ingot_error *error);
/* Memory for the caller to fill before its next call, which then becomes that range of `to`. The
 * size is at most LANE_BYTES. */
void *vulkan_stage(vulkan_device *self, device_buffer *to, size_t offset, size_t size,
                   ingot_error *error);
bool vulkan_write(device *base, device_buffer *to, size_t offset, const void *data, size_t size,
                  ingot_error *error);
bool vulkan_read(device *base, const device_buffer *from, size_t offset, void *data, size_t size,
                 ingot_error *error);
bool vulkan_copy(device *base, device_buffer *buffer, size_t to, size_t from, size_t size,
                 ingot_error *error);

/* memory.c */
vulkan_buffer *vulkan_allocate_in(vulkan_device *self, memory_place place, size_t size,
                                  ingot_error *error);
device_buffer *vulkan_allocate(device *base, size_t size, ingot_error *error);
void vulkan_release(device *base, device_buffer *buffer);

/* pipelines.c */

/* The push constants of every kernel, and how much of its arguments is among them. */
enum { PUSH_BYTES = 128, PUSHED_ARGUMENT_BYTES = 104 };

/* For the context. Call stop either way. */
bool vulkan_start_pipelines(vulkan_device *self, ingot_error *error);
void vulkan_stop_pipelines(vulkan_device *self);
/* Gives each dispatch's pipeline. Those that are new are compiled side by side, and saved. */
bool vulkan_find_pipelines(vulkan_device *self, const gpu_dispatch *dispatches, size_t count,
                           VkPipeline *pipelines, ingot_error *error);

/* record.c */
void *vulkan_record(gpu_device *base, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error);
bool vulkan_replay(gpu_device *base, void *recording, ingot_error *error);
void vulkan_forget(gpu_device *base, void *recording);

#endif
