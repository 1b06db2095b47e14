/* The compiled kernels, from the folder CUDA_IMAGES. */
#include "cuda/driver.h"

/* clang-format off */
#define MODULES(X) \
    X(narrow) X(few) X(wide) X(sweep) X(join) X(staging) X(relay) \
    X(attention) X(teamed_attention) X(delta) X(pack) X(rows)
/* clang-format on */

#define EMBED(name) STREAM_EMBED(ingot_cuda_##name, CUDA_IMAGES "/" #name ".fatbin");
MODULES(EMBED)

#define ADDRESS(name) ingot_cuda_##name,
const void *const cuda_images[] = {MODULES(ADDRESS) NULL};
_Static_assert(COUNT_OF(cuda_images) - 1 <= STREAM_MAX_MODULES, "modules");
