/* Lowering ops to the portable kernels. A driver's own `lower` may call these for part of an op. */
#ifndef INGOT_GPU_LOWER_H
#define INGOT_GPU_LOWER_H

#include "base/error.h"
#include "base/memory.h"
#include "gpu/gpu.h"

/* As much of a dialect as the arguments need. */
typedef unsigned int uint;
typedef gpu_address address;
#define STRUCT(name)          \
    typedef struct name name; \
    struct name

#include "gpu/arguments.h"

/* Emits the portable dispatches of lowering->node. Its matrices must be in layout 0. */
void gpu_lower_portably(gpu_lowering *lowering);

/* Emits norm(input) into scratch, as dense rows, and returns their address. */
gpu_address gpu_normalise(gpu_lowering *lowering, operand input, norm_spec norm);

typedef void op_lowering(gpu_lowering *lowering);
op_lowering lower_embed, lower_select, lower_norm, lower_map, lower_route, lower_pick;
op_lowering lower_rope_store, lower_attend;
op_lowering lower_conv, lower_delta, lower_scan;
op_lowering lower_matmul, lower_experts;

/* For a driver's own attention. The second leaves out how the work is cut into groups. */
rope_store_arguments describe_rope_store(const gpu_lowering *lowering, const op *node);
attend_arguments describe_attend(const gpu_lowering *lowering);

static inline gpu_dispatch portable_dispatch(const char *kernel, int type, size_t x, size_t y,
                                             size_t z) {
    return (gpu_dispatch){kernel, type, {x, y, z}, .threads = GROUP_THREADS};
}

#define EMIT_TYPED(lowering, kernel, type, arguments, x, y, z) \
    gpu_emit(lowering, portable_dispatch(#kernel, type, x, y, z), &(arguments), sizeof(arguments))
#define EMIT(lowering, kernel, arguments, x, y, z) \
    EMIT_TYPED(lowering, kernel, GPU_NO_TYPE, arguments, x, y, z)

/* The least power of two of threads, up to a group, that hold `count` things at `held` each. */
static inline uint team_for(uint count, uint held) {
    uint team = 1;
    while (team < GROUP_THREADS && team * held < count) team *= 2;
    return team;
}

static inline gpu_address step_part(const gpu_lowering *lowering, int32_t words) {
    return lowering->step + sizeof(int32_t) * words;
}

/* How many groups find_tile needs, for tiles of `size` tokens. */
static inline size_t span_tiles(const program *work, uint size) {
    return work->max_spans + (work->max_tokens - 1) / size;
}

static inline uint head_stride_of(operand columns, int head_width) {
    return columns.head_stride ? columns.head_stride : head_width;
}

#endif
