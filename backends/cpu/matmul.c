/* MATMUL. An item is one panel of one part, against one batch of rows. */
#include "cpu/product.h"

enum { SMALLEST_BATCH = 48 };

typedef struct {
    const ref_context *context;
    operand input;
    int columns;
} input_rows;

/* A matrix with several heads has all of one head's rows, and then the next head's. */
static const float *input_row(const void *opaque, int row) {
    const input_rows *source = opaque;
    const int rows = source->context->rows;
    return ref_head(source->context, source->input, row % rows, row / rows, source->columns);
}

/* Even batches, and smaller ones if threads would otherwise stand idle. */
static int batch_rows(int rows, int panels, int threads) {
    const int wanted = MIN_OF(DIVIDE_UP(ITEMS_PER_THREAD * threads, panels), rows / SMALLEST_BATCH);
    const int batches = MAX_OF(DIVIDE_UP(rows, BATCH_ROWS), wanted);
    return ROUND_UP(DIVIDE_UP(rows, batches), 2);
}

/* Returns how many of the `count` panels from `panel` it took. */
static int multiply_items(cpu_worker *worker, const op *node, const product_scratch *scratch,
                          const product_factor *factors, int head, int first, int rows, int panel,
                          int count) {
    const matmul_op *matmul = &node->matmul;
    int column = head * factors->matrix->source.rows;
    for (; panel >= factors->matrix->panels; factors++) {
        panel -= factors->matrix->panels;
        column += factors->matrix->source.rows;
    }
    product job = {.first = factors[0],
                   .stack = head,
                   .first_row = head * worker->ref.rows + first,
                   .rows = rows,
                   .act = matmul->act,
                   .softcap = matmul->softcap,
                   .out = ref_row(&worker->ref, node->out, first) + column,
                   .out_stride = cpu_row_stride(worker, node->out)};
    if (matmul->gated) job.second = factors[1];
    if (matmul->residual.value) {
        job.residual = ref_row(&worker->ref, matmul->residual, first) + column;
        job.residual_stride = cpu_row_stride(worker, matmul->residual);
    }
    return product_panels(worker->kernels, scratch, &job, panel, count);
}

void cpu_matmul(cpu_worker *worker, const op *node) {
    const matmul_op *matmul = &node->matmul;
    const int rows = worker->ref.rows, heads = matmul->parts[0].matrix->count;
    const input_rows source = {&worker->ref, matmul->input, matmul->parts[0].matrix->columns};
    input_set inputs;
    inputs_start(worker, &inputs, rows * heads, source.columns);
    product_factor factors[OP_MAX_PARTS];
    int panels = 0, i = 0;
    do {
        const matmul_part *part = &matmul->parts[i];
        factors[i] = (product_factor){part->matrix->resident,
                                      inputs_add(worker, &inputs, part->matrix, matmul->fine_input),
                                      part->scale, part->bias ? ref_floats(part->bias) : NULL};
        if (!matmul->gated || i == 0) panels += factors[i].matrix->panels;
    } while (++i < matmul->part_count);
    const product_scratch scratch = product_take_scratch(worker, node);
    if (worker->is_sizing) return;

    inputs_fill(worker, &inputs, &matmul->norm, input_row, &source);
    const int size = batch_rows(rows, panels * heads, worker->threads);
    const int batches = DIVIDE_UP(rows, size);
    const int items = heads * batches * panels, most = product_most_panels(size);
    for (int item, last; cpu_next_items(worker, items, most, &item, &last);) {
        while (item <= last) {
            const int first = item / panels % batches * size;
            item += multiply_items(worker, node, &scratch, factors, item / panels / batches, first,
                                   MIN_OF(size, rows - first), item % panels, last + 1 - item);
        }
    }
}
