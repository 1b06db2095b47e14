/* AVX-512 VNNI on AMD's cores, which have two vector adders beside their two multipliers. */
#define HAS_DOT
#define PAIRS_PRODUCTS true
#define SPLITS_PANELS false
#define STREAM_AHEAD 0
#include "cpu/avx512/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels zen4_kernels = KERNEL_SET("zen4");
