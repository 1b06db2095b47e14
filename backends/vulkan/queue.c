/* Submitting, waiting and moving bytes; and what a failure is reported as. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/memory.h"
#include "vulkan/driver.h"

/* Uncached memory is read a word at a time, which beats a transfer only for a few. */
enum { LARGEST_UNCACHED_READ = 1024 };
/* Waking from a sleep takes as long as several layers of a small model. */
static const double SPIN_SECONDS = 0.01;

static void append(ingot_error *error, const char *text) {
    const size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "; %s", text);
}

static void add_fault_details(vulkan_device *self) {
    static const char *const kinds[] = {
        "no access",   "invalid read",        "invalid write",       "invalid execution",
        "instruction", "invalid instruction", "faulting instruction"};
    VkDeviceFaultAddressInfoEXT addresses[2];
    VkDeviceFaultVendorInfoEXT notes[2];
    VkDeviceFaultCountsEXT counts = {STYPE(DEVICE_FAULT_COUNTS_EXT),
                                     .addressInfoCount = COUNT_OF(addresses),
                                     .vendorInfoCount = COUNT_OF(notes)};
    VkDeviceFaultInfoEXT info = {STYPE(DEVICE_FAULT_INFO_EXT), .pAddressInfos = addresses,
                                 .pVendorInfos = notes};
    const PFN_vkGetDeviceFaultInfoEXT ask =
        VULKAN_EXTENSION_FUNCTION(self->vk, GetDeviceFaultInfoEXT);
    if (!ask || ask(self->handle, &counts, &info) < 0) return;
    if (*info.description) append(&self->loss, info.description);
    char text[128];
    for (uint32_t i = 0; i < MIN_OF(counts.addressInfoCount, COUNT_OF(addresses)); i++) {
        const size_t kind = addresses[i].addressType;
        snprintf(text, sizeof text, "%s at 0x%" PRIx64,
                 kind < COUNT_OF(kinds) ? kinds[kind] : "fault", addresses[i].reportedAddress);
        append(&self->loss, text);
    }
    for (uint32_t i = 0; i < MIN_OF(counts.vendorInfoCount, COUNT_OF(notes)); i++) {
        snprintf(text, sizeof text, "%.80s (code 0x%" PRIx64 ")", notes[i].description,
                 notes[i].vendorFaultCode);
        append(&self->loss, text);
    }
}

static bool is_alive(const vulkan_device *self, ingot_error *error) {
    if (self->is_lost) *error = self->loss;
    return !self->is_lost;
}

