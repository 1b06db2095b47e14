/* Ops that carry state. An item is some columns of one span, taken through all of its tokens. */
#include <string.h>

#include "cpu/cpu.h"

enum { FEWEST_COLUMNS = 128, ITEM_CELLS = 2048 };

const weight *cpu_column_table(const op *node) {
    if (node->kind == OP_CONV) return node->conv.taps;
    return node->kind == OP_SCAN ? node->scan.rate : NULL;
}

static float *slot_of(const cpu_worker *worker, int state, const step_span *span) {
    const state_binding *binding = &worker->ref.work->states[state];
    return (float *)binding->buffer->host + binding->slot_floats * span->slot;
}

static bool starts_afresh(const cpu_worker *worker, const step_span *span) {
    return step_tokens(worker->ref.work->step)[span->first].position == 0;
}

static void step_columns(const cpu_worker *worker, const op *node, column_step *step, int row,
                         int column) {
    const ref_context *ref = &worker->ref;
    step->out = ref_row(ref, node->out, row) + column;
    if (node->kind == OP_CONV) {
        step->input = ref_row(ref, node->conv.input, row) + column;
        worker->kernels->convolve(step);
        return;
    }
    step->input = ref_row(ref, node->scan.input, row) + column;
    step->step = ref_row(ref, node->scan.step, row) + column;
    step->gate = ref_row(ref, node->scan.gate, row) + column;
    step->b = ref_row(ref, node->scan.b, row);
    step->c = ref_row(ref, node->scan.c, row);
    worker->kernels->scan(step);
}

/* Wider items read longer runs of a row, but their state and table must fit the first cache. */
static int item_columns(const cpu_worker *worker, int width, int depth) {
    const int most = MIN_OF(ITEM_CELLS / depth, width / (ITEMS_PER_THREAD * worker->threads));
    return MAX_OF(1, most / FEWEST_COLUMNS) * FEWEST_COLUMNS;
}

/* The state is `kept` rows as wide as the op. */
static void run_columns(cpu_worker *worker, const op *node, int state, int depth, int kept,
                        const weight *bias) {
    if (worker->is_sizing) return;
    const step_header *header = worker->ref.work->step;
    const int width = node->out.width, columns = item_columns(worker, width, depth);
    const int pieces = DIVIDE_UP(width, columns);
    for (int item; cpu_next_item(worker, pieces * header->span_count, &item);) {
        const step_span *span = &step_spans(header)[item % header->span_count];
        const int column = item / header->span_count * columns;
        column_step step = {.state = slot_of(worker, state, span) + column,
                            .table = worker->table + column,
                            .stride = width,
                            .depth = depth,
                            .width = MIN_OF(columns, width - column),
                            .bias = bias ? ref_floats(bias) + column : NULL};
        for (int i = 0; i < kept && starts_afresh(worker, span); i++)
            memset(step.state + i * step.stride, 0, step.width * sizeof(float));
        for (int row = span->first; row < span->first + span->count; row++)
            step_columns(worker, node, &step, row, column);
    }
}

void cpu_conv(cpu_worker *worker, const op *node) {
    const conv_op *conv = &node->conv;
    run_columns(worker, node, conv->state, conv->taps->columns, conv->taps->columns - 1,
                conv->bias);
}

void cpu_scan(cpu_worker *worker, const op *node) {
    const scan_op *scan = &node->scan;
    run_columns(worker, node, scan->state, scan->b.width, scan->b.width, scan->skip);
}

/* What one token does to all the columns of a head. */
typedef struct {
    float q_scale, k_scale, decay, beta;
} delta_gates;

static delta_gates find_gates(const cpu_worker *worker, const delta_op *delta, int row, int head) {
    const ref_context *ref = &worker->ref;
    const int width = delta->key_width;
    const float *q = ref_head(ref, delta->q, row, head % delta->key_heads, width);
    const float *k = ref_head(ref, delta->k, row, head % delta->key_heads, width);
    const float alpha = ref_row(ref, delta->alpha, row)[head] + ref_floats(delta->alpha_bias)[head];
    return (delta_gates){
        .q_scale =
            norm_multiplier((worker->kernels->dot(q, q, width) + delta->epsilon) * (float)width),
        .k_scale = norm_multiplier(worker->kernels->dot(k, k, width) + delta->epsilon),
        .decay = expf(ref_floats(delta->rate)[head] * ref_softplus(alpha)),
        .beta = ref_sigmoid(ref_row(ref, delta->beta, row)[head])};
}

static void copy_keys(float *to, int to_width, const float *from, int from_width, int keys) {
    memset(to, 0, (size_t)keys * to_width * sizeof(float));
    for (int key = 0; key < keys; key++)
        memcpy(to + key * to_width, from + key * from_width,
               MIN_OF(to_width, from_width) * sizeof(float));
}

/* A head's state is [slice][key][column of the slice]. A narrow last slice runs in `spare`. */
static void run_slice(const cpu_worker *worker, const op *node, const step_span *span, int head,
                      int column, const delta_gates *gates, float *spare) {
    const delta_op *delta = &node->delta;
    const ref_context *ref = &worker->ref;
    const int full = worker->kernels->panel_rows, keys = delta->key_width;
    const int width = MIN_OF(full, delta->value_width - column);
    float *state =
        slot_of(worker, delta->state, span) + ((size_t)head * delta->value_width + column) * keys;
    if (starts_afresh(worker, span)) memset(state, 0, (size_t)keys * width * sizeof(float));
    if (width < full) copy_keys(spare, full, state, width, keys);
    for (int row = span->first; row < span->first + span->count; row++, gates++) {
        worker->kernels->delta(
            &(delta_step){.state = width < full ? spare : state,
                          .q = ref_head(ref, delta->q, row, head % delta->key_heads, keys),
                          .k = ref_head(ref, delta->k, row, head % delta->key_heads, keys),
                          .v = ref_head(ref, delta->v, row, head, delta->value_width) + column,
                          .key_width = keys,
                          .width = width,
                          .q_scale = gates->q_scale,
                          .k_scale = gates->k_scale,
                          .decay = gates->decay,
                          .beta = gates->beta,
                          .out = ref_head(ref, node->out, row, head, delta->value_width) + column});
    }
    if (width < full) copy_keys(state, width, spare, full, keys);
}

void cpu_delta(cpu_worker *worker, const op *node) {
    const delta_op *delta = &node->delta;
    const int full = worker->kernels->panel_rows, slices = DIVIDE_UP(delta->value_width, full);
    delta_gates *gates = arena_take(&worker->own, worker->ref.rows, sizeof *gates);
    float *spare = arena_take(&worker->own, (size_t)delta->key_width * full, sizeof(float));
    if (worker->is_sizing) return;
    const step_header *step = worker->ref.work->step;
    int gated = -1; /* the head and span that `gates` is for */
    for (int item; cpu_next_item(worker, delta->heads * step->span_count * slices, &item);) {
        const step_span *span = &step_spans(step)[item / slices % step->span_count];
        const int head = item / slices / step->span_count;
        for (int i = 0; gated != item / slices && i < span->count; i++)
            gates[i] = find_gates(worker, delta, span->first + i, head);
        gated = item / slices;
        run_slice(worker, node, span, head, item % slices * full, gates, spare);
    }
}
