/* Ops that carry state from token to token. */
#include "gpu/lower.h"

/* The fields that the three kinds of arguments share. */
#define RECURRENT_FIELDS(lowering, state_index)                                                 \
    .step = (lowering)->step, .tokens = step_part(lowering, (lowering)->work->step->tokens_at), \
    .spans = step_part(lowering, (lowering)->work->step->spans_at),                             \
    .state = gpu_address_of((lowering)->work->states[state_index].buffer),                      \
    .slot_floats = (lowering)->work->states[state_index].slot_floats,                           \
    .result = gpu_operand(lowering, (lowering)->node->out)

void lower_conv(gpu_lowering *lowering) {
    const conv_op *conv = &lowering->node->conv;
    const conv_arguments a = {RECURRENT_FIELDS(lowering, conv->state),
                              .source = gpu_operand(lowering, conv->input),
                              .taps = gpu_weight_address(conv->taps),
                              .bias = gpu_weight_address(conv->bias),
                              .source_stride = gpu_stride(lowering, conv->input),
                              .width = conv->input.width,
                              .tap_count = conv->taps->columns,
                              .max_spans = lowering->work->max_spans};
    const size_t tiles = span_tiles(lowering->work, CONV_TOKENS),
                 runs = DIVIDE_UP(a.width, GROUP_THREADS);
    if (a.tap_count == 4) {
        EMIT(lowering, conv_four, a, tiles, runs, 1);
    } else {
        EMIT(lowering, conv_tiles, a, tiles, runs, 1);
    }
}

delta_arguments lower_delta_until_chunks(gpu_lowering *lowering) {
    const program *work = lowering->work;
    const delta_op *delta = &lowering->node->delta;
    delta_arguments a = {RECURRENT_FIELDS(lowering, delta->state),
                         .q = gpu_operand(lowering, delta->q),
                         .k = gpu_operand(lowering, delta->k),
                         .v = gpu_operand(lowering, delta->v),
                         .alpha = gpu_operand(lowering, delta->alpha),
                         .beta = gpu_operand(lowering, delta->beta),
                         .rate = gpu_weight_address(delta->rate),
                         .alpha_bias = gpu_weight_address(delta->alpha_bias),
                         .q_stride = gpu_stride(lowering, delta->q),
                         .k_stride = gpu_stride(lowering, delta->k),
                         .v_stride = gpu_stride(lowering, delta->v),
                         .alpha_stride = gpu_stride(lowering, delta->alpha),
                         .beta_stride = gpu_stride(lowering, delta->beta),
                         .heads = delta->heads,
                         .key_heads = delta->key_heads,
                         .key_width = delta->key_width,
                         .value_width = delta->value_width,
                         .team = MAX_OF(team_for(delta->key_width, DELTA_HELD), DELTA_ROWS),
                         .max_spans = work->max_spans,
                         .epsilon = delta->epsilon};
    a.chunked_from = a.key_width <= DELTA_CHUNK_WIDTH ? DELTA_CHUNK / 2 + 1 : UINT32_MAX;
    /* A team's rows share its work on the keys, but are serial. */
    a.team_rows = work->max_spans > 1 ? DELTA_ROWS : 1;
    const size_t runs = DIVIDE_UP(DIVIDE_UP(a.value_width, a.team_rows) * a.team, GROUP_THREADS);
    if (a.key_width == DELTA_USUAL_WIDTH) {
        EMIT(lowering, delta_usual_tokens, a, a.max_spans, a.heads, runs);
    } else {
        EMIT(lowering, delta_tokens, a, a.max_spans, a.heads, runs);
    }
    if (gpu_max_span_tokens(work) < a.chunked_from) return a;
    a.factors = gpu_take_scratch(lowering,
                                 sizeof(float) * DELTA_FACTOR_FLOATS * a.heads * work->max_tokens);
    EMIT(lowering, delta_factors, a, span_tiles(work, DELTA_CHUNK), a.heads, 1);
    return a;
}

void lower_delta(gpu_lowering *lowering) {
    const delta_arguments a = lower_delta_until_chunks(lowering);
    if (!a.factors) return;
    EMIT(lowering, delta_chunks, a, a.max_spans, a.heads, DIVIDE_UP(a.value_width, DELTA_CHUNK));
}

void lower_scan(gpu_lowering *lowering) {
    const scan_op *scan = &lowering->node->scan;
    const scan_arguments a = {RECURRENT_FIELDS(lowering, scan->state),
                              .source = gpu_operand(lowering, scan->input),
                              .interval = gpu_operand(lowering, scan->step),
                              .b = gpu_operand(lowering, scan->b),
                              .c = gpu_operand(lowering, scan->c),
                              .gate = gpu_operand(lowering, scan->gate),
                              .rate = gpu_weight_address(scan->rate),
                              .skip = gpu_weight_address(scan->skip),
                              .source_stride = gpu_stride(lowering, scan->input),
                              .interval_stride = gpu_stride(lowering, scan->step),
                              .b_stride = gpu_stride(lowering, scan->b),
                              .c_stride = gpu_stride(lowering, scan->c),
                              .gate_stride = gpu_stride(lowering, scan->gate),
                              .width = scan->input.width,
                              .states = scan->b.width,
                              .team = MAX_OF(team_for(scan->b.width, SCAN_HELD), SCAN_LEAST_TEAM)};
    const size_t runs = DIVIDE_UP((size_t)a.width * a.team, GROUP_THREADS);
    if (a.states == SCAN_LEAST_TEAM * SCAN_HELD) {
        EMIT(lowering, scan_usual_tokens, a, lowering->work->max_spans, runs, 1);
    } else {
        EMIT(lowering, scan_tokens, a, lowering->work->max_spans, runs, 1);
    }
}
