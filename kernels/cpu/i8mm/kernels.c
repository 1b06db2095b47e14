#include "cpu/i8mm/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels i8mm_kernels = KERNEL_SET("i8mm");
