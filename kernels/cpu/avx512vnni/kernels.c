#define HAS_DOT
#include "cpu/avx512/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels avx512vnni_kernels = KERNEL_SET("avx512vnni");
