/* Ops that carry state from token to token. Rows run in order, so each sees the one before. */
#include <string.h>

#include "ref/ref.h"

static float *state_for(const ref_context *context, int index, int row) {
    const step_header *step = context->work->step;
    const step_token *token = &step_tokens(step)[row];
    const state_binding *state = &context->work->states[index];
    float *slot =
        (float *)state->buffer->host + state->slot_floats * step_spans(step)[token->span].slot;
    if (token->position == 0) memset(slot, 0, sizeof(float) * state->slot_floats);
    return slot;
}

void ref_conv(const ref_context *context, const op *node) {
    const conv_op *conv = &node->conv;
    const int kept = conv->taps->columns - 1;
    for (int row = 0; row < context->rows; row++) {
        float *history = state_for(context, conv->state, row);
        const float *taps = ref_floats(conv->taps), *in = ref_row(context, conv->input, row);
        for (int i = 0; i < node->out.width; i++, history += kept, taps += kept + 1) {
            float y = ref_dot(history, taps, kept) + in[i] * taps[kept];
            if (conv->bias) y += ref_floats(conv->bias)[i];
            ref_row(context, node->out, row)[i] = ref_silu(y);
            memmove(history, history + 1, sizeof(float) * (kept - 1));
            history[kept - 1] = in[i];
        }
    }
}

static void to_length(const float *in, float *out, int width, float length, float epsilon) {
    const float scale = length * norm_multiplier(ref_dot(in, in, width) + epsilon);
    for (int i = 0; i < width; i++) out[i] = in[i] * scale;
}

void ref_delta(const ref_context *context, const op *node) {
    const delta_op *delta = &node->delta;
    const int width = delta->key_width;
    float *q = context->scratch[0], *k = context->scratch[1];
    for (int row = 0; row < context->rows; row++) {
        float *memory = state_for(context, delta->state, row);
        for (int head = 0; head < delta->heads; head++) {
            const int key_head = head % delta->key_heads;
            to_length(ref_head(context, delta->q, row, key_head, width), q, width,
                      1 / sqrtf((float)width), delta->epsilon);
            to_length(ref_head(context, delta->k, row, key_head, width), k, width, 1,
                      delta->epsilon);
            const float alpha = ref_row(context, delta->alpha, row)[head];
            const float decay = expf(ref_floats(delta->rate)[head] *
                                     ref_softplus(alpha + ref_floats(delta->alpha_bias)[head]));
            const float beta = ref_sigmoid(ref_row(context, delta->beta, row)[head]);
            const float *v = ref_head(context, delta->v, row, head, delta->value_width);
            float *out = ref_head(context, node->out, row, head, delta->value_width);
            for (int i = 0; i < delta->value_width; i++, memory += width) {
                for (int j = 0; j < width; j++) memory[j] *= decay;
                const float surprise = beta * (v[i] - ref_dot(memory, k, width));
                for (int j = 0; j < width; j++) memory[j] += surprise * k[j];
                out[i] = ref_dot(memory, q, width);
            }
        }
    }
}

void ref_scan(const ref_context *context, const op *node) {
    const scan_op *scan = &node->scan;
    const int states = scan->b.width;
    for (int row = 0; row < context->rows; row++) {
        float *memory = state_for(context, scan->state, row);
        const float *rate = ref_floats(scan->rate);
        const float *b = ref_row(context, scan->b, row), *c = ref_row(context, scan->c, row);
        for (int i = 0; i < node->out.width; i++, memory += states, rate += states) {
            const float x = ref_row(context, scan->input, row)[i];
            const float step = ref_softplus(ref_row(context, scan->step, row)[i]);
            for (int n = 0; n < states; n++) {
                memory[n] = memory[n] * expf(step * rate[n]) + step * x * b[n];
            }
            const float y = ref_dot(memory, c, states) + ref_floats(scan->skip)[i] * x;
            ref_row(context, node->out, row)[i] =
                y * ref_silu(ref_row(context, scan->gate, row)[i]);
        }
    }
}
