/* Every op but the products, for CUDA and HIP. */
#include "dialect_cuda.h"
#include "kernels.h"

/* Entry points take the kernels' own names. */
namespace portable {
#include "norm.h"
}

#define ENTRY(name, arguments, file) DEFINE_ENTRY(name, portable::arguments, portable::name(a))
ROW_KERNELS(ENTRY)
