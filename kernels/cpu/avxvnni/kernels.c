#define HAS_DOT
#include "cpu/avx2/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels avxvnni_kernels = KERNEL_SET("avxvnni");
