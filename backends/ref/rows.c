/* Ops that work on each row alone, with no matrix. */
#include <string.h>

#include "ref/ref.h"

float ref_activate(activation act, float x) {
    const float root_2_over_pi = 0.7978845608F;
    switch (act) {
    case ACT_SILU: return ref_silu(x);
    case ACT_GELU: return 0.5F * x * (1 + tanhf(root_2_over_pi * (x + 0.044715F * x * x * x)));
    case ACT_SIGMOID: return ref_sigmoid(x);
    default: return x;
    }
}

void ref_normalise(norm_spec norm, const float *in, float *out, int width) {
    double mean = 0, squares = 0;
    if (norm.kind == NORM_NONE) {
        memmove(out, in, sizeof(float) * width);
        return;
    }
    if (norm.kind == NORM_LAYER) {
        for (int i = 0; i < width; i++) mean += in[i];
        mean /= width;
    }
    for (int i = 0; i < width; i++) squares += (in[i] - mean) * (in[i] - mean);
    const double scale = 1 / sqrt(squares / width + norm.epsilon);
    for (int i = 0; i < width; i++) {
        out[i] = (float)((in[i] - mean) * scale);
        if (norm.gain) out[i] *= ref_floats(norm.gain)[i];
        if (norm.bias) out[i] += ref_floats(norm.bias)[i];
    }
}

void ref_embed(const ref_context *context, const op *node) {
    const embed_op *embed = &node->embed;
    for (int row = 0; row < context->rows; row++) {
        const step_token *token = &step_tokens(context->work->step)[row];
        float *out = ref_row(context, node->out, row), *position = context->scratch[0];
        ref_weight_row(embed->table, 0, token->id, out);
        for (int i = 0; i < node->out.width; i++) out[i] *= embed->scale;
        if (!embed->positions) continue;
        ref_weight_row(embed->positions, 0, token->position, position);
        for (int i = 0; i < node->out.width; i++) out[i] += position[i];
    }
}

void ref_select(const ref_context *context, const op *node) {
    for (int row = 0; row < context->rows; row++) {
        const int token = step_outputs(context->work->step)[row].token;
        memcpy(ref_row(context, node->out, row), ref_row(context, node->select.input, token),
               sizeof(float) * node->out.width);
    }
}

void ref_norm(const ref_context *context, const op *node) {
    const norm_op *norm = &node->norm;
    for (int row = 0; row < context->rows; row++) {
        const float *in = ref_row(context, norm->input, row);
        float *out = ref_row(context, node->out, row);
        for (int i = 0; i < node->out.width; i += norm->group) {
            ref_normalise(norm->norm, in + i, out + i, norm->group);
        }
        for (int i = 0; i < node->out.width; i++) {
            if (norm->gate.value) out[i] *= ref_silu(ref_row(context, norm->gate, row)[i]);
            if (norm->residual.value) out[i] += ref_row(context, norm->residual, row)[i];
        }
    }
}

void ref_map(const ref_context *context, const op *node) {
    const map_op *map = &node->map;
    for (int row = 0; row < context->rows; row++) {
        for (int i = 0; i < node->out.width; i++) {
            float x = ref_row(context, map->input, row)[map->input.width == 1 ? 0 : i];
            x = ref_softcap(ref_activate(map->act, x), map->softcap);
            if (map->factor.value) x *= ref_row(context, map->factor, row)[i];
            if (map->addend.value) x += ref_row(context, map->addend, row)[i];
            ref_row(context, node->out, row)[i] = x * map->scale;
        }
    }
}

static float log_sum_exp(const float *logits, int count) {
    float top = -INFINITY;
    for (int i = 0; i < count; i++) {
        if (!isfinite(logits[i])) return NAN;
        top = fmaxf(top, logits[i]);
    }
    double sum = 0;
    for (int i = 0; i < count; i++) sum += expf(logits[i] - top);
    return (float)(top + log(sum));
}

void ref_pick(const ref_context *context, const op *node) {
    const int width = node->pick.logits.width, count = node->pick.count;
    for (int row = 0; row < context->rows; row++) {
        const float *logits = ref_row(context, node->pick.logits, row);
        const int target = step_outputs(context->work->step)[row].target;
        float *out = ref_row(context, node->out, row), *pairs = out + PICK_PAIRS;
        out[PICK_LOG_SUM] = log_sum_exp(logits, width);
        out[PICK_TARGET] = target < 0 ? 0 : logits[target];
        for (int id = 0; id < width; id++) {
            int place = id < count ? id : count;
            for (; place > 0 && pairs[2 * place - 1] < logits[id]; place--) {
                if (place < count)
                    memcpy(pairs + 2 * place, pairs + 2 * place - 2, 2 * sizeof(float));
            }
            if (place == count) continue;
            pairs[2 * place] = (float)id;
            pairs[2 * place + 1] = logits[id];
        }
    }
}
