#include "cpu/avx2/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels avx2_kernels = KERNEL_SET("avx2");
