#include "vulkan/adapter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "gpu/dialect.h"
#include "vulkan/matrices.h"

/* The preferred size leaves a lane many registers, where a device offers a choice. */
enum { PREFERRED_SUBGROUP = 16, WIDEST_WAVE = 32, SHARED_BYTES_NEEDED = 32768 };

typedef struct {
    VkPhysicalDeviceFeatures2 v10;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
} feature_chain;

/* clang-format off */
#define NEEDED_FEATURES(X) \
    X(v10.features.shaderInt64) X(v11.storageBuffer16BitAccess) X(v12.storageBuffer8BitAccess) \
    X(v12.bufferDeviceAddress) X(v12.scalarBlockLayout) X(v12.timelineSemaphore) \
    X(v13.subgroupSizeControl) X(v13.computeFullSubgroups) X(v13.shaderIntegerDotProduct) \
    X(v13.maintenance4)
/* clang-format on */

static void start_features(feature_chain *chain) {
    *chain = (feature_chain){{STYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &chain->v11},
                             {STYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &chain->v12},
                             {STYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &chain->v13},
                             {STYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES)}};
}

/* Puts `structure` second in the chain that starts at `first`. */
static void link_after(void *first, void *structure) {
    memcpy((char *)structure + offsetof(VkBaseOutStructure, pNext),
           (char *)first + offsetof(VkBaseOutStructure, pNext), sizeof(void *));
    memcpy((char *)first + offsetof(VkBaseOutStructure, pNext), &structure, sizeof(void *));
}

typedef struct {
    VkExtensionProperties *items;
    uint32_t count;
} extension_list;

static bool has(extension_list extensions, const char *name) {
    for (uint32_t i = 0; i < extensions.count; i++) {
        if (!strcmp(extensions.items[i].extensionName, name)) return true;
    }
    return false;
}

static void choose_subgroup(vulkan_adapter *self, const VkPhysicalDeviceVulkan13Properties *v13) {
    self->subgroup = MAX_OF(v13->minSubgroupSize, MIN_OF(v13->maxSubgroupSize, PREFERRED_SUBGROUP));
    /* A pipeline that asks for a size may have only so many subgroups. */
    const uint64_t most = v13->maxComputeWorkgroupSubgroups;
    while (self->subgroup < v13->maxSubgroupSize && self->subgroup * most < GROUP_THREADS) {
        self->subgroup *= 2;
    }
    self->most_threads = MIN_OF(self->most_threads, self->subgroup * most);
}

static bool read_properties(const vulkan_api *vk, vulkan_adapter *self, extension_list extensions) {
    VkPhysicalDeviceVulkan13Properties v13 = {STYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)};
    VkPhysicalDeviceVulkan11Properties v11 = {STYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES),
                                              .pNext = &v13};
    VkPhysicalDeviceProperties2 all = {STYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &v11};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        STYPE(PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {
        STYPE(PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)};
    if (has(extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) link_after(&all, &nvidia);
    if (has(extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) link_after(&all, &amd);
    vk->GetPhysicalDeviceProperties2(self->handle, &all);

    self->largest_allocation = MIN_OF(v11.maxMemoryAllocationSize, v13.maxBufferSize);
    self->processors = (int)(nvidia.shaderSMCount + amd.activeComputeUnitCount);
    if (!self->processors) self->processors = self->is_unified ? 8 : 32;
    const VkPhysicalDeviceLimits *limits = &self->properties.limits;
    self->most_threads =
        MIN_OF(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    self->subgroup = v11.subgroupSize;
    self->chooses_subgroup = v13.minSubgroupSize != v13.maxSubgroupSize &&
                             v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    if (self->chooses_subgroup) choose_subgroup(self, &v13);
    self->wave = MIN_OF(self->subgroup, WIDEST_WAVE);
    return self->subgroup >= 4 && self->subgroup <= 64 &&
           v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT &&
           self->most_threads >= GROUP_THREADS &&
           limits->maxComputeSharedMemorySize >= SHARED_BYTES_NEEDED;
}

static bool read_features(const vulkan_api *vk, vulkan_adapter *self, extension_list extensions) {
    feature_chain chain;
    start_features(&chain);
    VkPhysicalDeviceFaultFeaturesEXT faults = {STYPE(PHYSICAL_DEVICE_FAULT_FEATURES_EXT)};
    if (has(extensions, VK_EXT_DEVICE_FAULT_EXTENSION_NAME)) link_after(&chain.v10, &faults);
    vk->GetPhysicalDeviceFeatures2(self->handle, &chain.v10);
    self->reports_faults = faults.deviceFault;
    if (has(extensions, MATRIX_EXTENSION) && chain.v12.shaderFloat16 &&
        self->subgroup == self->wave) {
        self->matrix_side = vulkan_matrix_side(vk, self->handle, self->wave);
    }
#define X(feature) &&chain.feature
    return true NEEDED_FEATURES(X);
#undef X
}

/* A discrete GPU has its largest heap, and a unified one all of them. */
static void read_memory(const vulkan_api *vk, vulkan_adapter *self, extension_list extensions) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT use = {
        STYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    const bool has_budget = has(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    VkPhysicalDeviceMemoryProperties2 all = {STYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2),
                                             .pNext = has_budget ? &use : NULL};
    vk->GetPhysicalDeviceMemoryProperties2(self->handle, &all);
    self->memory = all.memoryProperties;
    ingot_device_info *info = &self->info;
    for (uint32_t i = 0; i < self->memory.memoryHeapCount; i++) {
        const VkMemoryHeap heap = self->memory.memoryHeaps[i];
        const uint64_t budget = has_budget ? use.heapBudget[i] : heap.size;
        if (!self->is_unified) {
            if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || heap.size < info->total_bytes) {
                continue;
            }
            info->total_bytes = info->free_bytes = 0;
        }
        info->total_bytes += heap.size;
        info->free_bytes += budget - MIN_OF(use.heapUsage[i], budget);
    }
}

/* A queue without graphics leaves the desktop its own. */
static bool find_queue(const vulkan_api *vk, vulkan_adapter *self) {
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT_OF(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(self->handle, &count, families);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        self->queue_family = i;
        found = true;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)) break;
    }
    return found;
}

