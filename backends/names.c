/* Apart from the registry, so that a program that only prints its version links no backend. */
#include "ingot/model.h"

const char *ingot_backend_names(void) {
    return "ref cpu"
#ifdef INGOT_HAS_CUDA
           " cuda"
#endif
#ifdef INGOT_HAS_HIP
           " hip"
#endif
#ifdef INGOT_HAS_VULKAN
           " vulkan"
#endif
        ;
}
