#define STREAM_AHEAD 0
#define BYTE_STREAM_AHEAD 1024
#include "cpu/zen4/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels zen4_kernels = KERNEL_SET("zen4");