static bool examine(const vulkan_api *vk, VkPhysicalDevice handle, vulkan_adapter *self) {
    VkPhysicalDeviceProperties2 basics = {STYPE(PHYSICAL_DEVICE_PROPERTIES_2)};
    vk->GetPhysicalDeviceProperties2(handle, &basics);
    if (basics.properties.apiVersion < VK_API_VERSION_1_3) return false;
    const VkPhysicalDeviceType kind = basics.properties.deviceType;
    *self = (vulkan_adapter){handle,
                             {.is_gpu = true, .is_software = kind == VK_PHYSICAL_DEVICE_TYPE_CPU},
                             basics.properties,
                             .is_unified = kind == VK_PHYSICAL_DEVICE_TYPE_CPU ||
                                           kind == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};

    extension_list extensions = {0};
    if (vk->EnumerateDeviceExtensionProperties(handle, NULL, &extensions.count, NULL)) return false;
    extensions.items = calloc(extensions.count + 1, sizeof *extensions.items);
    const bool ok = extensions.items &&
                    !vk->EnumerateDeviceExtensionProperties(handle, NULL, &extensions.count,
                                                            extensions.items) &&
                    read_properties(vk, self, extensions) && read_features(vk, self, extensions) &&
                    find_queue(vk, self);
    if (ok) read_memory(vk, self, extensions);
    free(extensions.items);
    snprintf(self->info.description, sizeof self->info.description, "%.80s, subgroups of %u%s",
             self->properties.deviceName, self->subgroup,
             self->matrix_side ? ", cooperative matrices" : "");
    return ok;
}

static int rank_of(const vulkan_adapter *self) { return self->is_unified + self->info.is_software; }

int vulkan_find_adapters(vulkan_adapter adapters[INGOT_MAX_DEVICES]) {
    const vulkan_api *vk = vulkan_api_get();
    VkPhysicalDevice handles[INGOT_MAX_DEVICES];
    uint32_t handle_count = COUNT_OF(handles);
    if (!vk || vk->EnumeratePhysicalDevices(vk->instance, &handle_count, handles) < 0) return 0;
    int count = 0;
    for (uint32_t i = 0; i < handle_count; i++) {
        vulkan_adapter found;
        if (!examine(vk, handles[i], &found)) continue;
        int at = count++;
        for (; at && rank_of(&adapters[at - 1]) > rank_of(&found); at--) {
            adapters[at] = adapters[at - 1];
        }
        adapters[at] = found;
    }
    for (int i = 0; i < count; i++) {
        snprintf(adapters[i].info.name, sizeof adapters[i].info.name, "vulkan:%d", i);
    }
    return count;
}

VkResult vulkan_connect(const vulkan_adapter *adapter, VkDevice *handle) {
    feature_chain chain;
    start_features(&chain);
#define X(feature) chain.feature = VK_TRUE;
    NEEDED_FEATURES(X)
#undef X
    const char *extensions[2];
    uint32_t extension_count = 0;
    VkPhysicalDeviceFaultFeaturesEXT faults = {STYPE(PHYSICAL_DEVICE_FAULT_FEATURES_EXT),
                                               .deviceFault = VK_TRUE};
    if (adapter->reports_faults) {
        extensions[extension_count++] = VK_EXT_DEVICE_FAULT_EXTENSION_NAME;
        link_after(&chain.v10, &faults);
    }
    matrix_features matrices = MATRICES_ENABLED;
    if (adapter->matrix_side) {
        extensions[extension_count++] = MATRIX_EXTENSION;
        link_after(&chain.v10, &matrices);
        chain.v12.shaderFloat16 = VK_TRUE;
        chain.v12.vulkanMemoryModel = chain.v12.vulkanMemoryModelDeviceScope = VK_TRUE;
    }
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {STYPE(DEVICE_QUEUE_CREATE_INFO),
                                           .queueFamilyIndex = adapter->queue_family,
                                           .queueCount = 1, .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info = {STYPE(DEVICE_CREATE_INFO),
                                     .pNext = &chain.v10,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = extension_count,
                                     .ppEnabledExtensionNames = extensions};
    return vulkan_api_get()->CreateDevice(adapter->handle, &info, NULL, handle);
}
