/* VK_KHR_cooperative_matrix, for a build whose tools are older than it, as Debian 12's are.
 *
 * Those know only NVIDIA's forerunner, which no other vendor has and which runs slower even on
 * NVIDIA's GPUs. Kernels are therefore written in it, and respelled before a driver sees them. */
#ifndef INGOT_VULKAN_MATRICES_H
#define INGOT_VULKAN_MATRICES_H

#include <stddef.h>

#include "vulkan/api.h"

#define MATRIX_EXTENSION "VK_KHR_cooperative_matrix"

/* VkPhysicalDeviceCooperativeMatrixFeaturesKHR */
typedef struct {
    uint32_t kind;
    void *next;
    VkBool32 matrices, robust_access;
} matrix_features;

#define MATRICES_ENABLED ((matrix_features){1000506000, .matrices = VK_TRUE})

/* For a device that has the extension: the largest side, of 16 or 8 and at most `limit`, of its
 * square products F16 × F16 + F32; or 0. */
unsigned vulkan_matrix_side(const vulkan_api *vk, VkPhysicalDevice device, unsigned limit);

/* Copies one of our SPIR-V modules, with any SPV_NV_cooperative_matrix turned into
 * SPV_KHR_cooperative_matrix. `to` has room for twice the `count` words. Returns how many it got.
 */
size_t vulkan_respell_matrices(const uint32_t *from, size_t count, uint32_t *to);

#endif
