#include "cpu/product.h"

#include <string.h>

enum { OWN_INPUT_FLOATS = 8192 };

static int most_own_rows(int columns) { return MAX_OF(1, OWN_INPUT_FLOATS / columns); }

void inputs_start(cpu_worker *worker, input_set *inputs, int rows, int columns) {
    inputs->rows = rows;
    inputs->columns = columns;
    inputs->is_own = rows <= most_own_rows(columns);
    inputs->row =
        arena_take(&worker->own, 2 * ROUND_UP((size_t)columns, ROUNDING_SLACK), sizeof(float));
    inputs->form_count = 0;
}

static void take_form(arena *from, product_input *form, int rows, int columns) {
    form->stride = (size_t)rows * form->planes * input_chunk_bytes(form->format->group);
    form->data = arena_take(from, DIVIDE_UP(columns, CHUNK_COLUMNS), form->stride);
    form->scales = arena_take(from, (size_t)rows * form->planes, sizeof(float));
}

const product_input *inputs_add(cpu_worker *worker, input_set *inputs, const weight *matrix,
                                bool is_fine) {
    const panel_format *format = &((const cpu_matrix *)matrix->resident)->format;
    product_input *form = inputs->forms;
    for (; form < inputs->forms + inputs->form_count; form++)
        if (form->format->group == format->group && form->format->offset == format->offset &&
            form->format->input_limit == format->input_limit)
            return form;
    inputs->form_count++;
    *form =
        (product_input){.format = format, .planes = is_fine && format->coding > CODE_SHORT ? 2 : 1};
    if (worker->is_sizing && !inputs->is_own)
        take_form(&worker->own, form, most_own_rows(inputs->columns), inputs->columns);
    take_form(inputs->is_own ? &worker->own : &worker->shared, form, inputs->rows, inputs->columns);
    form->wide_stride = (size_t)inputs->rows * form->planes;
    /* No product has more rows than the op has tokens. */
    if (worker->kernels->widen_input && format->coding > CODE_SHORT && !inputs->is_own &&
        worker->ref.rows * form->planes >= FEWEST_WIDE_ROWS && inputs->columns >= CHUNK_COLUMNS)
        form->wide =
            arena_take(&worker->shared, inputs->columns / CHUNK_COLUMNS * form->wide_stride,
                       sizeof(wide_input));
    return form;
}

static void fill_form(const cpu_kernels *kernels, const input_set *inputs,
                      const product_input *form, int row, const float *values) {
    const int columns = inputs->columns, padded = ROUND_UP(columns, ROUNDING_SLACK);
    const size_t row_bytes = input_chunk_bytes(form->format->group);
    if (form->format->coding == CODE_FLOAT) {
        for (int first = 0; first < columns; first += CHUNK_COLUMNS)
            memcpy(form->data + first / CHUNK_COLUMNS * form->stride + row * row_bytes,
                   values + first, MIN_OF(CHUNK_COLUMNS, columns - first) * sizeof(float));
        return;
    }
    float *copy = inputs->row + padded;
    if (form->planes > 1 || padded > columns) {
        memcpy(copy, values, columns * sizeof(float));
        memset(copy + columns, 0, (padded - columns) * sizeof(float));
        values = copy;
    }
    for (int plane = 0; plane < form->planes; plane++) {
        const int index = row * form->planes + plane;
        form->scales[index] = kernels->round_input(form->format, values, columns,
                                                   plane + 1 < form->planes ? copy : NULL,
                                                   form->data + index * row_bytes, form->stride);
        for (int chunk = 0; form->wide && chunk < columns / CHUNK_COLUMNS; chunk++)
            kernels->widen_input(form->format,
                                 form->data + chunk * form->stride + index * row_bytes,
                                 form->wide + chunk * form->wide_stride + index);
    }
}

static void fill_row(const cpu_kernels *kernels, const input_set *inputs, const norm_spec *norm,
                     int row, const float *values) {
    if (norm && norm->kind != NORM_NONE) {
        kernels->normalise(norm, values, inputs->row, inputs->columns);
        values = inputs->row;
    }
    for (int i = 0; i < inputs->form_count; i++)
        fill_form(kernels, inputs, &inputs->forms[i], row, values);
}

