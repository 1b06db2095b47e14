/* MATMUL and EXPERTS, for HIP. */
#include "entries_cuda.h"

namespace portable {
#include "experts.h"
#include "multiply.h"
} // namespace portable

PRODUCT_KERNELS(ENTRY)

#define ENTRIES_OF_TYPE(upper, lower, id, ...)         \
    TYPED_ENTRY(multiply_items, product_arguments, id) \
    TYPED_ENTRY(multiply_tiles, product_arguments, id)
WEIGHT_TYPES(ENTRIES_OF_TYPE)
