/* The shape of a narrow product. */
#include "cuda/products.h"

/* Every group converts the whole input, which past this costs more than staging it once. */
enum { MOST_INPUT_BYTES = 60 << 10 };
enum { MOST_GROUP_ROWS = 256, USUAL_WARPS = 8 };

bool narrow_suits(const gpu_lowering *lowering, const product_input *input, uint vectors) {
    const uint bytes = 2 * vectors * blocks_of((int)input->width) * BLOCK_COLUMNS;
    return input->is_aligned && vectors <= MAX_WARPS &&
           bytes <= MIN_OF((uint)knob("NB", MOST_INPUT_BYTES), cuda_of(lowering)->shared_alone / 2);
}

bool narrow_applies_norm(const product_input *input) {
    return input->norm == NORM_NONE ||
           (input->norm == NORM_RMS && !input->bias &&
            blocks_of((int)input->width) <= MAX_WARPS * NORMED_RUN_BLOCKS);
}

/* As few as fill the device with groups once, or else as few times as will do. */
static uint choose_row_tiles(const gpu_lowering *lowering, narrow_arguments *a, uint batches) {
    const uint round = MAX_OF(lowering->device->processors *
                                  (a->mode == BY_CHOICE ? knob("NWC", 2) : knob("NW", 2)) / batches,
                              1);
    const uint most = MOST_GROUP_ROWS / WARP_ROWS / a->tokens >> a->output.is_gated;
    for (uint limit = round;; limit += round) {
        for (uint tiles = 1; tiles <= most; tiles++) {
            if (number_groups(a->parts, a->part_count, a->output.is_gated, tiles) <= limit)
                return tiles;
        }
    }
}

/* Returns how many there are. Warps that the columns cannot use take other row tiles. */
static uint choose_warps(narrow_arguments *a) {
    const uint experts = a->mode == BY_TOKEN ? a->used : 1,
               usual = a->mode == BY_CHOICE  ? knob("WC", MAX_WARPS)
                       : a->mode == BY_TOKEN ? knob("WT", MAX_WARPS)
                                             : knob("NWARPS", USUAL_WARPS);
    const uint fewest = a->input.norm ? DIVIDE_UP(a->blocks, NORMED_RUN_BLOCKS) : 1;
    const uint runs = MIN_OF(MAX_OF(fewest, usual / experts), MAX_WARPS / experts);
    a->run_blocks = DIVIDE_UP(a->blocks, runs);
    a->runs = DIVIDE_UP(a->blocks, a->run_blocks);
    a->team = experts * a->runs;
    a->team_slots = ROUND_UP(a->team, 4);
    return a->team * MIN_OF(MAX_OF(usual / a->team, 1), a->row_tiles);
}

/* Returns the bytes of shared memory. Each ring gets what is left of `room`, if it can use that. */
static uint lay_out(narrow_arguments *a, uint warps, uint room) {
    const uint rows = a->row_tiles * WARP_ROWS << a->output.is_gated;
    a->inputs_at = a->tokens * (1 + rows) * a->team_slots * sizeof(float);
    const uint input = a->tokens * (2 * a->run_blocks * BLOCK_COLUMNS + NARROW_VECTOR_PADDING);
    a->rings_at = ROUND_UP(a->inputs_at + warps * input, RING_ALIGNMENT);
    if (!room) return a->rings_at;
    const uint blocks = DIVIDE_UP(a->row_tiles, warps / a->team) * a->run_blocks
                        << a->output.is_gated;
    const uint left =
        room > a->rings_at ? (room - a->rings_at) / warps / RING_ALIGNMENT * RING_ALIGNMENT : 0;
    for (const tiled_matrix *part = a->parts; part < a->parts + a->part_count; part++) {
        const uint slot = ROUND_UP(part->tile_bytes, RING_ALIGNMENT);
        const uint useful = MIN_OF(blocks * part->block_bytes / part->tile_bytes, MAX_RING_SLOTS);
        a->ring_bytes = MAX_OF(a->ring_bytes, slot * MAX_OF(MIN_OF(left / slot, useful), 1));
    }
    return a->rings_at + warps * a->ring_bytes;
}

address cuda_trace;
void emit_narrow(gpu_lowering *lowering, narrow_arguments a, uint batches) {
    const cuda_device *cuda = cuda_of(lowering);
    a.row_tiles = choose_row_tiles(lowering, &a, batches);
    const uint groups = number_groups(a.parts, a.part_count, a.output.is_gated, a.row_tiles);
    const uint warps = choose_warps(&a);
    const uint shared = lay_out(&a, warps, cuda->is_hopper ? knob("NR", cuda->shared_paired) : 0);
    a.late = knob("LATE", 0);
    if (cuda_trace && lowering->dispatch_count < 64)
        a.trace = cuda_trace + lowering->dispatch_count * 512 * 64;
    const gpu_dispatch dispatch = {"multiply_narrow",
                                   GPU_NO_TYPE,
                                   {groups, batches},
                                   .threads = warps * WARP_THREADS,
                                   .shared_bytes = shared};
    gpu_emit(lowering, dispatch, &a, sizeof a);
}