void inputs_fill(cpu_worker *worker, const input_set *inputs, const norm_spec *norm,
                 const float *(*source)(const void *context, int row), const void *context) {
    if (inputs->is_own) {
        for (int row = 0; row < inputs->rows; row++)
            fill_row(worker->kernels, inputs, norm, row, source(context, row));
        return;
    }
    for (int row; cpu_next_item(worker, inputs->rows, &row);)
        fill_row(worker->kernels, inputs, norm, row, source(context, row));
    cpu_end_stage(worker);
}

product_scratch product_take_scratch(cpu_worker *worker, const op *node) {
    const weight *weights[OP_MAX_WEIGHTS];
    size_t spare_bytes = 0;
    for (int n = op_weights(node, weights); n--;) {
        if (weights[n]->role != WEIGHT_MATRIX) continue;
        spare_bytes = MAX_OF(spare_bytes, ((const cpu_matrix *)weights[n]->resident)->panel_bytes);
    }
    product_scratch scratch;
    for (int i = 0; i < 2; i++)
        scratch.sums[i] = arena_take(&worker->own, 2 * BATCH_ROWS * MAX_PANEL_ROWS, sizeof(float));
    scratch.spare = arena_take(&worker->own, spare_bytes, 1);
    return scratch;
}

static scaled_sums sums_of(const product *job, const product_factor *factor, const float *sums) {
    const product_input *input = factor->input;
    const bool is_float = factor->matrix->format.coding == CODE_FLOAT;
    return (scaled_sums){
        .sums = sums,
        .row_scales = is_float ? NULL : input->scales + job->first_row * input->planes,
        .planes = input->planes,
        .scale = factor->scale};
}

/* All that a factor's panels have in common. */
static panel_product product_of(const product *job, const product_factor *factor) {
    const cpu_matrix *matrix = factor->matrix;
    const product_input *input = factor->input;
    const size_t first = (size_t)job->first_row * input->planes;
    return (panel_product){.format = &matrix->format,
                           .columns = matrix->source.columns,
                           .input = input->data + first * input_chunk_bytes(matrix->format.group),
                           .input_stride = input->stride,
                           .rows = job->rows * input->planes,
                           .wide = input->wide ? input->wide + first : NULL,
                           .wide_stride = input->wide_stride};
}

static const float *from_column(const float *optional, int column) {
    return optional ? optional + column : NULL;
}

/* All of the first factor's panels come before the second's, since each change of stream stalls the
 * processor's prefetching. So does any work between two panels, which is kept short. */
int product_panels(const cpu_kernels *kernels, const product_scratch *scratch, const product *job,
                   int first, int count) {
    const bool is_gated = job->second.matrix;
    const cpu_matrix *last = is_gated ? job->second.matrix : job->first.matrix;
    panel_product work = product_of(job, &job->first);
    const size_t kept = is_gated ? (size_t)work.rows * kernels->panel_rows : 0;
    count = MIN_OF(count, MIN_OF(product_most_panels(job->rows), last->panels - first));
    product_finish finish = {.first = sums_of(job, &job->first, NULL),
                             .act = job->act,
                             .softcap = job->softcap,
                             .residual_stride = job->residual_stride,
                             .out_stride = job->out_stride};
    if (is_gated) {
        for (int i = 0; i < count; i++) {
            work.panel =
                matrix_panel(kernels, job->first.matrix, job->stack, first + i, scratch->spare);
            work.sums = scratch->sums[0] + i * kept;
            kernels->multiply(&work);
        }
        work = product_of(job, &job->second);
        finish.second = sums_of(job, &job->second, scratch->sums[1]);
    }
    work.sums = scratch->sums[is_gated];
    work.finish = &finish;
    for (int i = 0; i < count; i++) {
        const int column = (first + i) * kernels->panel_rows;
        finish.first.sums = scratch->sums[0] + i * kept;
        finish.first.bias = from_column(job->first.bias, column);
        finish.second.bias = from_column(job->second.bias, column);
        finish.residual = from_column(job->residual, column);
        finish.out = job->out + column;
        finish.width = MIN_OF(kernels->panel_rows, last->source.rows - column);
        work.panel = matrix_panel(kernels, last, job->stack, first + i, scratch->spare);
        kernels->multiply(&work);
    }
    return count;
}
