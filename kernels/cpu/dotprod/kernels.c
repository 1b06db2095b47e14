#include "cpu/dotprod/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels dotprod_kernels = KERNEL_SET("dotprod");
