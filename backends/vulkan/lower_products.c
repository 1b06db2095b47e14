/* MATMUL and EXPERTS, as products. */
#include "vulkan/product.h"

/* Kernels take in an RMS norm with a gain, where one group sees the whole of one row. */
static product_input input_of(gpu_lowering *lowering, const matmul_op *matmul, bool takes_norm) {
    const norm_spec norm = matmul->norm;
    const weight *matrix = matmul->parts[0].matrix;
    if (norm.kind && !(takes_norm && norm.kind == NORM_RMS && norm.gain && !norm.bias)) {
        return (product_input){gpu_normalise(lowering, matmul->input, norm),
                               .stride = matmul->input.width};
    }
    return (product_input){gpu_operand(lowering, matmul->input),
                           .stride = gpu_stride(lowering, matmul->input),
                           .head_stride = head_stride_of(matmul->input, matrix->columns),
                           .gain = gpu_weight_address(norm.gain), .epsilon = norm.epsilon};
}

static product_part matmul_part_of(const matmul_part *part) {
    return (product_part){part->matrix, part->bias, .scale = part->scale};
}

void vulkan_lower_matmul(gpu_lowering *lowering) {
    const op *node = lowering->node;
    const matmul_op *matmul = &node->matmul;
    const uint tokens = gpu_max_rows(lowering, node->out);
    const bool uses_tiles = vulkan_uses_tiles(lowering, tokens);
    product job = {BY_HEAD,
                   matmul->parts[0].matrix->count,
                   tokens,
                   gpu_row_count(lowering, node->out),
                   .input = input_of(lowering, matmul, uses_tiles || tokens == 1),
                   .is_fine = matmul->fine_input,
                   .act = matmul->act,
                   .softcap = matmul->softcap,
                   .result = gpu_operand(lowering, node->out),
                   .residual = gpu_operand(lowering, matmul->residual),
                   .result_stride = node->out.width,
                   .residual_stride = gpu_stride(lowering, matmul->residual)};
    if (uses_tiles)
        job.input = vulkan_round_input(lowering, job.input, node->out, job.depth,
                                       matmul->parts[0].matrix->columns);
    if (matmul->gated) job.parts[1] = matmul_part_of(&matmul->parts[1]);
    for (int i = 0; i < (matmul->gated ? 1 : matmul->part_count); i++) {
        job.parts[0] = matmul_part_of(&matmul->parts[i]);
        job.rows_beside = node->out.width - job.depth * job.parts[0].matrix->rows;
        vulkan_emit_product(lowering, job);
        const size_t bytes = sizeof(float) * job.parts[0].matrix->rows;
        job.result += bytes;
        if (job.residual) job.residual += bytes;
        job.overlaps = true;
    }
}

static product_part expert_part_of(const expert_part *part) {
    return (product_part){part->matrices, part->biases, part->scales, 1};
}

/* Few tokens seldom share an expert, so each pair reads its own. */
static void emit_by_pairs(gpu_lowering *lowering, product up, product down, uint tokens) {
    up.mode = BY_PAIR;
    up.depth = tokens * up.used;
    down.mode = BY_TOKEN;
    down.depth = tokens;
    up.tokens = down.tokens = 1;
    vulkan_emit_product(lowering, up);
    vulkan_emit_product(lowering, down);
}

static void emit_by_experts(gpu_lowering *lowering, product up, product down, uint tokens) {
    const operand out = lowering->node->out;
    const uint count = up.parts[0].matrix->count, used = up.used;
    const list_arguments list = {
        up.choices,   gpu_take_scratch(lowering, sizeof(uint) * count * (tokens + 1)),
        up.row_count, up.choice_stride,
        tokens + 1,   used};
    const sum_arguments sum = {
        gpu_take_scratch(lowering, sizeof(float) * tokens * used * out.width),
        up.choices + sizeof(float) * used,
        down.residual,
        down.result,
        up.row_count,
        out.width,
        used,
        up.choice_stride,
        down.residual_stride};
    EMIT(lowering, list_pairs, list, count, 1, 1);

    up.mode = down.mode = BY_EXPERT;
    up.depth = down.depth = count;
    up.choices = down.choices = list.lists;
    up.choice_stride = down.choice_stride = list.list_stride;
    /* Twice the mean. An expert with more makes its groups go round again. */
    up.tokens = down.tokens = MAX_OF(MIN_OF(2 * tokens * used / count, tokens), 2);
    const bool uses_tiles = vulkan_uses_tiles(lowering, up.tokens);
    if (uses_tiles) up.input = vulkan_round_input(lowering, up.input, out, 1, out.width);
    vulkan_emit_product(lowering, up);

    down.input.head_stride = up.result_stride;
    if (uses_tiles)
        down.input = vulkan_round_input(lowering, down.input, out, used, up.result_stride);
    if (!uses_tiles) down.input.stride = up.result_stride;
    down.used = 1;
    down.result = sum.source;
    down.residual = down.residual_stride = 0;
    vulkan_emit_product(lowering, down);
    vulkan_emit_sum(lowering, sum);
}

void vulkan_lower_experts(gpu_lowering *lowering) {
    const op *node = lowering->node;
    const experts_op *experts = &node->experts;
    const uint tokens = gpu_max_rows(lowering, node->out), used = experts->used;
    const uint hidden_width = experts->gate.matrices->rows;
    const gpu_address hidden =
        experts->hidden.value
            ? gpu_operand(lowering, experts->hidden)
            : gpu_take_scratch(lowering, sizeof(float) * tokens * used * hidden_width);
    product up = {.row_count = gpu_row_count(lowering, node->out),
                  .choices = gpu_operand(lowering, experts->routing),
                  .choice_stride = gpu_stride(lowering, experts->routing),
                  .used = used};
    product down = up;
    up.input = (product_input){gpu_operand(lowering, experts->input),
                               .stride = gpu_stride(lowering, experts->input)};
    up.parts[0] = expert_part_of(&experts->gate);
    up.parts[1] = expert_part_of(&experts->up);
    up.act = experts->act;
    up.result = hidden;
    up.result_stride = hidden_width;
    down.input = (product_input){hidden, .stride = used * hidden_width};
    down.parts[0] = expert_part_of(&experts->down);
    down.result = gpu_operand(lowering, node->out);
    down.result_stride = node->out.width;
    down.residual = gpu_operand(lowering, experts->residual);
    down.residual_stride = gpu_stride(lowering, experts->residual);
    const bool is_few = tokens <= 2 || 2 * tokens * used <= (uint)experts->gate.matrices->count;
    (is_few ? emit_by_pairs : emit_by_experts)(lowering, up, down, tokens);
}
