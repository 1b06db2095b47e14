/* Stands in for libvulkan.so.1, and passes calls to the real loader, with these changes:
 *
 *   VULKAN_FAIL="NAME FIRST RESULT [COUNT]"  calls of vkNAME from number FIRST give RESULT
 *   VULKAN_LOG=PATH                          those that can be made to fail are listed there
 *   VULKAN_DISCRETE=1                        the device says that it has memory of its own
 *   VULKAN_GRID=N                            it takes at most N groups each way
 *   VULKAN_HAZARD=1                          each copy is made twice, with no barrier between
 *   VULKAN_FAULTS=1                          it has VK_EXT_device_fault, and a fault to report */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define FALLIBLE(X) \
    X(AllocateMemory, (VkDevice a, const VkMemoryAllocateInfo *b, ALLOCATOR c, VkDeviceMemory *d), (a, b, c, d)) \
    X(MapMemory, (VkDevice a, VkDeviceMemory b, VkDeviceSize c, VkDeviceSize d, VkFlags e, void **f), (a, b, c, d, e, f)) \
    X(CreateBuffer, (VkDevice a, const VkBufferCreateInfo *b, ALLOCATOR c, VkBuffer *d), (a, b, c, d)) \
    X(AllocateCommandBuffers, (VkDevice a, const VkCommandBufferAllocateInfo *b, VkCommandBuffer *c), (a, b, c)) \
    X(BeginCommandBuffer, (VkCommandBuffer a, const VkCommandBufferBeginInfo *b), (a, b)) \
    X(CreateShaderModule, (VkDevice a, const VkShaderModuleCreateInfo *b, ALLOCATOR c, VkShaderModule *d), (a, b, c, d)) \
    X(QueueSubmit, (VkQueue a, uint32_t b, const VkSubmitInfo *c, VkFence d), (a, b, c, d)) \
    X(WaitSemaphores, (VkDevice a, const VkSemaphoreWaitInfo *b, uint64_t c), (a, b, c))
#define CHANGED(X) \
    X(CmdCopyBuffer) X(CreateDevice) X(CreatePipelineCache) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceProperties2) X(GetDeviceFaultInfoEXT)
/* clang-format on */
#define ALLOCATOR const VkAllocationCallbacks *

#define DECLARE(name) static PFN_vk##name real_##name;
CHANGED(DECLARE)

static void note(const char *name, size_t number) {
    const char *path = getenv("VULKAN_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    fprintf(log, "%s %zu\n", name, number);
    fclose(log);
}

static VkResult injected(const char *name, long call) {
    note(name, call);
    char *rest = getenv("VULKAN_FAIL");
    if (!rest || strncmp(rest, name, strlen(name)) || rest[strlen(name)] != ' ') return VK_SUCCESS;
    const long first = strtol(rest + strlen(name), &rest, 10), result = strtol(rest, &rest, 10);
    const long count = *rest ? strtol(rest, NULL, 10) : LONG_MAX;
    return call >= first && call - first < count ? (VkResult)result : VK_SUCCESS;
}

/* A real loss ends all work. Here the work must end by itself, before its memory is freed. */
static PFN_vkDeviceWaitIdle wait_until_idle;
static VkDevice last_device;

#define DEFINE(name, parameters, arguments)                               \
    DECLARE(name)                                                         \
    static VkResult name parameters {                                     \
        static long calls;                                                \
        const VkResult result = injected(#name, ++calls);                 \
        if (result == VK_ERROR_DEVICE_LOST) wait_until_idle(last_device); \
        return result ? result : real_##name arguments;                   \
    }
FALLIBLE(DEFINE)

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    ALLOCATOR allocator, VkPipelineCache *cache) {
    note("CachedBytes", info->initialDataSize);
    return real_CreatePipelineCache(device, info, allocator, cache);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                          const VkBufferCopy *ranges) {
    real_CmdCopyBuffer(commands, from, to, count, ranges);
    if (getenv("VULKAN_HAZARD")) real_CmdCopyBuffer(commands, from, to, count, ranges);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *all) {
    real_GetPhysicalDeviceProperties2(device, all);
    if (getenv("VULKAN_DISCRETE"))
        all->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    const char *grid = getenv("VULKAN_GRID");
    for (int i = 0; grid && i < 3; i++) {
        all->properties.limits.maxComputeWorkGroupCount[i] = strtoul(grid, NULL, 10);
    }
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *list) {
    const VkResult result = real_EnumerateDeviceExtensionProperties(device, layer, count, list);
    if (!getenv("VULKAN_FAULTS")) return result;
    if (list) list[*count] = (VkExtensionProperties){VK_EXT_DEVICE_FAULT_EXTENSION_NAME, 1};
    ++*count;
    return result;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
    real_GetPhysicalDeviceFeatures2(device, all);
    VkPhysicalDeviceFaultFeaturesEXT *faults = all->pNext;
    if (getenv("VULKAN_FAULTS")) faults->deviceFault = VK_TRUE;
}

static VkResult CreateDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo *asked,
                             ALLOCATOR allocator, VkDevice *device) {
    VkDeviceCreateInfo info = *asked;
    if (getenv("VULKAN_FAULTS")) {
        if (strcmp(*info.ppEnabledExtensionNames++, VK_EXT_DEVICE_FAULT_EXTENSION_NAME)) abort();
        info.enabledExtensionCount--;
        VkBaseOutStructure *link = (VkBaseOutStructure *)info.pNext;
        while (link->pNext->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FAULT_FEATURES_EXT) {
            link = link->pNext;
        }
        link->pNext = link->pNext->pNext;
    }
    VkResult result = injected("CreateDevice", 1);
    if (!result) result = real_CreateDevice(adapter, &info, allocator, device);
    last_device = *device;
    return result;
}

static VkResult GetDeviceFaultInfoEXT(VkDevice device, VkDeviceFaultCountsEXT *counts,
                                      VkDeviceFaultInfoEXT *info) {
    (void)device;
    counts->addressInfoCount = counts->vendorInfoCount = 1;
    snprintf(info->description, sizeof info->description, "page fault");
    info->pAddressInfos[0] =
        (VkDeviceFaultAddressInfoEXT){VK_DEVICE_FAULT_ADDRESS_TYPE_WRITE_INVALID_EXT, 0xbad000, 1};
    info->pVendorInfos[0] = (VkDeviceFaultVendorInfoEXT){"engine hung", 0x2a, 0};
    return VK_SUCCESS;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *wanted) {
    /* The real one, by its other name. */
    const PFN_vkGetInstanceProcAddr find =
        (PFN_vkGetInstanceProcAddr)dlsym(dlopen("libvulkan.so", RTLD_NOW), "vkGetInstanceProcAddr");
    const PFN_vkVoidFunction real = find(instance, wanted);
    if (instance) wait_until_idle = (PFN_vkDeviceWaitIdle)find(instance, "vkDeviceWaitIdle");
#define REPLACE(name)                      \
    if (!strcmp(wanted, "vk" #name)) {     \
        real_##name = (PFN_vk##name)real;  \
        return (PFN_vkVoidFunction)(name); \
    }
#define REPLACE_FALLIBLE(name, parameters, arguments) REPLACE(name)
    CHANGED(REPLACE)
    FALLIBLE(REPLACE_FALLIBLE)
    return real;
}
