/* The backends that this build holds. */
#include "graph/backend.h"

const backend *const backend_registry[] = {
    &ref_backend,
#ifdef INGOT_HAS_CPU
    &cpu_backend,
#endif
#ifdef INGOT_HAS_CUDA
    &cuda_backend,
#endif
#ifdef INGOT_HAS_HIP
    &hip_backend,
#endif
#ifdef INGOT_HAS_VULKAN
    &vulkan_backend,
#endif
    NULL,
};
