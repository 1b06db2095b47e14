/* Entry points for CUDA and HIP, which take the names of the kernels in namespace `portable`. */
#ifndef INGOT_KERNELS_GPU_ENTRIES_CUDA_H
#define INGOT_KERNELS_GPU_ENTRIES_CUDA_H

#include "dialect_cuda.h"
#include "kernels.h"

#define ENTRY(name, arguments, file) DEFINE_ENTRY(name, portable::arguments, portable::name(a))
#define TYPED_ENTRY(name, arguments, id) \
    DEFINE_ENTRY(name##_##id, portable::arguments, portable::name(id, a))

#endif
