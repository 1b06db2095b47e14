/* Ops that work on each row alone, with no matrix. */
#include "gpu/lower.h"

static void emit_lookup(gpu_lowering *lowering, const weight *table, uint field, float scale) {
    const operand out = lowering->node->out;
    const embed_arguments a = {.row_count = gpu_row_count(lowering, out),
                               .tokens = step_part(lowering, lowering->work->step->tokens_at),
                               .table = gpu_weight_address(table),
                               .result = gpu_operand(lowering, out),
                               .row_bytes = table->row_bytes,
                               .width = out.width,
                               .field = field,
                               .scale = scale};
    EMIT_TYPED(lowering, embed_rows, table->type, a, gpu_max_rows(lowering, out),
               DIVIDE_UP(a.width, PIECE_WEIGHTS * GROUP_THREADS), 1);
}

void lower_embed(gpu_lowering *lowering) {
    const embed_op *embed = &lowering->node->embed;
    emit_lookup(lowering, embed->table, TOKEN_ID, embed->scale);
    if (embed->positions) emit_lookup(lowering, embed->positions, TOKEN_POSITION, 1);
}

static void emit_map(gpu_lowering *lowering, const map_op *map, gpu_address outputs) {
    const operand out = lowering->node->out;
    const map_arguments a = {.row_count = gpu_row_count(lowering, out),
                             .outputs = outputs,
                             .source = gpu_operand(lowering, map->input),
                             .factor = gpu_operand(lowering, map->factor),
                             .addend = gpu_operand(lowering, map->addend),
                             .result = gpu_operand(lowering, out),
                             .source_stride = gpu_stride(lowering, map->input),
                             .factor_stride = gpu_stride(lowering, map->factor),
                             .addend_stride = gpu_stride(lowering, map->addend),
                             .source_width = map->input.width,
                             .width = out.width,
                             .act = map->act,
                             .softcap = map->softcap,
                             .scale = map->scale};
    EMIT(lowering, map_rows, a, gpu_max_rows(lowering, out),
         DIVIDE_UP(a.width, MAP_HELD * GROUP_THREADS), 1);
}

void lower_map(gpu_lowering *lowering) { emit_map(lowering, &lowering->node->map, 0); }

void lower_select(gpu_lowering *lowering) {
    const map_op copy = {lowering->node->select.input, .scale = 1};
    emit_map(lowering, &copy, step_part(lowering, lowering->work->step->outputs_at));
}

static void emit_norm(gpu_lowering *lowering, const norm_op *norm, gpu_address result) {
    const bool is_normed = norm->norm.kind != NORM_NONE;
    const norm_arguments a = {.row_count = gpu_row_count(lowering, norm->input),
                              .source = gpu_operand(lowering, norm->input),
                              .result = result,
                              .gain = is_normed ? gpu_weight_address(norm->norm.gain) : 0,
                              .bias = is_normed ? gpu_weight_address(norm->norm.bias) : 0,
                              .gate = gpu_operand(lowering, norm->gate),
                              .residual = gpu_operand(lowering, norm->residual),
                              .source_stride = gpu_stride(lowering, norm->input),
                              .gate_stride = gpu_stride(lowering, norm->gate),
                              .residual_stride = gpu_stride(lowering, norm->residual),
                              .width = norm->group,
                              .vectors = norm->input.width / norm->group,
                              .team = team_for(norm->group, NORM_HELD / 4),
                              .kind = norm->norm.kind,
                              .epsilon = norm->norm.epsilon};
    const size_t vectors = (size_t)gpu_max_rows(lowering, norm->input) * a.vectors;
    const size_t groups = DIVIDE_UP(vectors * a.team, GROUP_THREADS);
    const uint offsets = norm->input.offset | norm->gate.offset | norm->residual.offset;
    const bool is_aligned =
        (offsets | a.source_stride | a.gate_stride | a.residual_stride | a.width) % 4 == 0;
    if (a.kind == NORM_RMS && a.gain && !a.bias && !(a.gate && a.residual) && is_aligned) {
        EMIT(lowering, norm_plain, a, groups, 1, 1);
    } else {
        EMIT(lowering, norm_rows, a, groups, 1, 1);
    }
}

void lower_norm(gpu_lowering *lowering) {
    emit_norm(lowering, &lowering->node->norm, gpu_operand(lowering, lowering->node->out));
}

gpu_address gpu_normalise(gpu_lowering *lowering, operand input, norm_spec norm) {
    const gpu_address result =
        gpu_take_scratch(lowering, sizeof(float) * input.width * gpu_max_rows(lowering, input));
    emit_norm(lowering, &(norm_op){input, norm, .group = input.width}, result);
    return result;
}

route_arguments describe_route(const gpu_lowering *lowering, const op *node) {
    const operand out = node->out;
    const route_op *route = &node->route;
    return (route_arguments){.row_count = gpu_row_count(lowering, out),
                             .logits = gpu_operand(lowering, route->logits),
                             .bias = gpu_weight_address(route->bias),
                             .result = gpu_operand(lowering, out),
                             .logits_stride = gpu_stride(lowering, route->logits),
                             .experts = route->logits.width,
                             .used = route->used,
                             .is_sigmoid = route->sigmoid,
                             .is_normalised = route->normalise,
                             .groups = route->groups,
                             .groups_used = route->groups_used,
                             .group_top = route->group_top,
                             .team = MIN_OF(GROUP_THREADS / team_for(route->logits.width, 1), 4),
                             .scale = route->scale};
}

void lower_route(gpu_lowering *lowering) {
    const operand out = lowering->node->out;
    const route_arguments a = describe_route(lowering, lowering->node);
    if (a.experts <= GROUP_THREADS && is_plain_route(&lowering->node->route)) {
        EMIT(lowering, route_few, a, gpu_max_rows(lowering, out), 1, 1);
    } else {
        EMIT(lowering, route_rows, a, gpu_max_rows(lowering, out), 1, 1);
    }
}

void lower_pick(gpu_lowering *lowering) {
    const operand out = lowering->node->out;
    const pick_op *pick = &lowering->node->pick;
    const size_t rows = gpu_max_rows(lowering, out),
                 slices = DIVIDE_UP(pick->logits.width, PICK_SLICE);
    pick_arguments a = {.row_count = gpu_row_count(lowering, out),
                        .outputs = step_part(lowering, lowering->work->step->outputs_at),
                        .logits = gpu_operand(lowering, pick->logits),
                        .result = gpu_operand(lowering, out),
                        .logits_stride = gpu_stride(lowering, pick->logits),
                        .width = pick->logits.width,
                        .slices = slices,
                        .count = pick->count};
    a.maxima = gpu_take_scratch(lowering, sizeof(float) * rows * slices * PICK_SLICE / PICK_BUCKET);
    a.totals = gpu_take_scratch(lowering, sizeof(float) * rows * slices * 2);
    EMIT(lowering, pick_slices, a, rows, slices, 1);
    EMIT(lowering, pick_finish, a, rows, a.count ? 2 : 1, 1);
}
