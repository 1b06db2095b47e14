/* AVX-512 VNNI, with Intel's matrix unit for the products of block types with many rows. */
#define HAS_DOT
#define HAS_AMX
/* As timed on Emerald Rapids, where more streams are untried. */
#define MOST_STREAMS 5
#define STREAM_AHEAD 2048
#include "cpu/avx512/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels amx_kernels = KERNEL_SET("amx");
