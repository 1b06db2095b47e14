/* Ops that work on each row alone, with no matrix. */
#include <string.h>

#include "cpu/matrix.h"
#include "cpu/place.h"

enum { PICK_PIECE = 4096, PICK_RUN = 128 }; /* logits */

/* Reading a tied table from its packed copy keeps the file's pages out of memory. That copy is
 * exact, since it is the output matrix. */
static void read_embedding(const cpu_worker *worker, const weight *table, int id, float *out) {
    const cpu_kernels *kernels = worker->kernels;
    const cpu_matrix *copy =
        worker->tied && worker->tied->data == table->data ? worker->tied->resident : NULL;
    if (copy && copy->state == MATRIX_PACKED)
        place_read_row(kernels, &copy->format,
                       matrix_panel(kernels, copy, 0, id / kernels->panel_rows, NULL),
                       table->columns, id % kernels->panel_rows, out);
    else
        ref_weight_row(table, 0, id, out);
}

void cpu_embed(cpu_worker *worker, const op *node) {
    const embed_op *embed = &node->embed;
    const int width = node->out.width;
    float *position = embed->positions ? arena_take(&worker->own, width, sizeof(float)) : NULL;
    for (int row; !worker->is_sizing && cpu_next_item(worker, worker->ref.rows, &row);) {
        const step_token *token = &step_tokens(worker->ref.work->step)[row];
        float *out = ref_row(&worker->ref, node->out, row);
        read_embedding(worker, embed->table, token->id, out);
        if (position) ref_weight_row(embed->positions, 0, token->position, position);
        worker->kernels->blend(out, embed->scale, position, 1, out, width);
    }
}

void cpu_select(cpu_worker *worker, const op *node) {
    for (int row; !worker->is_sizing && cpu_next_item(worker, worker->ref.rows, &row);) {
        const int token = step_outputs(worker->ref.work->step)[row].token;
        memcpy(ref_row(&worker->ref, node->out, row),
               ref_row(&worker->ref, node->select.input, token), node->out.width * sizeof(float));
    }
}

void cpu_norm(cpu_worker *worker, const op *node) {
    const norm_op *norm = &node->norm;
    const int width = node->out.width;
    for (int row; !worker->is_sizing && cpu_next_item(worker, worker->ref.rows, &row);) {
        const float *in = ref_row(&worker->ref, norm->input, row);
        const float *residual = cpu_optional_row(worker, norm->residual, row);
        float *out = ref_row(&worker->ref, node->out, row);
        for (int at = 0; at < width; at += norm->group)
            worker->kernels->normalise(&norm->norm, in + at, out + at, norm->group);
        if (norm->gate.value)
            worker->kernels->map(ACT_SILU, 0, ref_row(&worker->ref, norm->gate, row), out, residual,
                                 out, width);
        else if (residual)
            worker->kernels->blend(out, 1, residual, 1, out, width);
    }
}

void cpu_map(cpu_worker *worker, const op *node) {
    const map_op *map = &node->map;
    const int width = node->out.width;
    for (int row; !worker->is_sizing && cpu_next_item(worker, worker->ref.rows, &row);) {
        const float *in = ref_row(&worker->ref, map->input, row);
        float *out = ref_row(&worker->ref, node->out, row);
        if (map->input.width == 1) {
            for (int at = 0; at < width; at++) out[at] = in[0];
            in = out;
        }
        worker->kernels->map(map->act, map->softcap, in, cpu_optional_row(worker, map->factor, row),
                             cpu_optional_row(worker, map->addend, row), out, width);
        if (map->scale != 1) worker->kernels->blend(out, map->scale, NULL, 0, out, width);
    }
}

void cpu_route(cpu_worker *worker, const op *node) {
    for (int row; !worker->is_sizing && cpu_next_item(worker, worker->ref.rows, &row);) {
        ref_route_row(&node->route, ref_row(&worker->ref, node->route.logits, row),
                      ref_row(&worker->ref, node->out, row));
    }
}

typedef struct {
    float top, sum; /* the sum of exp(logit - top), or NaN if a logit is not finite */
} pick_piece;

static pick_piece measure_piece(const cpu_kernels *kernels, const float *logits, int count) {
    static const float zeros[PICK_PIECE];
    const float top = kernels->largest(logits, count);
    return (pick_piece){
        top, kernels->exponentials(logits, top, count) + kernels->dot(logits, zeros, count)};
}

/* Puts logits [first, end) in their places among the `count` best pairs so far. */
static void insert_logits(const float *logits, int first, int end, float *pairs, int count) {
    for (int id = first; id < end; id++) {
        int place = MIN_OF(id, count);
        for (; place > 0 && pairs[2 * place - 1] < logits[id]; place--)
            if (place < count) memcpy(pairs + 2 * place, pairs + 2 * place - 2, 2 * sizeof(float));
        if (place == count) continue;
        pairs[2 * place] = (float)id;
        pairs[2 * place + 1] = logits[id];
    }
}

static void pick_row(const cpu_worker *worker, const op *node, int row, const pick_piece *pieces) {
    const int width = node->pick.logits.width, count = node->pick.count;
    const int target = step_outputs(worker->ref.work->step)[row].target;
    const float *logits = ref_row(&worker->ref, node->pick.logits, row);
    float *out = ref_row(&worker->ref, node->out, row), *pairs = out + PICK_PAIRS, top = -INFINITY;
    double sum = 0;
    for (int i = 0; i < DIVIDE_UP(width, PICK_PIECE); i++) top = fmaxf(top, pieces[i].top);
    for (int i = 0; i < DIVIDE_UP(width, PICK_PIECE); i++)
        sum += pieces[i].sum * expf(pieces[i].top - top);
    out[PICK_LOG_SUM] = (float)(top + log(sum));
    out[PICK_TARGET] = target < 0 ? 0 : logits[target];
    for (int first = 0; count && first < width; first += PICK_RUN) {
        const int length = MIN_OF(PICK_RUN, width - first);
        if (first < count ||
            (pieces[first / PICK_PIECE].top > pairs[2 * count - 1] &&
             worker->kernels->largest(logits + first, length) > pairs[2 * count - 1]))
            insert_logits(logits, first, first + length, pairs, count);
    }
}

void cpu_pick(cpu_worker *worker, const op *node) {
    const int width = node->pick.logits.width, per_row = DIVIDE_UP(width, PICK_PIECE);
    const int rows = worker->ref.rows;
    pick_piece *pieces = arena_take(&worker->shared, (size_t)rows * per_row, sizeof *pieces);
    if (worker->is_sizing) return;
    for (int item; cpu_next_item(worker, rows * per_row, &item);) {
        const int first = item % per_row * PICK_PIECE;
        const float *logits = ref_row(&worker->ref, node->pick.logits, item / per_row);
        pieces[item] =
            measure_piece(worker->kernels, logits + first, MIN_OF(PICK_PIECE, width - first));
    }
    cpu_end_stage(worker);
    for (int row; cpu_next_item(worker, rows, &row);)
        pick_row(worker, node, row, pieces + row * per_row);
}