bool vulkan_check(vulkan_device *self, VkResult result, const char *action, ingot_error *error) {
    const char *name = self->adapter.info.name;
    switch (result) {
    case VK_SUCCESS: return true;
    case VK_ERROR_OUT_OF_HOST_MEMORY: return FAIL(error, "%s: %s: out of memory", name, action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return FAIL(error, "%s: %s: out of device memory; lower -ngl, -c or -b", name, action);
    case VK_ERROR_DEVICE_LOST:
        self->is_lost = true;
        error_set(&self->loss, "%s: the device was lost", name);
        if (self->adapter.reports_faults && self->handle) add_fault_details(self);
        if (!self->is_serial) append(&self->loss, "INGOT_VULKAN=serial names the op");
        return is_alive(self, error);
    default: return FAIL(error, "%s: %s: the driver gave VkResult %d", name, action, result);
    }
}

bool vulkan_new_commands(vulkan_device *self, VkCommandBuffer *commands, ingot_error *error) {
    const VkCommandBufferAllocateInfo info = {STYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                              .commandPool = self->pool, .commandBufferCount = 1};
    return vulkan_check(self, self->vk->AllocateCommandBuffers(self->handle, &info, commands),
                        "recording", error);
}

bool vulkan_start_queue(vulkan_device *self, ingot_error *error) {
    const VkCommandPoolCreateInfo pool = {STYPE(COMMAND_POOL_CREATE_INFO),
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = self->adapter.queue_family};
    const VkSemaphoreTypeCreateInfo kind = {STYPE(SEMAPHORE_TYPE_CREATE_INFO),
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo timeline = {STYPE(SEMAPHORE_CREATE_INFO), .pNext = &kind};
    VkResult result = self->vk->CreateCommandPool(self->handle, &pool, NULL, &self->pool);
    if (!result) result = self->vk->CreateSemaphore(self->handle, &timeline, NULL, &self->timeline);
    return vulkan_check(self, result, "starting", error) &&
           vulkan_new_commands(self, &self->lanes[0].commands, error) &&
           vulkan_new_commands(self, &self->lanes[1].commands, error);
}

void vulkan_stop_queue(vulkan_device *self) {
    pthread_mutex_lock(&self->context->lock);
    self->vk->QueueWaitIdle(self->context->queue);
    pthread_mutex_unlock(&self->context->lock);
    for (size_t i = 0; i < COUNT_OF(self->lanes); i++) {
        if (self->lanes[i].staging)
            vulkan_release(&self->gpu.base, &self->lanes[i].staging->base.base);
    }
    self->vk->DestroySemaphore(self->handle, self->timeline, NULL);
    self->vk->DestroyCommandPool(self->handle, self->pool, NULL);
}

enum { WORK_STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT };

static void order_after_work(vulkan_device *self, VkCommandBuffer commands,
                             VkPipelineStageFlags stages, VkAccessFlags accesses) {
    const VkMemoryBarrier barrier = {STYPE(MEMORY_BARRIER),
                                     .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                     .dstAccessMask = accesses};
    self->vk->CmdPipelineBarrier(commands, WORK_STAGES, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void order_work(vulkan_device *self, VkCommandBuffer commands) {
    order_after_work(self, commands, WORK_STAGES,
                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
}

bool vulkan_begin_commands(vulkan_device *self, VkCommandBuffer commands, ingot_error *error) {
    const VkCommandBufferBeginInfo info = {STYPE(COMMAND_BUFFER_BEGIN_INFO)};
    if (!vulkan_check(self, self->vk->BeginCommandBuffer(commands, &info), "recording", error)) {
        return false;
    }
    order_work(self, commands);
    return true;
}

bool vulkan_end_commands(vulkan_device *self, VkCommandBuffer commands, ingot_error *error) {
    order_after_work(self, commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return vulkan_check(self, self->vk->EndCommandBuffer(commands), "recording", error);
}

bool vulkan_submit(vulkan_device *self, VkCommandBuffer commands, ingot_error *error) {
    if (!is_alive(self, error)) return false;
    const uint64_t serial = self->submitted + 1;
    VkCommandBuffer list[2];
    uint32_t count = 0;
    transfer_lane *lane = &self->lanes[self->lane];
    if (lane->is_open) {
        lane->is_open = false;
        if (!vulkan_end_commands(self, lane->commands, error)) return false;
        list[count++] = lane->commands;
    }
    if (commands) list[count++] = commands;
    if (!count) return true;
    const VkTimelineSemaphoreSubmitInfo values = {STYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO),
                                                  .signalSemaphoreValueCount = 1,
                                                  .pSignalSemaphoreValues = &serial};
    const VkSubmitInfo info = {STYPE(SUBMIT_INFO),          .pNext = &values,
                               .commandBufferCount = count, .pCommandBuffers = list,
                               .signalSemaphoreCount = 1,   .pSignalSemaphores = &self->timeline};
    pthread_mutex_lock(&self->context->lock);
    const VkResult result = self->vk->QueueSubmit(self->context->queue, 1, &info, NULL);
    pthread_mutex_unlock(&self->context->lock);
    if (!vulkan_check(self, result, "submitting", error)) return false;
    self->submitted = serial;
    if (list[0] == lane->commands) {
        lane->serial = serial;
        self->lane ^= 1;
    }
    return true;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool vulkan_wait_for(vulkan_device *self, uint64_t serial, ingot_error *error) {
    if (!is_alive(self, error)) return false;
    if (serial <= self->finished) return true;
    /* A unified device shares its power, or its very cores, with a spinning thread. */
    const double end = self->adapter.is_unified ? 0 : seconds_now() + SPIN_SECONDS;
    for (uint64_t reached = 0; reached < serial && seconds_now() < end;) {
        if (self->vk->GetSemaphoreCounterValue(self->handle, self->timeline, &reached)) break;
    }
    const VkSemaphoreWaitInfo info = {STYPE(SEMAPHORE_WAIT_INFO), .semaphoreCount = 1,
                                      .pSemaphores = &self->timeline, .pValues = &serial};
    const VkResult result = self->vk->WaitSemaphores(self->handle, &info, UINT64_MAX);
    if (!result) self->finished = serial;
    return vulkan_check(self, result, "running", error);
}

bool vulkan_wait(device *base, ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    return vulkan_submit(self, NULL, error) && vulkan_wait_for(self, self->submitted, error);
}

/* A lane with room for `size` bytes, whose next command follows all before it. */
static transfer_lane *open_lane(vulkan_device *self, size_t size, ingot_error *error) {
    transfer_lane *lane = &self->lanes[self->lane];
    if (lane->is_open && lane->used + size <= LANE_BYTES) {
        order_work(self, lane->commands);
    } else {
        if (!vulkan_submit(self, NULL, error)) return NULL;
        lane = &self->lanes[self->lane];
        lane->used = 0;
        lane->is_open = vulkan_wait_for(self, lane->serial, error) &&
                        vulkan_begin_commands(self, lane->commands, error);
        if (!lane->is_open) return NULL;
    }
    if (size && !lane->staging) {
        lane->staging = vulkan_allocate_in(self, PLACE_HOST, LANE_BYTES, error);
        if (!lane->staging) return NULL;
    }
    return lane;
}

static void copy_range(vulkan_device *self, const transfer_lane *lane, const vulkan_buffer *to,
                       size_t to_offset, const vulkan_buffer *from, size_t from_offset,
                       size_t size) {
    const VkBufferCopy range = {from->offset + from_offset, to->offset + to_offset, size};
    self->vk->CmdCopyBuffer(lane->commands, from->handle, to->handle, 1, &range);
}

/* Queues a copy between a buffer and a lane, and returns the lane's end of it. */
static void *transfer(vulkan_device *self, const vulkan_buffer *buffer, size_t offset, size_t size,
                      bool is_upload, ingot_error *error) {
    transfer_lane *lane = open_lane(self, size, error);
    if (!lane) return NULL;
    const size_t at = lane->used;
    lane->used += ROUND_UP(size, 256);
    if (is_upload) copy_range(self, lane, buffer, offset, lane->staging, at, size);
    if (!is_upload) copy_range(self, lane, lane->staging, at, buffer, offset, size);
    return lane->staging->mapped + at;
}

void *vulkan_stage(vulkan_device *self, device_buffer *to, size_t offset, size_t size,
                   ingot_error *error) {
    const vulkan_buffer *buffer = (const vulkan_buffer *)to;
    const bool is_idle = self->finished == self->submitted && !self->lanes[self->lane].is_open;
    if (buffer->mapped && (is_idle || self->adapter.is_unified)) {
        return vulkan_wait(&self->gpu.base, error) ? buffer->mapped + offset : NULL;
    }
    return transfer(self, buffer, offset, size, true, error);
}

bool vulkan_write(device *base, device_buffer *to, size_t offset, const void *data, size_t size,
                  ingot_error *error) {
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN_OF(size - done, LANE_BYTES);
        void *room = vulkan_stage((vulkan_device *)base, to, offset + done, part, error);
        if (!room) return false;
        gpu_copy_on_host((gpu_device *)base, room, (const char *)data + done, part);
    }
    return true;
}

bool vulkan_read(device *base, const device_buffer *from, size_t offset, void *data, size_t size,
                 ingot_error *error) {
    const vulkan_buffer *buffer = (const vulkan_buffer *)from;
    const bool is_direct = from->host || (buffer->mapped && size <= LARGEST_UNCACHED_READ);
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN_OF(size - done, LANE_BYTES);
        const void *bytes =
            is_direct ? buffer->mapped + offset + done
                      : transfer((vulkan_device *)base, buffer, offset + done, part, false, error);
        if (!bytes || !vulkan_wait(base, error)) return false;
        memcpy((char *)data + done, bytes, part);
    }
    return true;
}

bool vulkan_copy(device *base, device_buffer *buffer, size_t to, size_t from, size_t size,
                 ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    if (!size) return true;
    const transfer_lane *lane = open_lane(self, 0, error);
    if (!lane) return false;
    copy_range(self, lane, (vulkan_buffer *)buffer, to, (vulkan_buffer *)buffer, from, size);
    return true;
}
