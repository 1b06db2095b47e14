/* The shape of a narrow product. */
#include "cuda/products.h"

enum { USUAL_WARPS = 8, MOST_ROW_TILES = 16, SMALL_BYTES = 24 << 20 };
/* What a product of one group to a multiprocessor usually leaves of an H100. */
enum { SPARE_PROCESSORS = 4 };

bool narrow_suits(const gpu_lowering *lowering, const product_input *input, uint vectors) {
    const uint bytes = vectors * blocks_of((int)input->width) * NARROW_BLOCK_BYTES;
    const uint room =
        cuda_of(lowering)->shared_alone - MOST_ROW_TILES * WARP_ROWS * NARROW_RESULT_BYTES;
    return input->is_aligned && vectors <= MAX_WARPS && bytes <= room / 3;
}

bool narrow_applies_norm(const product_input *input) {
    return input->norm == NORM_NONE ||
           (input->norm == NORM_RMS && !input->bias &&
            blocks_of((int)input->width) <= MAX_WARPS * NORMED_RUN_BLOCKS);
}

static small_divisor small_divisor_of(uint value) {
    return (small_divisor){value, DIVIDE_UP(1U << INVERSE_BITS, value)};
}

/* Returns a group's warps. Those that the columns cannot use take other rows. */
static uint choose_runs(narrow_arguments *a, uint usual) {
    const uint experts = a->mode == ALL_CHOICES ? a->route.used : 1;

    const uint fewest = a->input.norm ? DIVIDE_UP(a->blocks, NORMED_RUN_BLOCKS) : 1;
    a->run_blocks = DIVIDE_UP(a->blocks, MAX_OF(fewest, usual / experts));
    a->runs = small_divisor_of(DIVIDE_UP(a->blocks, a->run_blocks));
    const uint team = experts * a->runs.value;
    a->team = small_divisor_of(team);
    a->team_slots = ROUND_UP(team, 4);
    /* A thread writes one result. */
    a->teams = small_divisor_of(MAX_OF(MIN_OF(usual / team, a->row_tiles),
                                       DIVIDE_UP(a->row_tiles * WARP_ROWS, team * WARP_THREADS)));
    return team * a->teams.value;
}

size_t narrow_weight_bytes(const narrow_arguments *a, uint batches) {
    size_t bytes = 0;
    for (const tiled_matrix *part = a->parts; part < a->parts + a->part_count; part++)
        bytes += (size_t)batches * DIVIDE_UP(part->rows, WARP_ROWS) * a->blocks * part->block_bytes;
    return bytes;
}

/* A small product leaves room for the next one, which can then fetch its weights early. */
static uint groups_at_once(const gpu_lowering *lowering, const narrow_arguments *a, uint batches) {
    const bool is_small =
        narrow_weight_bytes(a, batches) <= SMALL_BYTES && (a->mode == ONE_CHOICE || batches == 1);
    return cuda_of(lowering)->is_hopper && is_small ? 1 : 2;
}

/* The fewest that make no more than `limit` groups, or 0. */
static uint row_tiles_within(narrow_arguments *a, uint limit) {
    for (uint tiles = 1; tiles <= MOST_ROW_TILES; tiles++) {
        if (number_groups(a->parts, a->part_count, a->output.is_gated, tiles) <= limit)
            return tiles;
    }
    return 0;
}

/* As few as fill the device with groups once, or else as few times as will do. A router keeps out
 * of its experts' way, if it can do so with no warp taking a second block. */
static uint choose_row_tiles(const gpu_lowering *lowering, narrow_arguments *a, uint batches) {
    const op *next = lowering->node + 1;
    uint tiles = row_tiles_within(a, SPARE_PROCESSORS / batches);
    if (cuda_of(lowering)->is_hopper && tiles && tiles * a->blocks <= MAX_WARPS &&
        next < lowering->work->ops + lowering->work->op_count && next->kind == OP_ROUTE) {
        return tiles;
    }
    const uint round =
        MAX_OF(lowering->device->processors * groups_at_once(lowering, a, batches) / batches, 1);
    for (uint limit = round; !(tiles = row_tiles_within(a, limit));) limit += round;
    return tiles;
}

/* Where there is little work, its latency counts for more than room for the next kernel. */
static uint choose_warps(const gpu_lowering *lowering, narrow_arguments *a, uint groups) {
    const uint processors = lowering->device->processors;
    if (a->mode != ONE_HEAD ||
        (2 * groups <= 3 * processors && a->row_tiles * a->blocks <= MAX_WARPS)) {
        return choose_runs(a, MAX_WARPS);
    }
    const uint warps = choose_runs(a, USUAL_WARPS);
    return groups <= processors && warps < USUAL_WARPS ? choose_runs(a, MAX_WARPS) : warps;
}

