#include "vulkan/adapter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Narrow enough to leave a lane many registers, where a device offers a choice. */
enum { PREFERRED_WAVE = 16, GROUP_THREADS_NEEDED = 256, SHARED_BYTES_NEEDED = 32768 };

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
    self->chooses_wave = v13.minSubgroupSize != v13.maxSubgroupSize &&
                         v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    self->wave = self->chooses_wave
                     ? MAX_OF(v13.minSubgroupSize, MIN_OF(v13.maxSubgroupSize, PREFERRED_WAVE))
                     : v11.subgroupSize;
    VkPhysicalDeviceLimits *limits = &self->properties.limits;
    /* A pipeline that asks for a size may have only so many subgroups. */
    while (self->chooses_wave && self->wave < v13.maxSubgroupSize &&
           self->wave * v13.maxComputeWorkgroupSubgroups < GROUP_THREADS_NEEDED) {
        self->wave *= 2;
    }
    if (self->chooses_wave) {
        limits->maxComputeWorkGroupInvocations = MIN_OF(
            limits->maxComputeWorkGroupInvocations, self->wave * v13.maxComputeWorkgroupSubgroups);
    }
    return self->wave >= 4 && self->wave <= 64 &&
           v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT &&
           limits->maxComputeWorkGroupInvocations >= GROUP_THREADS_NEEDED &&
           limits->maxComputeSharedMemorySize >= SHARED_BYTES_NEEDED;
}

#ifdef INGOT_VULKAN_MATRICES
static unsigned find_matrix_side(const vulkan_api *vk, const vulkan_adapter *self) {
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = COUNT_OF(shapes), side = 0;
    for (uint32_t i = 0; i < count; i++) {
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){STYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
    }
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        VULKAN_EXTENSION_FUNCTION(vk, GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
    if (!list || list(self->handle, &count, shapes) < 0) return 0;
    for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; shape++) {
        if (shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape->BType == shape->AType &&
            shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape->ResultType == shape->CType &&
            shape->scope == VK_SCOPE_SUBGROUP_KHR && shape->MSize == shape->NSize &&
            shape->MSize == shape->KSize && (shape->MSize == 8 || shape->MSize == 16)) {
            side = MAX_OF(side, shape->MSize);
        }
    }
    return side;
}
#endif

static bool read_features(const vulkan_api *vk, vulkan_adapter *self, extension_list extensions) {
    feature_chain chain;
    start_features(&chain);
    VkPhysicalDeviceFaultFeaturesEXT faults = {STYPE(PHYSICAL_DEVICE_FAULT_FEATURES_EXT)};
    if (has(extensions, VK_EXT_DEVICE_FAULT_EXTENSION_NAME)) link_after(&chain.v10, &faults);
    vk->GetPhysicalDeviceFeatures2(self->handle, &chain.v10);
    self->reports_faults = faults.deviceFault;
#ifdef INGOT_VULKAN_MATRICES
    if (has(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) && chain.v12.shaderFloat16) {
        self->matrix_side = find_matrix_side(vk, self);
    }
#endif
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
             self->properties.deviceName, self->wave,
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
#ifdef INGOT_VULKAN_MATRICES
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        STYPE(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR), .cooperativeMatrix = VK_TRUE};
    if (adapter->matrix_side) {
        extensions[extension_count++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        link_after(&chain.v10, &matrices);
        chain.v12.shaderFloat16 = VK_TRUE;
        chain.v12.vulkanMemoryModel = chain.v12.vulkanMemoryModelDeviceScope = VK_TRUE;
    }
#endif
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
