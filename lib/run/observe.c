/* Showing an op's inputs to the tap and its result to the trace. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "run/session.h"

/* A value's rows on the host. */
typedef struct {
    const float *floats;
    size_t width;
    int count;
} rows_view;

static bool view(ingot_session *session, const op *node, operand columns, int via, rows_view *rows,
                 ingot_error *error) {
    *rows = (rows_view){session_read_value(session, node->device, columns.value, via, error),
                        session->workspaces[node->device].values[columns.value].width,
                        session_value_rows(session, columns.value)};
    return rows->floats != NULL;
}

static void send(const ingot_session *session, const weight *matrix, int index, const float *rows,
                 int count) {
    const ingot_tap tap = {matrix->name, index, matrix->count, rows, count, matrix->columns};
    if (count) session->options.tap(session->options.context, &tap);
}

static bool tap_matmul(ingot_session *session, const op *node, ingot_error *error) {
    const matmul_op *product = &node->matmul;
    const int width = product->parts[0].matrix->columns;
    rows_view in;
    if (!view(session, node, product->input, 0, &in, error)) return false;
    float *packed = memory_new((size_t)in.count * width, sizeof(float), error);
    if (!packed) return false;
    for (int head = 0; head < product->parts[0].matrix->count; head++) {
        const float *source = in.floats + operand_head_offset(product->input, head, width);
        for (int row = 0; row < in.count; row++) {
            memcpy(packed + (size_t)row * width, source + row * in.width, sizeof(float) * width);
        }
        for (int i = 0; i < product->part_count; i++) {
            /* The halves of a merged tensor are one matrix to the tap. */
            const weight *matrix = product->parts[i].matrix;
            if (i && !strcmp(matrix->name, product->parts[i - 1].matrix->name)) continue;
            send(session, matrix, head, packed, in.count);
        }
    }
    free(packed);
    return true;
}

static bool tap_experts(ingot_session *session, const op *node, ingot_error *error) {
    const experts_op *experts = &node->experts;
    const weight *gate = experts->gate.matrices, *up = experts->up.matrices;
    const size_t width = gate->columns, hidden_width = gate->rows;
    rows_view in, routing, hidden;
    if (!view(session, node, experts->input, 0, &in, error) ||
        !view(session, node, experts->routing, 1, &routing, error) ||
        !view(session, node, experts->hidden, 2, &hidden, error)) {
        return false;
    }
    float *inputs = memory_new(in.count * (width + hidden_width), sizeof(float), error);
    if (!inputs) return false;
    float *hiddens = inputs + in.count * width;
    for (int expert = 0; expert < gate->count; expert++) {
        int count = 0;
        for (int row = 0; row < in.count; row++) {
            const float *ids = routing.floats + row * routing.width + experts->routing.offset;
            int rank = 0;
            while (rank < experts->used && (int)ids[rank] != expert) rank++;
            if (rank == experts->used) continue;
            memcpy(inputs + count * width, in.floats + row * in.width + experts->input.offset,
                   sizeof(float) * width);
            memcpy(hiddens + count++ * hidden_width,
                   hidden.floats + row * hidden.width + rank * hidden_width,
                   sizeof(float) * hidden_width);
        }
        send(session, gate, expert, inputs, count);
        if (strcmp(gate->name, up->name)) send(session, up, expert, inputs, count);
        send(session, experts->down.matrices, expert, hiddens, count);
    }
    free(inputs);
    return true;
}

bool session_observe(ingot_session *session, int index, ingot_error *error) {
    const ingot_session_options *options = &session->options;
    const op *node = &session->ops[index];
    if (options->tap && node->kind == OP_MATMUL && !tap_matmul(session, node, error)) return false;
    if (options->tap && node->kind == OP_EXPERTS && !tap_experts(session, node, error))
        return false;
    if (!options->trace) return true;
    rows_view out;
    if (!view(session, node, node->out, 0, &out, error)) return false;
    const float *replacement = NULL;
    options->trace(options->context,
                   &(ingot_trace){index, out.floats, out.count, (int)out.width, &replacement});
    const workspace *space = &session->workspaces[node->device];
    return !replacement ||
           space->device->backend->write(space->device, space->values[node->out.value].buffer, 0,
                                         replacement, sizeof(float) * out.count * out.width, error);
}
