/* Adding up a wide product's splits, which also stages the next product's input where it can. */
#include "cuda/products.h"

void emit_join(gpu_lowering *lowering, const wide_arguments *product, uint group_rows, uint heads) {
    const join_arguments a = {*product, .group_rows = group_rows};
    const uint fours = product->partial_width / 4 >> product->output.is_gated;
    EMIT_GROUPS(lowering, join_splits, JOIN_THREADS, a, gpu_max_rows(lowering, lowering->node->out),
                DIVIDE_UP(fours, JOIN_THREADS), heads);
}

/* Whether a product's result is just its scaled sums and any aligned residual. */
static bool is_bare(const wide_arguments *product) {
    const product_output *output = &product->output;
    return product->part_count == 1 && !product->parts[0].bias && !output->act &&
           output->softcap == 0 && output->residual % 16 == 0 && output->residual_stride % 4 == 0;
}

/* A product with heads has more columns than its matrix has rows. */
static bool can_join_and_stage(const wide_arguments *product, const product_input *input) {
    return is_bare(product) && product->output.result == input->source &&
           product->output.stride == input->width && product->parts[0].rows == input->width &&
           input->is_aligned && input->norm == NORM_RMS && input->gain && !input->bias &&
           input->width <= MOST_JOINED_FOURS * 4 * NORM_JOIN_THREADS;
}

void emit_staging(gpu_lowering *lowering, const stage_arguments *a, uint rows, uint heads) {
    const size_t count = lowering->dispatch_count;
    gpu_dispatch *last = count ? &lowering->dispatches[count - 1] : NULL;
    join_arguments *join =
        last && is_kernel(last, "join_splits") ? (join_arguments *)last->arguments : NULL;
    if (!join || !can_join_and_stage(&join->product, &a->input)) {
        EMIT_GROUPS(lowering, stage_rows, STAGE_THREADS, *a, rows, heads);
        return;
    }
    const bool is_short = a->input.width <= MOST_JOINED_FOURS / 2 * 4 * NORM_JOIN_THREADS;
    join->stage = *a;
    last->kernel = is_short ? "join_and_stage_short" : "join_and_stage_long";
    last->groups[1] = 1;
    last->threads = NORM_JOIN_THREADS;
}
