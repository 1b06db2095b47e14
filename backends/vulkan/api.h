/* Vulkan's functions, found at run time, so that a program starts where there is no loader. */
#ifndef INGOT_VULKAN_API_H
#define INGOT_VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define VULKAN_FUNCTIONS(X) \
    X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdPushConstants) \
    X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) X(CreateDevice) \
    X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateSemaphore) X(CreateShaderModule) \
    X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) X(DestroyPipeline) \
    X(DestroyPipelineCache) X(DestroyPipelineLayout) X(DestroySemaphore) X(DestroyShaderModule) \
    X(EndCommandBuffer) X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices) X(FreeCommandBuffers) X(FreeMemory) X(GetBufferDeviceAddress) \
    X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceProperties2) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPipelineCacheData) \
    X(GetSemaphoreCounterValue) X(MapMemory) X(QueueSubmit) X(QueueWaitIdle) \
    X(WaitSemaphores)
/* clang-format on */

typedef struct {
    VkInstance instance;
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define X(name) PFN_vk##name name;
    VULKAN_FUNCTIONS(X)
#undef X
} vulkan_api;

/* The process's one instance, or NULL without a loader of version 1.3 and a driver. */
const vulkan_api *vulkan_api_get(void);

#define VULKAN_EXTENSION_FUNCTION(api, name) \
    ((PFN_vk##name)(api)->GetInstanceProcAddr((api)->instance, "vk" #name))

/* A structure's first field. */
#define STYPE(name) .sType = VK_STRUCTURE_TYPE_##name

#endif