static bool takes_most_processors(const gpu_lowering *lowering, size_t groups) {
    return 2 * groups > (size_t)lowering->device->processors;
}

/* Groups start wherever there is room, and a multiprocessor with two of a small product's holds up
 * all the rest. So every other such product is spread, by asking for just over half of the shared
 * memory, and that leaves one place on each multiprocessor for the next.
 *
 * A product with a norm goes by the last dispatch that took many places. One without follows
 * attention or precedes a router, which take some of its places, and so is spread wherever it need
 * not wait for a spread one just before it. */
static bool should_spread(const gpu_lowering *lowering, const narrow_arguments *a, uint batches) {
    const cuda_device *cuda = cuda_of(lowering);
    if (!cuda->is_hopper || batches > 1 || !takes_most_processors(lowering, a->groups) ||
        a->groups > (uint)lowering->device->processors) {
        return false;
    }
    for (size_t i = lowering->dispatch_count; i--;) {
        const gpu_dispatch *earlier = &lowering->dispatches[i];
        size_t groups = 1;
        for (int axis = 0; axis < 3; axis++) groups *= gpu_groups_along(earlier, axis);
        if (!a->input.norm || takes_most_processors(lowering, groups))
            return earlier->shared_bytes != cuda->shared_spread;
    }
    return true;
}

/* Returns the bytes of shared memory. Each ring gets what is left of `room`, if it can use that. */
static uint lay_out(narrow_arguments *a, uint warps, uint room) {
    const uint rows = a->row_tiles * WARP_ROWS << a->output.is_gated;
    a->inputs_at =
        (1 + rows) * a->team_slots * sizeof(float) + a->row_tiles * WARP_ROWS * NARROW_RESULT_BYTES;
    a->rings_at =
        ROUND_UP(a->inputs_at + warps * a->run_blocks * NARROW_BLOCK_BYTES, RING_ALIGNMENT);
    if (!room) return a->rings_at;
    const uint blocks = DIVIDE_UP(a->row_tiles, a->teams.value) * a->run_blocks
                        << a->output.is_gated;
    const uint left = room > a->rings_at ? (room - a->rings_at) / warps : 0;
    for (const tiled_matrix *part = a->parts; part < a->parts + a->part_count; part++) {
        const uint slot = ROUND_UP(part->tile_bytes, RING_ALIGNMENT);
        const uint useful = MIN_OF(blocks * part->block_bytes / part->tile_bytes, MAX_RING_SLOTS);
        a->ring_bytes = MAX_OF(a->ring_bytes, slot * MAX_OF(MIN_OF(left / slot, useful), 1));
    }
    count_slots(a->parts, a->part_count, a->ring_bytes);
    return a->rings_at + warps * a->ring_bytes;
}

void cuda_choose_narrow_kernel(gpu_lowering *lowering) {
    gpu_dispatch *const end = lowering->dispatches + lowering->dispatch_count;
    uint64_t formats = 0;
    bool has_experts = false;
    for (gpu_dispatch *dispatch = lowering->dispatches; dispatch < end; dispatch++) {
        const narrow_arguments *a = narrow_arguments_of(dispatch);
        for (uint i = 0; a && i < a->part_count; i++) formats |= FORMAT_BIT(a->parts[i].format);
        has_experts |= a && a->mode != ONE_HEAD;
    }
#define IF_IT_SUITS(name, own, takes_experts) \
    !(formats & ~(own)) && (takes_experts) == has_experts ? "narrow_" #name:
    const char *kernel = NARROW_KERNELS(IF_IT_SUITS) NULL;
    for (gpu_dispatch *dispatch = lowering->dispatches; dispatch < end; dispatch++) {
        if (narrow_arguments_of(dispatch)) dispatch->kernel = kernel;
    }
}

void emit_narrow(gpu_lowering *lowering, narrow_arguments a, uint heads, uint tokens) {
    const cuda_device *cuda = cuda_of(lowering);
    a.row_tiles = choose_row_tiles(lowering, &a, heads * tokens);
    a.groups = number_groups(a.parts, a.part_count, a.output.is_gated, a.row_tiles);
    const uint warps = choose_warps(lowering, &a, a.groups * heads * tokens);
    gpu_dispatch dispatch = {
        "narrow",
        GPU_NO_TYPE,
        {a.groups, heads, tokens},
        .threads = warps * WARP_THREADS,
        .shared_bytes = lay_out(&a, warps, cuda->is_hopper ? cuda->shared_paired : 0)};
    if (dispatch.shared_bytes <= cuda->shared_paired &&
        should_spread(lowering, &a, heads * tokens)) {
        dispatch.groups[0] = lowering->device->processors;
        dispatch.shared_bytes = cuda->shared_spread;
    }
    gpu_emit(lowering, dispatch, &a, sizeof a);
}
