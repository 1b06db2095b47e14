#include "cpu/generic/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels generic_kernels = KERNEL_SET("generic");
