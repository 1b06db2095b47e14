/* Lowering ops to the portable kernels. A driver's own `lower` may call these for part of an op. */
#ifndef INGOT_GPU_LOWER_H
#define INGOT_GPU_LOWER_H

#include <string.h>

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

/* For a driver's own kernels. Attention's leave out how the work is cut into groups. */
rope_store_arguments describe_rope_store(const gpu_lowering *lowering, const op *node);
attend_arguments describe_attend(const gpu_lowering *lowering);
route_arguments describe_route(const gpu_lowering *lowering, const op *node);
/* Emits all of a DELTA but delta_chunks. If no span can need that, the result has no factors. */
delta_arguments lower_delta_until_chunks(gpu_lowering *lowering);

/* For fusions: how many of an op's inputs are in a value, and whether a result is one input of one
 * op in this plan, and no more. */
int gpu_count_uses(const op *node, int value);
bool gpu_is_read_once(const program *work, const op *maker);
/* Whether an op is a ROPE_STORE of plain keys and values, whose queries only the next op attends
 * with. */
bool gpu_attention_can_store(const gpu_lowering *lowering, const op *maker);

static inline gpu_dispatch portable_dispatch(const char *kernel, int type, size_t x, size_t y,
                                             size_t z) {
    return (gpu_dispatch){kernel, type, {x, y, z}, .threads = GROUP_THREADS};
}

/* Each ends with the counts of groups. */
#define EMIT_DISPATCH(lowering, kernel, type, group_threads, arguments, ...)                     \
    gpu_emit(lowering, (gpu_dispatch){#kernel, type, {__VA_ARGS__}, .threads = (group_threads)}, \
             &(arguments), sizeof(arguments))
#define EMIT_GROUPS(lowering, kernel, ...) EMIT_DISPATCH(lowering, kernel, GPU_NO_TYPE, __VA_ARGS__)
#define EMIT_TYPED(lowering, kernel, type, ...) \
    EMIT_DISPATCH(lowering, kernel, type, GROUP_THREADS, __VA_ARGS__)
#define EMIT(lowering, kernel, ...) EMIT_TYPED(lowering, kernel, GPU_NO_TYPE, __VA_ARGS__)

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

static inline uint head_bytes_of(const cache_binding *cache) {
    return cache->page_bytes / cache->kv_heads;
}

/* Whether each expert's place follows from its own logit, with no softmax or groups to wait for. */
static inline bool is_plain_route(const route_op *route) {
    return !route->groups && (route->sigmoid || !route->bias);
}

static inline bool is_same_operand(operand a, operand b) { return !memcmp(&a, &b, sizeof a); }

static inline uint head_stride_of(operand columns, int head_width) {
    return columns.head_stride ? columns.head_stride : head_width;
}

#endif
