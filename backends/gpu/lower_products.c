/* MATMUL and EXPERTS, with a dispatch for each matrix. */
#include "gpu/lower.h"

/* Up to this many items for a matrix, a tile would be mostly empty. */
enum { FEW_ITEMS = 8, FEW_ITEMS_AN_EXPERT = 2 };

/* A wave, or less if the rows are short, or more if there would be too few groups. */
static uint team_of_product(const gpu_device *gpu, const product_arguments *a, size_t items) {
    const uint most = MAX_OF(team_for(a->columns, PIECE_WEIGHTS), PRODUCT_ROWS);
    const size_t teams = items * DIVIDE_UP(a->rows, PRODUCT_ROWS);
    uint team = MIN_OF(most, (uint)gpu->wave);
    while (team < most && teams * team < (size_t)4 * GROUP_THREADS * gpu->processors) team *= 2;
    return team;
}

static void emit_product(gpu_lowering *lowering, product_arguments a, const weight *matrix) {
    const operand out = lowering->node->out;
    const size_t tokens = gpu_max_rows(lowering, out), heads = a.routing ? 1 : matrix->count;
    a.row_count = gpu_row_count(lowering, out);
    a.matrix = gpu_weight_address(matrix);
    a.rows = matrix->rows;
    a.columns = matrix->columns;
    a.row_bytes = matrix->row_bytes;
    if (a.routing ? a.lists != 0 : tokens > FEW_ITEMS) {
        EMIT_TYPED(lowering, multiply_tiles, matrix->type, a, DIVIDE_UP(tokens, TILE_ITEMS),
                   DIVIDE_UP(a.rows, TILE_ROWS), matrix->count);
        return;
    }
    a.team = team_of_product(lowering->device, &a, tokens * a.used * heads);
    EMIT_TYPED(lowering, multiply_items, matrix->type, a, tokens * a.used,
               DIVIDE_UP(a.rows, GROUP_THREADS / a.team * PRODUCT_ROWS), heads);
}

void lower_matmul(gpu_lowering *lowering) {
    const matmul_op *product = &lowering->node->matmul;
    const weight *first = product->parts[0].matrix;
    product_arguments a = {.source = gpu_operand(lowering, product->input),
                           .source_stride = gpu_stride(lowering, product->input),
                           .source_head_stride = head_stride_of(product->input, first->columns),
                           .residual_stride = gpu_stride(lowering, product->residual),
                           .result_stride = lowering->node->out.width,
                           .used = 1,
                           .sharing = 1,
                           .act = product->act};
    if (product->norm.kind != NORM_NONE) {
        a.source = gpu_normalise(lowering, product->input, product->norm);
        a.source_stride = product->input.width;
    }
    for (int i = 0, column = 0; i < product->part_count; i++) {
        const matmul_part *part = &product->parts[i];
        a.bias = gpu_weight_address(part->bias);
        a.scale = part->scale;
        a.is_factor = product->gated && i == 1;
        a.result = gpu_operand(lowering, operand_columns(lowering->node->out, column, 0));
        if (!product->gated || a.is_factor) {
            a.softcap = product->softcap;
            a.residual = gpu_operand(lowering, operand_columns(product->residual, column, 0));
        }
        emit_product(lowering, a, part->matrix);
        if (!product->gated) column += part->matrix->rows;
    }
}

static void emit_expert_part(gpu_lowering *lowering, product_arguments a, const expert_part *part) {
    a.bias = gpu_weight_address(part->biases);
    a.scales = gpu_weight_address(part->scales);
    a.result_stride = part->matrices->rows;
    emit_product(lowering, a, part->matrices);
}

void lower_experts(gpu_lowering *lowering) {
    const operand out = lowering->node->out;
    const experts_op *experts = &lowering->node->experts;
    const size_t tokens = gpu_max_rows(lowering, out), items = tokens * experts->used;
    const size_t count = experts->gate.matrices->count, hidden = experts->gate.matrices->rows;
    experts_arguments ends = {
        .row_count = gpu_row_count(lowering, out),
        .routing = gpu_operand(lowering, experts->routing),
        .source = gpu_take_scratch(lowering, sizeof(float) * items * out.width),
        .residual = gpu_operand(lowering, experts->residual),
        .result = gpu_operand(lowering, out),
        .routing_stride = gpu_stride(lowering, experts->routing),
        .list_stride = 1 + tokens,
        .residual_stride = gpu_stride(lowering, experts->residual),
        .used = experts->used,
        .width = out.width};
    if (tokens > FEW_ITEMS && items > FEW_ITEMS_AN_EXPERT * count) {
        ends.lists = gpu_take_scratch(lowering, sizeof(uint) * count * ends.list_stride);
        EMIT(lowering, list_items, ends, count, 1, 1);
    }
    product_arguments a = {.source = gpu_operand(lowering, experts->input),
                           .routing = ends.routing,
                           .lists = ends.lists,
                           .result = gpu_operand(lowering, experts->hidden),
                           .source_stride = gpu_stride(lowering, experts->input),
                           .routing_stride = ends.routing_stride,
                           .list_stride = ends.list_stride,
                           .used = experts->used,
                           .sharing = experts->used,
                           .act = experts->act,
                           .scale = 1};
    if (!a.result) a.result = gpu_take_scratch(lowering, sizeof(float) * items * hidden);
    emit_expert_part(lowering, a, &experts->gate);
    a.is_factor = true;
    emit_expert_part(lowering, a, &experts->up);

    a.source = a.result;
    a.source_stride = hidden;
    a.sharing = 1;
    a.result = ends.source;
    a.act = ACT_NONE;
    a.is_factor = false;
    emit_expert_part(lowering, a, &experts->down);
    EMIT(lowering, sum_experts, ends, tokens, DIVIDE_UP(out.width, GROUP_THREADS), 1);
}
