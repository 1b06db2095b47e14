/* Buffers. A driver may allow only 4096 allocations, so small buffers are cut from slabs. */
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "vulkan/driver.h"

enum { ALIGNMENT = 256, SLAB_BYTES = 16 << 20, LARGEST_CUT = 2 << 20, LARGEST_SMALL = 256 << 10 };

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT
};

/* An allocation with one VkBuffer over all of it. It goes with its last user. */
struct memory_block {
    VkDeviceMemory memory;
    VkBuffer buffer;
    gpu_address address;
    uint8_t *mapped;
    bool is_cached;
    size_t size, used;
    int users;
};

static void free_block(vulkan_device *self, memory_block *block) {
    for (int place = 0; place < PLACE_COUNT; place++) {
        if (self->slabs[place] == block) self->slabs[place] = NULL;
    }
    self->vk->DestroyBuffer(self->handle, block->buffer, NULL);
    self->vk->FreeMemory(self->handle, block->memory, NULL);
    free(block);
}

/* Vulkan lists the plainest and fastest types first. */
static VkResult allocate_with(vulkan_device *self, memory_block *block, VkMemoryPropertyFlags flags,
                              const VkMemoryRequirements *needs) {
    const VkPhysicalDeviceMemoryProperties *memory = &self->adapter.memory;
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
        const VkMemoryPropertyFlags offered = memory->memoryTypes[type].propertyFlags;
        if (!(needs->memoryTypeBits >> type & 1) || (offered & flags) != flags ||
            memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size < needs->size) {
            continue;
        }
        const VkMemoryAllocateFlagsInfo addressed = {
            STYPE(MEMORY_ALLOCATE_FLAGS_INFO), .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
        const VkMemoryAllocateInfo info = {STYPE(MEMORY_ALLOCATE_INFO), .pNext = &addressed,
                                           .allocationSize = needs->size, .memoryTypeIndex = type};
        VkDeviceMemory handle;
        VkResult result = self->vk->AllocateMemory(self->handle, &info, NULL, &handle);
        if (result) return result;
        void *mapped = NULL;
        if (flags & MAPPED) {
            result = self->vk->MapMemory(self->handle, handle, 0, VK_WHOLE_SIZE, 0, &mapped);
        }
        if (result) {
            self->vk->FreeMemory(self->handle, handle, NULL);
            return result;
        }
        block->memory = handle;
        block->mapped = mapped;
        block->is_cached = mapped && offered & CACHED;
        return VK_SUCCESS;
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult fill_block(vulkan_device *self, memory_block *block, memory_place place) {
    /* The first choice and the second. */
    static const VkMemoryPropertyFlags choices[][2] = {[PLACE_DEVICE] = {LOCAL},
                                                       [PLACE_SMALL] = {LOCAL | MAPPED, LOCAL},
                                                       [PLACE_HOST] = {MAPPED | CACHED, MAPPED}},
                                       unified[2] = {LOCAL | MAPPED, MAPPED};
    const VkBufferCreateInfo info = {
        STYPE(BUFFER_CREATE_INFO), .size = block->size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer;
    VkResult result = self->vk->CreateBuffer(self->handle, &info, NULL, &buffer);
    if (result) return result;
    block->buffer = buffer;
    VkMemoryRequirements needs;
    self->vk->GetBufferMemoryRequirements(self->handle, buffer, &needs);
    const VkMemoryPropertyFlags *flags =
        self->adapter.is_unified && place != PLACE_HOST ? unified : choices[place];
    result = allocate_with(self, block, flags[0], &needs);
    if (result && flags[1]) result = allocate_with(self, block, flags[1], &needs);
    if (!result) result = self->vk->BindBufferMemory(self->handle, buffer, block->memory, 0);
    if (result) return result;
    const VkBufferDeviceAddressInfo query = {STYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = buffer};
    block->address = self->vk->GetBufferDeviceAddress(self->handle, &query);
    block->used = -block->address % ALIGNMENT;
    return VK_SUCCESS;
}

static memory_block *new_block(vulkan_device *self, memory_place place, size_t size,
                               ingot_error *error) {
    const char *name = self->adapter.info.name;
    if (size + ALIGNMENT > self->adapter.largest_allocation) {
        error_set(error,
                  "%s: %zu MiB are needed in one piece, and the driver gives at most %zu; lower "
                  "-ngl, -c or -b",
                  name, DIVIDE_UP(size, 1 << 20), (size_t)(self->adapter.largest_allocation >> 20));
        return NULL;
    }
    memory_block *block = memory_new(1, sizeof *block, error);
    if (!block) return NULL;
    block->size = size + ALIGNMENT;
    const VkResult result = fill_block(self, block, place);
    if (!result) return block;
    free_block(self, block);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
        error_set(error, "%s: out of memory for another %zu MiB; lower -ngl, -c or -b", name,
                  DIVIDE_UP(size, 1 << 20));
    } else {
        vulkan_check(self, result, "allocating memory", error);
    }
    return NULL;
}

vulkan_buffer *vulkan_allocate_in(vulkan_device *self, memory_place place, size_t size,
                                  ingot_error *error) {
    vulkan_buffer *buffer = memory_new(1, sizeof *buffer, error);
    if (!buffer) return NULL;
    const size_t room = ROUND_UP(MAX_OF(size, 1), ALIGNMENT);
    const bool is_cut = room <= LARGEST_CUT;
    memory_block *block = is_cut ? self->slabs[place] : NULL;
    if (!block || block->used + room > block->size) {
        block = new_block(self, place, is_cut ? SLAB_BYTES : room, error);
        if (!block) {
            free(buffer);
            return NULL;
        }
        if (is_cut) self->slabs[place] = block;
    }
    uint8_t *mapped = block->mapped ? block->mapped + block->used : NULL;
    *buffer =
        (vulkan_buffer){{{size, block->is_cached ? mapped : NULL}, block->address + block->used},
                        block,
                        block->buffer,
                        block->used,
                        mapped};
    block->used += room;
    block->users++;
    return buffer;
}

/* A step's words and its picks are small, and mapping them saves two transfers for each token. */
device_buffer *vulkan_allocate(device *base, size_t size, ingot_error *error) {
    const memory_place place = size <= LARGEST_SMALL ? PLACE_SMALL : PLACE_DEVICE;
    return (device_buffer *)vulkan_allocate_in((vulkan_device *)base, place, size, error);
}

void vulkan_release(device *base, device_buffer *buffer) {
    memory_block *block = ((vulkan_buffer *)buffer)->block;
    free(buffer);
    if (--block->users) return;
    ingot_error ignored; /* a lost device uses no memory */
    vulkan_wait(base, &ignored);
    free_block((vulkan_device *)base, block);
}
