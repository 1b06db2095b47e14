/* Lowering MATMUL. */
#include "cuda/products.h"

_Static_assert((int)MAX_PARTS == (int)OP_MAX_PARTS, "parts");

/* Reading small weights once for each token is quicker than staging the tokens. Op tests
 * reach the few kernel with weights just over the second size. */
enum { MOST_BYTES_READ_TWICE = 8 << 20, MOST_BYTES_REREAD = 2 << 20 };
/* So it is for more tokens with a router, whose few rows would make few wide groups. A tiny
 * output matrix counts as one. */
enum { MOST_ROUTER_TOKENS = 64, MOST_ROUTER_READS = 16 << 20 };

static product_input input_of(const gpu_lowering *lowering, const matmul_op *product) {
    const weight *matrix = product->parts[0].matrix;
    product_input input = normed_input(lowering, product->input, product->norm);
    if (matrix->count > 1) {
        input = plain_input(input.source, input.stride,
                            head_stride_of(product->input, matrix->columns), matrix->columns);
    }
    return input;
}

static product_input folded_input_of(const gpu_lowering *lowering, const matmul_op *product) {
    return with_folded_norm(lowering, product->input, input_of(lowering, product));
}

static bool is_worth_rereading(const matmul_op *product, uint rows) {
    size_t bytes = 0;
    for (int i = 0; i < product->part_count; i++) bytes += weight_bytes(product->parts[i].matrix);
    if (rows <= 1) return true;
    if (rows == 2) return bytes <= MOST_BYTES_READ_TWICE;
    if (rows <= FEW_TOKENS) return bytes <= MOST_BYTES_REREAD;
    return product->fine_input && rows <= MOST_ROUTER_TOKENS && rows * bytes <= MOST_ROUTER_READS;
}

bool matmul_is_narrow(const gpu_lowering *lowering, const matmul_op *product) {
    const product_input input = input_of(lowering, product);
    return is_worth_rereading(product, gpu_max_rows(lowering, product->input)) &&
           narrow_suits(lowering, &input, 1) &&
           (!product->gated || product->parts[0].matrix->type == product->parts[1].matrix->type);
}

bool matmul_is_few(const gpu_lowering *lowering, const matmul_op *product) {
    return cuda_of(lowering)->is_hopper && !matmul_is_narrow(lowering, product) &&
           gpu_max_rows(lowering, product->input) <= FEW_TOKENS;
}

static void describe_parts(const matmul_op *product, tiled_matrix *parts) {
    for (int i = 0, column = 0; i < product->part_count; i++) {
        const matmul_part *part = &product->parts[i];
        parts[i] = cuda_tiled_matrix(part->matrix, part->scale, part->bias, NULL);
        parts[i].first_column = column;
        column += part->matrix->rows;
    }
}

static void stage_input(gpu_lowering *lowering, wide_arguments *wide, uint heads) {
    const op *node = lowering->node;
    const operand input = node->matmul.input;
    if (node > lowering->work->ops && cuda_hands_over_staged(lowering, node - 1)) {
        wide->input = gpu_operand(lowering, input);
        return;
    }
    wide->input = take_staged(lowering, wide->input_rows, wide->blocks);
    stage_arguments a = {folded_input_of(lowering, &node->matmul),
                         wide->row_count,
                         wide->input,
                         .staged_rows = wide->input_rows,
                         .head_rows = wide->head_rows,
                         .copies = 1,
                         .blocks = wide->blocks};
    emit_staging(lowering, &a, gpu_max_rows(lowering, input), heads);
}

/* Both products take these before any other scratch memory, and so find them in the same place.
 * No product both begins a norm and ends one. */
static void take_shared_norm(gpu_lowering *lowering, operand value, address *staged,
                             address *lengths) {
    const uint blocks = blocks_of(value.width);
    *staged = take_staged(lowering, FEW_TOKENS, blocks);
    *lengths = gpu_take_scratch(lowering, (size_t)blocks * BLOCK_LENGTH_BYTES);
}

static void lower_few(gpu_lowering *lowering, few_arguments a, uint heads) {
    const op *node = lowering->node;
    const matmul_op *product = &node->matmul;
    if (cuda_begins_norm(lowering, node)) {
        take_shared_norm(lowering, node->out, &a.product.staged_result, &a.result_lengths);
        a.result_gain = gpu_weight_address(node[1].matmul.norm.gain);
    }
    if (node > lowering->work->ops && cuda_begins_norm(lowering, node - 1)) {
        take_shared_norm(lowering, product->input, &a.product.input, &a.input_lengths);
        a.input_width = product->input.width;
        a.epsilon = product->norm.epsilon;
    } else {
        stage_input(lowering, &a.product, heads);
    }
    emit_few(lowering, &a, heads);
}

void cuda_lower_matmul(gpu_lowering *lowering) {
    const op *node = lowering->node;
    const matmul_op *product = &node->matmul;
    const uint rows = gpu_max_rows(lowering, node->out), heads = product->parts[0].matrix->count;
    const uint blocks = blocks_of(product->parts[0].matrix->columns);
    const address row_count = gpu_row_count(lowering, node->out);
    const product_output output = {gpu_operand(lowering, node->out),
                                   gpu_operand(lowering, product->residual),
                                   gpu_stride(lowering, node->out),
                                   gpu_stride(lowering, product->residual),
                                   product->act,
                                   product->gated,
                                   product->softcap};
    if (matmul_is_narrow(lowering, product)) {
        narrow_arguments a = {.input = folded_input_of(lowering, product),
                              .output = output,
                              .row_count = row_count,
                              .mode = ONE_HEAD,
                              .part_count = product->part_count,
                              .blocks = blocks};
        describe_parts(product, a.parts);
        if (!narrow_applies_norm(&a.input)) {
            a.input = plain_input(gpu_normalise(lowering, product->input, product->norm),
                                  a.input.width, 0, a.input.width);
        }
        emit_narrow(lowering, a, heads, rows);
        return;
    }
    wide_arguments a = {.output = output,
                        .row_count = row_count,
                        .part_count = product->part_count,
                        .blocks = blocks};
    describe_parts(product, a.parts);
    a.head_rows = cuda_staged_rows(lowering, product->input);
    a.input_rows = a.head_rows * heads;
    if (cuda_hands_over_staged(lowering, node)) {
        a.staged_result = output.result;
        a.output.result = 0;
    }
    if (matmul_is_few(lowering, product)) {
        lower_few(lowering, (few_arguments){.product = a}, heads);
        return;
    }
    stage_input(lowering, &a, heads);
    const uint tokens = wide_tokens(lowering, rows);
    emit_wide(lowering, &a, tokens, DIVIDE_UP(rows, tokens), heads);
}
