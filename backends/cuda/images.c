/* The compiled kernels that CUDA_MODULES lists, from the folder CUDA_IMAGES. */
#include "cuda/driver.h"

#define EMBED(name) STREAM_EMBED(ingot_cuda_##name, CUDA_IMAGES "/" #name ".fatbin");
CUDA_MODULES(EMBED)

#define ADDRESS(name) ingot_cuda_##name,
const void *const cuda_images[] = {CUDA_MODULES(ADDRESS) NULL};
_Static_assert(COUNT_OF(cuda_images) - 1 <= STREAM_MAX_MODULES, "modules");
