/* Every unpacker. Include a dialect first. */
#ifndef INGOT_KERNELS_UNPACK_H
#define INGOT_KERNELS_UNPACK_H

#include "block_types.h"
#include "unpack_codebook.h"
#include "unpack_grid.h"
#include "unpack_k.h"
#include "unpack_plain.h"

#endif
