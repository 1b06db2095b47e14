/* Work that moves from one op to another. Each of the ops asks the same question of the plan. */
#include "cuda/products.h"

/* A norm's readers are the router and the experts, routed and shared, that follow it closely. */
enum { MOST_OPS_APART = 8 };
/* The lengths of a norm that two products share must fit in shared memory. */
enum { MOST_SHARED_NORM_WIDTH = 1 << 15 };

static bool multiplies_whole(const matmul_op *product, operand value) {
    return is_same_operand(product->input, value) && product->norm.kind == NORM_NONE &&
           product->parts[0].matrix->count == 1;
}

static bool can_make_staged(const gpu_lowering *lowering, const op *maker) {
    if (maker->kind == OP_ATTEND) {
        return maker->out.width % BLOCK_COLUMNS == 0 &&
               maker->out.width / maker->attend.heads % SLAB_COLUMNS == 0 &&
               cuda_takes_attend(lowering, &maker->attend);
    }
    return maker->kind == OP_MATMUL && maker->matmul.gated &&
           !matmul_is_narrow(lowering, &maker->matmul);
}

bool cuda_hands_over_staged(const gpu_lowering *lowering, const op *maker) {
    const program *work = lowering->work;
    const operand value = maker->out;
    const op *end = work->ops + work->op_count, *reader = maker + 1;
    if (reader == end || reader->kind != OP_MATMUL) return false;
    const matmul_op *product = &reader->matmul;
    const size_t bytes =
        (size_t)2 * cuda_staged_rows(lowering, value) * ROUND_UP(value.width, BLOCK_COLUMNS);
    return multiplies_whole(product, value) && !matmul_is_narrow(lowering, product) &&
           bytes <= work->values[value.value].buffer->size && can_make_staged(lowering, maker) &&
           gpu_is_read_once(work, maker);
}

bool cuda_begins_norm(const gpu_lowering *lowering, const op *maker) {
    const program *work = lowering->work;
    const op *reader = maker + 1;
    if (reader == work->ops + work->op_count || maker->kind != OP_MATMUL ||
        reader->kind != OP_MATMUL) {
        return false;
    }
    const matmul_op *first = &maker->matmul, *second = &reader->matmul;
    return first->part_count == 1 && first->parts[0].matrix->count == 1 &&
           first->norm.kind == NORM_NONE && is_same_operand(second->input, maker->out) &&
           second->norm.kind == NORM_RMS && !second->norm.bias &&
           second->parts[0].matrix->count == 1 && maker->out.width <= MOST_SHARED_NORM_WIDTH &&
           matmul_is_few(lowering, first) && matmul_is_few(lowering, second);
}

static bool could_apply_norm(const op *reader, operand value) {
    if (reader->kind == OP_MATMUL) return multiplies_whole(&reader->matmul, value);
    return reader->kind == OP_EXPERTS && is_same_operand(reader->experts.input, value) &&
           !reader->experts.hidden.value;
}

bool cuda_folds_norm(const gpu_lowering *lowering, const op *maker) {
    const program *work = lowering->work;
    const norm_op *norm = &maker->norm;
    const product_input input = normed_input(lowering, norm->input, norm->norm);
    if (norm->gate.value || norm->residual.value || norm->group != norm->input.width ||
        work->escapes[maker->out.value] || !input.is_aligned || !narrow_applies_norm(&input)) {
        return false;
    }
    /* The norm's input may end its life here, and leave its buffer to a later result. Experts
     * write theirs only after they have read it. */
    bool is_intact = true;
    for (const op *node = maker + 1; node < work->ops + work->op_count; node++) {
        const int uses = gpu_count_uses(node, maker->out.value);
        const bool overwrites =
            !cuda_folds_route(lowering, node) &&
            work->values[node->out.value].buffer == work->values[norm->input.value].buffer;
        is_intact &= node - maker <= MOST_OPS_APART && (!overwrites || node->kind == OP_EXPERTS);
        if (uses && !(uses == 1 && is_intact && could_apply_norm(node, maker->out))) return false;
        is_intact &= !overwrites;
    }
    return true;
}

product_input with_folded_norm(const gpu_lowering *lowering, operand value, product_input input) {
    const ptrdiff_t earlier = MIN_OF(lowering->node - lowering->work->ops, MOST_OPS_APART);
    for (const op *maker = lowering->node - earlier; maker < lowering->node; maker++) {
        if (maker->kind == OP_NORM && maker->out.value == value.value &&
            cuda_folds_norm(lowering, maker)) {
            return normed_input(lowering, maker->norm.input, maker->norm.norm);
        }
    }
    return input;
}

bool cuda_folds_route(const gpu_lowering *lowering, const op *maker) {
    const program *work = lowering->work;
    const op *reader = maker + 1;
    return cuda_routes_in_warp(lowering, maker) && reader < work->ops + work->op_count &&
           reader->kind == OP_EXPERTS && is_same_operand(reader->experts.routing, maker->out) &&
           experts_are_narrow(lowering, &reader->experts) && gpu_is_read_once(work, maker);
}
