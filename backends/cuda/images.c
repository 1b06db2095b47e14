/* The compiled kernels, from the folder CUDA_IMAGES. */
#include "cuda/driver.h"

#define MODULES(X) X(narrow) X(wide) X(staging) X(attention) X(pack) X(rows)

#define EMBED(name)                                                                          \
    __asm__(".pushsection .rodata\n.balign 16\ningot_cuda_" #name ": .incbin \"" CUDA_IMAGES \
            "/" #name ".fatbin\"\n.popsection");                                             \
    extern const char ingot_cuda_##name[] __attribute__((visibility("hidden")));
MODULES(EMBED)

#define ADDRESS(name) ingot_cuda_##name,
const void *const cuda_images[] = {MODULES(ADDRESS) NULL};
