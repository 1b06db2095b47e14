/* Every op but the products, for CUDA and HIP. */
#include "entries_cuda.h"

namespace portable {
#include "row_kernels.h"
} // namespace portable

ROW_KERNELS(ENTRY)

#define ENTRIES_OF_TYPE(upper, lower, id, ...) TYPED_ENTRY(embed_rows, embed_arguments, id)
WEIGHT_TYPES(ENTRIES_OF_TYPE)
