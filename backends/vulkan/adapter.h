/* The physical devices that can run the kernels, and what each offers. */
#ifndef INGOT_VULKAN_ADAPTER_H
#define INGOT_VULKAN_ADAPTER_H

#include "ingot/model.h"
#include "vulkan/api.h"

typedef struct {
    VkPhysicalDevice handle;
    ingot_device_info info;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t largest_allocation;
    uint32_t queue_family;
    int processors;
    unsigned most_threads; /* in a group */
    unsigned subgroup;
    unsigned wave;         /* the kernels' WAVE_SIZE: a subgroup, or half of one of 64 */
    bool chooses_subgroup; /* a pipeline must ask for its size, or the driver takes another */
    bool is_unified;       /* its memory is the host's */
    bool reports_faults;
    /* The side of its square cooperative matrices, F16 × F16 + F32; or 0. */
    unsigned matrix_side;
} vulkan_adapter;

/* Discrete GPUs come first and software last. Returns how many there are. */
int vulkan_find_adapters(vulkan_adapter adapters[INGOT_MAX_DEVICES]);

/* Makes a device with one queue, and the features that the kernels use. */
VkResult vulkan_connect(const vulkan_adapter *adapter, VkDevice *handle);

#endif
