/* EXPERTS. The step's choices are sorted by expert, so that each expert is read once. A choice is
 * row × used + rank, and its place is its index in the sorted order. */
#include <string.h>

#include "cpu/product.h"

enum { SUM_COLUMNS = 512 };

typedef struct {
    int expert, first, rows; /* `first` is a place */
} expert_batch;

/* Every thread sorts for itself, which takes less time than a barrier. */
typedef struct {
    cpu_worker *worker;
    const op *node;
    int choices, batch_count;
    int *choice_at, *place_of;
    expert_batch *batches;
    float *hidden, *results; /* by place */
    product_scratch scratch;
} expert_work;

static int expert_of(const expert_work *work, int choice) {
    const experts_op *experts = &work->node->experts;
    return (int)ref_row(&work->worker->ref, experts->routing,
                        choice / experts->used)[choice % experts->used];
}

static void sort_choices(expert_work *work) {
    const int experts = work->node->experts.up.matrices->count;
    int next[OP_MAX_EXPERTS];
    memset(next, 0, experts * sizeof next[0]);
    for (int choice = 0; choice < work->choices; choice++) next[expert_of(work, choice)]++;
    for (int expert = 0, first = 0; expert < experts; expert++) {
        const int count = next[expert];
        next[expert] = first;
        for (int done = 0; done < count; done += BATCH_ROWS)
            work->batches[work->batch_count++] =
                (expert_batch){expert, first + done, MIN_OF(BATCH_ROWS, count - done)};
        first += count;
    }
    for (int choice = 0; choice < work->choices; choice++) {
        work->place_of[choice] = next[expert_of(work, choice)]++;
        work->choice_at[work->place_of[choice]] = choice;
    }
}

static const float *input_row(const void *opaque, int place) {
    const expert_work *work = opaque;
    const experts_op *experts = &work->node->experts;
    return ref_row(&work->worker->ref, experts->input, work->choice_at[place] / experts->used);
}

static const float *hidden_row(const void *opaque, int place) {
    const expert_work *work = opaque;
    return work->hidden + (size_t)place * work->node->experts.up.matrices->rows;
}

static product_factor factor_of(const expert_part *part, const product_input *input, int expert) {
    const size_t rows = part->matrices->rows;
    return (product_factor){part->matrices->resident, input,
                            part->scales ? ref_floats(part->scales)[expert] : 1,
                            part->biases ? ref_floats(part->biases) + expert * rows : NULL};
}

/* Multiplies by `gate` and `up` if there is an `up_input`, and otherwise by `down`. */
static void multiply_batches(const expert_work *work, const input_set *inputs,
                             const product_input *input, const product_input *up_input,
                             float *out) {
    const experts_op *experts = &work->node->experts;
    const expert_part *part = up_input ? &experts->gate : &experts->down;
    const int panels = ((const cpu_matrix *)part->matrices->resident)->panels;
    const int most = product_most_panels(DIVIDE_UP(work->choices, work->batch_count));
    for (int item = 0, last = -1;
         item <= last ||
         cpu_next_items(work->worker, work->batch_count * panels, most, &item, &last);) {
        const expert_batch *batch = &work->batches[item / panels];
        product job = {.first = factor_of(part, input, batch->expert),
                       .stack = batch->expert,
                       .first_row = inputs->rows == 1 ? 0 : batch->first,
                       .rows = batch->rows,
                       .act = up_input ? experts->act : ACT_NONE,
                       .out = out + (size_t)batch->first * part->matrices->rows,
                       .out_stride = part->matrices->rows};
        if (up_input) job.second = factor_of(&experts->up, up_input, batch->expert);
        item += product_panels(work->worker->kernels, &work->scratch, &job, item % panels,
                               last + 1 - item);
    }
    cpu_end_stage(work->worker);
}

static void sum_results(const expert_work *work, int row, int column) {
    const cpu_worker *worker = work->worker;
    const experts_op *experts = &work->node->experts;
    const int width = work->node->out.width, count = MIN_OF(SUM_COLUMNS, width - column);
    const float *shares = ref_row(&worker->ref, experts->routing, row) + experts->used;
    const int *places = work->place_of + row * experts->used;
    float *out = ref_row(&worker->ref, work->node->out, row) + column;
    for (int rank = 0; rank < experts->used; rank++) {
        worker->kernels->blend(work->results + (size_t)places[rank] * width + column, shares[rank],
                               rank ? out : NULL, 1, out, count);
    }
    if (experts->residual.value)
        worker->kernels->blend(out, 1, ref_row(&worker->ref, experts->residual, row) + column, 1,
                               out, count);
    const size_t hidden = experts->up.matrices->rows;
    for (int rank = 0; experts->hidden.value && column == 0 && rank < experts->used; rank++) {
        memcpy(ref_row(&worker->ref, experts->hidden, row) + rank * hidden,
               hidden_row(work, places[rank]), hidden * sizeof(float));
    }
}

void cpu_experts(cpu_worker *worker, const op *node) {
    const experts_op *experts = &node->experts;
    const int rows = worker->ref.rows, hidden = experts->up.matrices->rows;
    expert_work work = {.worker = worker, .node = node, .choices = rows * experts->used};
    work.choice_at = arena_take(&worker->own, work.choices, sizeof(int));
    work.place_of = arena_take(&worker->own, work.choices, sizeof(int));
    work.batches = arena_take(&worker->own, work.choices, sizeof(expert_batch));
    work.hidden = arena_take(&worker->shared, work.choices, hidden * sizeof(float));
    work.results = arena_take(&worker->shared, work.choices, node->out.width * sizeof(float));
    work.scratch = product_take_scratch(worker, node);
    if (!worker->is_sizing) sort_choices(&work);

    /* A single token's experts all read one row. */
    const bool is_single = rows == 1 && work.batch_count == work.choices;
    input_set inputs, hiddens;
    inputs_start(worker, &inputs, is_single ? 1 : work.choices, experts->up.matrices->columns);
    inputs_start(worker, &hiddens, work.choices, hidden);
    const product_input *gate = inputs_add(worker, &inputs, experts->gate.matrices, false);
    const product_input *up = inputs_add(worker, &inputs, experts->up.matrices, false);
    const product_input *down = inputs_add(worker, &hiddens, experts->down.matrices, false);
    if (worker->is_sizing) return;

    inputs_fill(worker, &inputs, NULL, input_row, &work);
    multiply_batches(&work, &inputs, gate, up, work.hidden);
    inputs_fill(worker, &hiddens, NULL, hidden_row, &work);
    multiply_batches(&work, &hiddens, down, NULL, work.results);
    const int pieces = DIVIDE_UP(node->out.width, SUM_COLUMNS);
    for (int item; cpu_next_item(worker, rows * pieces, &item);)
        sum_results(&work, item / pieces, item % pieces * SUM_COLUMNS);
}
