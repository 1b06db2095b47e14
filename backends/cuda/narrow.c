/* The shape of a narrow product. */
#include "cuda/products.h"

enum { USUAL_WARPS = 8, MOST_ROW_TILES = 16, SMALL_EXPERT_BYTES = 24 << 20 };

bool narrow_suits(const gpu_lowering *lowering, const product_input *input, uint vectors) {
    const uint bytes = 2 * vectors * blocks_of((int)input->width) * BLOCK_COLUMNS;
    const uint room =
        cuda_of(lowering)->shared_alone - MOST_ROW_TILES * WARP_ROWS * NARROW_RESULT_BYTES;
    return input->is_aligned && vectors <= MAX_WARPS && bytes <= room / 3;
}

bool narrow_applies_norm(const product_input *input) {
    return input->norm == NORM_NONE ||
           (input->norm == NORM_RMS && !input->bias &&
            blocks_of((int)input->width) <= MAX_WARPS * NORMED_RUN_BLOCKS);
}

/* Returns a group's warps. Those that the columns cannot use take other rows. */
static uint choose_runs(narrow_arguments *a, uint usual) {
    const uint experts = a->mode == ALL_CHOICES ? a->route.used : 1;

    const uint fewest = a->input.norm ? DIVIDE_UP(a->blocks, NORMED_RUN_BLOCKS) : 1;
    a->run_blocks = DIVIDE_UP(a->blocks, MAX_OF(fewest, usual / experts));
    a->runs = DIVIDE_UP(a->blocks, a->run_blocks);
    a->team = experts * a->runs;
    a->team_slots = ROUND_UP(a->team, 4);
    /* A thread writes one result. */
    const uint teams = MAX_OF(MIN_OF(usual / a->team, a->row_tiles),
                              DIVIDE_UP(a->row_tiles * WARP_ROWS, a->team * WARP_THREADS));
    return a->team * teams;
}

/* Small experts leave room for their second product, which can then fetch its weights early. */
static uint groups_at_once(const narrow_arguments *a, uint batches) {
    const size_t bytes = (size_t)2 * batches * DIVIDE_UP(a->parts[0].rows, WARP_ROWS) * a->blocks *
                         a->parts[0].block_bytes;
    return a->mode == ONE_CHOICE && bytes <= SMALL_EXPERT_BYTES ? 1 : 2;
}

/* As few as fill the device with groups once, or else as few times as will do. */
static uint choose_row_tiles(const gpu_lowering *lowering, narrow_arguments *a, uint batches) {
    const uint round =
        MAX_OF(lowering->device->processors * groups_at_once(a, batches) / batches, 1);
    for (uint limit = round;; limit += round) {
        for (uint tiles = 1; tiles <= MOST_ROW_TILES; tiles++) {
            if (number_groups(a->parts, a->part_count, a->output.is_gated, tiles) <= limit)
                return tiles;
        }
    }
}

/* Returns the bytes of shared memory. Each ring gets what is left of `room`, if it can use that. */
static uint lay_out(narrow_arguments *a, uint warps, uint room) {
    const uint rows = a->row_tiles * WARP_ROWS << a->output.is_gated;
    a->inputs_at =
        (1 + rows) * a->team_slots * sizeof(float) + a->row_tiles * WARP_ROWS * NARROW_RESULT_BYTES;
    a->rings_at =
        ROUND_UP(a->inputs_at + warps * 2 * a->run_blocks * BLOCK_COLUMNS, RING_ALIGNMENT);
    if (!room) return a->rings_at;
    const uint blocks = DIVIDE_UP(a->row_tiles, warps / a->team) * a->run_blocks
                        << a->output.is_gated;
    const uint left = room > a->rings_at ? (room - a->rings_at) / warps : 0;
    for (const tiled_matrix *part = a->parts; part < a->parts + a->part_count; part++) {
        const uint slot = ROUND_UP(part->tile_bytes, RING_ALIGNMENT);
        const uint useful = MIN_OF(blocks * part->block_bytes / part->tile_bytes, MAX_RING_SLOTS);
        a->ring_bytes = MAX_OF(a->ring_bytes, slot * MAX_OF(MIN_OF(left / slot, useful), 1));
    }
    return a->rings_at + warps * a->ring_bytes;
}

static const char *kernel_for(const narrow_arguments *a) {
    uint64_t formats = 0;
    for (uint i = 0; i < a->part_count; i++) formats |= FORMAT_BIT(a->parts[i].format);
#define IF_IT_HAS(name, own) !(formats & ~(own)) ? "narrow_" #name:
    return NARROW_KERNELS(IF_IT_HAS) NULL;
}

void emit_narrow(gpu_lowering *lowering, narrow_arguments a, uint heads, uint tokens) {
    const cuda_device *cuda = cuda_of(lowering);
    a.row_tiles = choose_row_tiles(lowering, &a, heads * tokens);
    const uint groups = number_groups(a.parts, a.part_count, a.output.is_gated, a.row_tiles);
    /* Where there is little work, its latency counts for more than room for the next kernel. */
    const bool is_small = 2 * groups * heads * tokens <= 3 * (uint)lowering->device->processors &&
                          a.row_tiles * a.blocks <= MAX_WARPS;
    const uint warps = choose_runs(&a, is_small || a.mode != ONE_HEAD ? MAX_WARPS : USUAL_WARPS);
    const uint shared = lay_out(&a, warps, cuda->is_hopper ? cuda->shared_paired : 0);
    const gpu_dispatch dispatch = {kernel_for(&a),
                                   GPU_NO_TYPE,
                                   {groups, heads, tokens},
                                   .threads = warps * WARP_THREADS,
                                   .shared_bytes = shared};
    gpu_emit(lowering, dispatch, &a, sizeof a);
}
