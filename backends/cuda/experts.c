/* Lowering EXPERTS. With fewer choices than experts, each reads its own expert; with many they are
 * sorted, so that an expert is read once for all its tokens. */
#include "cuda/products.h"

enum { MOST_NARROW_CHOICES = 128 };

static tiled_matrix matrix_of(const expert_part *part) {
    return cuda_tiled_matrix(part->matrices, 1, part->biases, part->scales);
}

static product_input input_of(const gpu_lowering *lowering, const experts_op *experts) {
    return normed_input(lowering, experts->input, (norm_spec){0});
}

static product_input folded_input_of(const gpu_lowering *lowering, const experts_op *experts) {
    return with_folded_norm(lowering, experts->input, input_of(lowering, experts));
}

static void lower_by_choice(gpu_lowering *lowering, uint rows) {
    const op *node = lowering->node;
    const experts_op *experts = &node->experts;
    const uint used = experts->used, width = experts->gate.matrices->rows;
    const address hidden = experts->hidden.value
                               ? gpu_operand(lowering, experts->hidden)
                               : gpu_take_scratch(lowering, sizeof(float) * rows * used * width);
    narrow_arguments a = {{matrix_of(&experts->gate), matrix_of(&experts->up)},
                          folded_input_of(lowering, experts),
                          {hidden, .stride = used * width, .act = experts->act, .is_gated = true},
                          gpu_row_count(lowering, node->out),
                          gpu_operand(lowering, experts->routing),
                          .routing_stride = gpu_stride(lowering, experts->routing),
                          .mode = ONE_CHOICE,
                          .part_count = 2,
                          .blocks = blocks_of(experts->input.width),
                          .route.used = used};
    if (node > lowering->work->ops && cuda_folds_route(lowering, node - 1))
        a.route = describe_route(lowering, node - 1);
    emit_narrow(lowering, a, used, rows);

    a.parts[0] = matrix_of(&experts->down);
    a.input = plain_input(hidden, used * width, width, width);
    a.output = (product_output){gpu_operand(lowering, node->out),
                                gpu_operand(lowering, experts->residual), .stride = node->out.width,
                                .residual_stride = gpu_stride(lowering, experts->residual)};
    a.mode = ALL_CHOICES;
    a.part_count = 1;
    a.blocks = blocks_of((int)width);
    emit_narrow(lowering, a, 1, rows);
}

static void emit_jobs(gpu_lowering *lowering, wide_arguments *a, uint tokens, uint jobs) {
    const experts_op *experts = &lowering->node->experts;
    if (cuda_of(lowering)->is_hopper && tokens <= MOST_SWEEP_TOKENS && !experts->hidden.value &&
        experts->gate.matrices->type == experts->up.matrices->type) {
        emit_sweeps(lowering, a, tokens, jobs);
    } else {
        emit_wide(lowering, a, tokens, jobs, 1);
    }
}

static void lower_by_expert(gpu_lowering *lowering, uint rows) {
    const op *node = lowering->node;
    const experts_op *experts = &node->experts;
    const uint used = experts->used, choices = rows * used,
               hidden_width = experts->gate.matrices->rows;
    const uint active = MIN_OF(choices, (uint)experts->gate.matrices->count);
    /* Routing is uneven, so leave room for half as many tokens again as the mean. */
    const uint tokens = wide_tokens(lowering, MIN_OF(rows, DIVIDE_UP(choices * 3, 2 * active)));
    const uint staged_rows =
        ROUND_UP(choices + active * (STAGED_ROW_MULTIPLE - 1), STAGED_ROW_MULTIPLE);
    sort_arguments sort = {gpu_row_count(lowering, node->out),
                           gpu_operand(lowering, experts->routing),
                           .routing_stride = gpu_stride(lowering, experts->routing),
                           .used = used,
                           .job_rows = tokens,
                           .job_count = active + (choices - active) / tokens};
    sort.jobs = gpu_take_scratch(lowering, sizeof(wide_job) * sort.job_count);
    sort.places = gpu_take_scratch(lowering, sizeof(uint) * choices);
    if (experts->hidden.value)
        sort.choices = gpu_take_scratch(lowering, sizeof(uint) * staged_rows);
    EMIT_GROUPS(lowering, sort_choices, SORT_THREADS, sort, 1);

    wide_arguments a = {{matrix_of(&experts->gate), matrix_of(&experts->up)},
                        {gpu_operand(lowering, experts->hidden), .stride = hidden_width,
                         .act = experts->act, .is_gated = true},
                        .jobs = sort.jobs,
                        .result_rows = sort.choices,
                        .input_rows = staged_rows,
                        .part_count = 2,
                        .blocks = blocks_of(experts->input.width)};
    a.input = take_staged(lowering, staged_rows, a.blocks);
    a.staged_result = take_staged(lowering, staged_rows, blocks_of((int)hidden_width));
    stage_arguments stage = {folded_input_of(lowering, experts),
                             sort.row_count,
                             a.input,
                             sort.places,
                             staged_rows,
                             .copies = used,
                             .blocks = a.blocks};
    EMIT_GROUPS(lowering, stage_rows, STAGE_THREADS, stage, rows);
    emit_jobs(lowering, &a, tokens, sort.job_count);

    const uint width = node->out.width, stride = ROUND_UP(width, 4);
    a.parts[0] = matrix_of(&experts->down);
    a.output = (product_output){gpu_take_scratch(lowering, sizeof(float) * staged_rows * stride),
                                .stride = stride};
    a.input = a.staged_result;
    a.staged_result = a.result_rows = 0;
    a.part_count = 1;
    a.blocks = blocks_of((int)hidden_width);
    emit_jobs(lowering, &a, tokens, sort.job_count);

    const combine_arguments combine = {sort.row_count,
                                       sort.routing,
                                       sort.places,
                                       a.output.result,
                                       gpu_operand(lowering, experts->residual),
                                       gpu_operand(lowering, node->out),
                                       sort.routing_stride,
                                       stride,
                                       gpu_stride(lowering, experts->residual),
                                       used,
                                       width};
    EMIT_GROUPS(lowering, combine_choices, STAGE_THREADS, combine, rows,
                DIVIDE_UP(width, 4 * STAGE_THREADS));
}

bool experts_are_narrow(const gpu_lowering *lowering, const experts_op *experts) {
    const product_input input = input_of(lowering, experts);
    const product_input hidden = plain_input(0, 0, 0, experts->down.matrices->columns);
    const int rows = (int)gpu_max_rows(lowering, experts->input), choices = rows * experts->used;
    const bool are_few =
        rows == 1 || (choices < experts->gate.matrices->count && choices <= MOST_NARROW_CHOICES);
    return are_few && experts->gate.matrices->type == experts->up.matrices->type &&
           narrow_suits(lowering, &input, 1) && narrow_suits(lowering, &hidden, experts->used);
}

void cuda_lower_experts(gpu_lowering *lowering) {
    const uint rows = gpu_max_rows(lowering, lowering->node->out);
    (experts_are_narrow(lowering, &lowering->node->experts) ? lower_by_choice : lower_by_expert)(
        lowering, rows);
}

bool cuda_lower_route(gpu_lowering *lowering) {
    const op *node = lowering->node;
    if (!cuda_routes_in_warp(lowering, node)) return false;
    const route_arguments a = describe_route(lowering, node);
    if (!cuda_folds_route(lowering, node))
        EMIT_GROUPS(lowering, route_in_warp, WARP_THREADS, a, gpu_max_rows(lowering, node->out));
    return true;
}
