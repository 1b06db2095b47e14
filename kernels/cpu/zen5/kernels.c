/* Zen 5's own prefetching falls behind a product. Weights are fetched from far ahead, and marked as
 * read only once. It reads fastest when they come evenly, and in the order of their addresses. */
#define STREAM_AHEAD 6144
#define STREAM_LOCALITY 0
#define SPREADS_FETCHES true
#include "cpu/zen4/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels zen5_kernels = KERNEL_SET("zen5");
