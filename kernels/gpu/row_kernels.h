/* The kernels of ROW_KERNELS and TYPED_ROW_KERNELS. Include a dialect first. */
#ifndef INGOT_KERNELS_GPU_ROW_KERNELS_H
#define INGOT_KERNELS_GPU_ROW_KERNELS_H

#include "attend.h"
#include "conv.h"
#include "delta.h"
#include "delta_chunks.h"
#include "embed.h"
#include "map.h"
#include "norm.h"
#include "pick.h"
#include "rope_store.h"
#include "route.h"
#include "scan.h"

#endif
