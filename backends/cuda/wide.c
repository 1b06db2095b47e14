/* The shape of a wide product. */
#include "cuda/products.h"

enum { MOST_TOKENS = 128, MOST_SPLITS = 16 };
enum { USUAL_INPUT_SLOTS = 3, MOST_INPUT_SLOTS = 6 };
enum { USUAL_WARPS = 8, LARGE_BLOCK_BYTES = 4096, SHORT_ROW_BLOCKS = 16 };

uint wide_tokens(const gpu_lowering *lowering, uint rows) {
    const uint most = cuda_of(lowering)->is_hopper ? MOST_TOKENS : MOST_TOKENS / 2;
    uint tokens = FEWEST_WIDE_TOKENS;
    while (tokens < rows && tokens < most) tokens *= 2;
    return tokens;
}

/* Two small groups overlap each other's starts and ends. But large weights leave a multiprocessor
 * short of bytes, and one large group fetches the inputs less often. Its size is then the one that
 * leaves the fewest multiprocessors idle in the last round. */
static uint choose_warps(const gpu_lowering *lowering, wide_arguments *a, uint tokens,
                         uint batches) {
    const uint processors = lowering->device->processors;
    const bool is_brief = count_wide_groups(a, USUAL_WARPS) * batches <= processors;
    if (tokens < MOST_TOKENS || a->parts[0].block_bytes < LARGE_BLOCK_BYTES) return USUAL_WARPS;
    if (is_brief) return a->blocks <= SHORT_ROW_BLOCKS ? USUAL_WARPS : MAX_WARPS;
    /* Gates and factors would otherwise meet within four warps, which must run the same code. */
    if (a->output.is_gated) return MAX_WARPS;
    const uint middle = (USUAL_WARPS + MAX_WARPS) / 2;
    const uint middle_cost = middle * DIVIDE_UP(count_wide_groups(a, middle) * batches, processors);
    return middle_cost <
                   MAX_WARPS * DIVIDE_UP(count_wide_groups(a, MAX_WARPS) * batches, processors)
               ? middle
               : MAX_WARPS;
}

/* Returns the bytes of shared memory. With few tokens, weights take more of it than inputs. */
static uint lay_out(const cuda_device *cuda, wide_arguments *a, uint tokens, uint warps,
                    uint room) {
    const uint stage = WIDE_STAGE_SLABS(tokens) * tokens * SLAB_ROW_BYTES;
    const uint sums = tokens * (warps * WARP_ROWS + WIDE_SUM_PADDING) * sizeof(float);
    if (!cuda->is_hopper) return MAX_OF(2 * stage, sums);
    const uint tile = largest_tile(a->parts, a->part_count);
    const uint least_rings = warps * tile * (tokens == MOST_TOKENS ? 2 : 3);
    const uint slots = room > least_rings ? (room - least_rings) / stage : 0;
    a->input_slots = MIN_OF(MAX_OF(slots, USUAL_INPUT_SLOTS),
                            tokens == MOST_TOKENS ? MOST_INPUT_SLOTS : USUAL_INPUT_SLOTS);
    a->rings_at = a->input_slots * stage;
    const uint with_rings = lay_out_rings(a, warps, room);
    return MAX_OF(with_rings, sums);
}

/* With the most tokens, or with short splits, storing more sums costs more than a second group on
 * each multiprocessor gains. */
static uint choose_splits(const gpu_lowering *lowering, const wide_arguments *a, uint tiles) {
    const uint processors = lowering->device->processors;
    const uint alone = MIN_OF(processors / tiles, a->blocks / 2);
    const bool has_most = a->tokens == wide_tokens(lowering, MOST_TOKENS);
    const uint paired = has_most ? 0 : MIN_OF(2 * processors / tiles, a->blocks / 4);
    return a->jobs ? 1 : MAX_OF(MIN_OF(MAX_OF(alone, paired), MOST_SPLITS), 1);
}

void emit_wide(gpu_lowering *lowering, wide_arguments *a, uint tokens, uint jobs, uint heads) {
    const char *kernel = tokens == 16   ? "multiply_wide_16"
                         : tokens == 32 ? "multiply_wide_32"
                                        : "multiply_wide_many";
    a->tokens = tokens;
    const cuda_device *cuda = cuda_of(lowering);
    const uint processors = lowering->device->processors;
    const uint warps = choose_warps(lowering, a, tokens, jobs * heads);
    const uint groups = count_wide_groups(a, warps), tiles = groups * jobs * heads;
    a->splits = choose_splits(lowering, a, tiles);
    a->partial_width = groups * warps * WARP_ROWS;
    if (a->splits > 1)
        a->partials =
            gpu_take_spare(lowering, sizeof(float) * a->input_rows * a->splits * a->partial_width);
    const bool has_many = tokens >= MOST_TOKENS / 2;
    const bool is_alone = warps > USUAL_WARPS || (has_many && tiles * a->splits <= processors);
    const uint shared =
        lay_out(cuda, a, tokens, warps, is_alone ? cuda->shared_alone : cuda->shared_paired);
    const gpu_dispatch dispatch = {kernel,
                                   GPU_NO_TYPE,
                                   {jobs * a->splits, groups, heads},
                                   .threads = warps * WARP_THREADS,
                                   .shared_bytes = shared};
    gpu_emit(lowering, dispatch, a, sizeof *a);
    if (a->splits > 1) emit_join(lowering, a, warps * WARP_ROWS, heads);
}
