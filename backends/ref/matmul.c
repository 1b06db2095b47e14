/* Matrix products, dense and routed. */
#include <string.h>

#include "ref/ref.h"

/* Sixteen running sums: closer to the exact result than one, and quick enough for real models. */
float ref_dot(const float *a, const float *b, int count) {
    enum { LANES = 16 };
    float lanes[LANES] = {0};
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    }
    double sum = 0;
    for (; i < count; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return (float)sum;
}

void ref_weight_row(const weight *source, int matrix, int row, float *out) {
    const uint8_t *blocks = source->data + source->stride * matrix + source->row_bytes * row;
    ingot_dequantize(source->type, blocks, out, source->columns);
}

static void multiply_heads(const ref_context *context, const op *node) {
    const matmul_part *part = &node->matmul.parts[0];
    const weight *matrix = part->matrix;
    for (int column = 0; column < node->out.width; column++) {
        const int head = column / matrix->rows;
        ref_weight_row(matrix, head, column % matrix->rows, context->scratch[0]);
        for (int row = 0; row < context->rows; row++) {
            const float *x = ref_head(context, node->matmul.input, row, head, matrix->columns);
            ref_row(context, node->out, row)[column] =
                ref_dot(context->scratch[0], x, matrix->columns) * part->scale;
        }
    }
}

static void multiply_part(const ref_context *context, const op *node, const matmul_part *part,
                          int first_column, bool is_factor) {
    const int width = part->matrix->columns;
    for (int output = 0; output < part->matrix->rows; output++) {
        ref_weight_row(part->matrix, 0, output, context->scratch[0]);
        for (int row = 0; row < context->rows; row++) {
            float y = ref_dot(context->scratch[0], context->inputs + (size_t)row * width, width);
            y *= part->scale;
            if (part->bias) y += ref_floats(part->bias)[output];
            float *out = ref_row(context, node->out, row) + first_column + output;
            *out = is_factor ? *out * y : ref_activate(node->matmul.act, y);
        }
    }
}

void ref_matmul(const ref_context *context, const op *node) {
    const matmul_op *product = &node->matmul;
    if (product->parts[0].matrix->count > 1) {
        multiply_heads(context, node);
        return;
    }
    const int width = product->input.width;
    for (int row = 0; row < context->rows; row++) {
        ref_normalise(product->norm, ref_row(context, product->input, row),
                      context->inputs + (size_t)row * width, width);
    }
    for (int i = 0, column = 0; i < product->part_count; i++) {
        multiply_part(context, node, &product->parts[i], column, product->gated && i == 1);
        if (!product->gated) column += product->parts[i].matrix->rows;
    }
    for (int row = 0; row < context->rows; row++) {
        float *out = ref_row(context, node->out, row);
        for (int i = 0; i < node->out.width; i++) {
            out[i] = ref_softcap(out[i], product->softcap);
            if (product->residual.value) out[i] += ref_row(context, product->residual, row)[i];
        }
    }
}

static float expert_output(const ref_context *context, const expert_part *part, int expert,
                           int output, const float *x) {
    const weight *matrices = part->matrices;
    ref_weight_row(matrices, expert, output, context->scratch[0]);
    float y = ref_dot(context->scratch[0], x, matrices->columns);
    if (part->scales) y *= ref_floats(part->scales)[expert];
    return part->biases ? y + ref_floats(part->biases)[(size_t)expert * matrices->rows + output]
                        : y;
}

static float gate_expert(activation act, float gate, float up) {
    if (act != ACT_CLAMPED_SWIGLU) return ref_activate(act, gate) * up;
    const float limit = 7;
    if (gate > limit) gate = limit;
    if (fabsf(up) > limit) up = copysignf(limit, up);
    return gate * ref_sigmoid(1.702F * gate) * (up + 1);
}

void ref_experts(const ref_context *context, const op *node) {
    const experts_op *experts = &node->experts;
    const int width = node->out.width, hidden_width = experts->gate.matrices->rows;
    for (int row = 0; row < context->rows; row++) {
        const float *x = ref_row(context, experts->input, row);
        const float *routing = ref_row(context, experts->routing, row);
        float *out = ref_row(context, node->out, row);
        memset(out, 0, sizeof(float) * width);
        for (int rank = 0; rank < experts->used; rank++) {
            const int expert = (int)routing[rank];
            float *hidden = experts->hidden.value
                                ? ref_head(context, experts->hidden, row, rank, hidden_width)
                                : context->scratch[1];
            for (int i = 0; i < hidden_width; i++) {
                const float gate = expert_output(context, &experts->gate, expert, i, x);
                const float up = expert_output(context, &experts->up, expert, i, x);
                hidden[i] = gate_expert(experts->act, gate, up);
            }
            const float share = routing[experts->used + rank];
            for (int i = 0; i < width; i++) {
                out[i] += share * expert_output(context, &experts->down, expert, i, hidden);
            }
        }
        if (!experts->residual.value) continue;
        for (int i = 0; i < width; i++) out[i] += ref_row(context, experts->residual, row)[i];
    }
}
