/* AVX-512 VNNI, with Intel's matrix unit for the products of block types with many rows. */
#define HAS_DOT
#define HAS_AMX
#include "cpu/avx512/vector.h"
/* The kernels, over those vectors. */
#include "cpu/common/set.h"

const cpu_kernels amx_kernels = KERNEL_SET("amx");
