/* Preparing a plan, and running it on all threads. */
#include <stdlib.h>
#include <string.h>

#include "cpu/matrix.h"
#include "ref/host.h"

enum {
    VICTIMS = 4,     /* threads whose items one thread may take, itself first */
    SHORT_STEP = 128 /* tokens */
};

typedef struct {
    program work;
    cpu_device *device;
    size_t angle_floats; /* in each table */
    const weight *tied;
    bool is_settled;
    float *tables[]; /* by op */
} cpu_plan;

static cpu_op *const functions[OP_KIND_COUNT] = {
    [OP_EMBED] = cpu_embed,   [OP_SELECT] = cpu_select, [OP_NORM] = cpu_norm,
    [OP_MATMUL] = cpu_matmul, [OP_MAP] = cpu_map,       [OP_ROPE_STORE] = cpu_rope_store,
    [OP_ATTEND] = cpu_attend, [OP_ROUTE] = cpu_route,   [OP_EXPERTS] = cpu_experts,
    [OP_CONV] = cpu_conv,     [OP_DELTA] = cpu_delta,   [OP_SCAN] = cpu_scan,
    [OP_PICK] = cpu_pick};

/* Each thread has a run of consecutive items, so that it reads memory in one long stream and
 * counts on a cache line of its own. Once that is done, it helps its neighbours. */
bool cpu_next_items(cpu_worker *worker, int count, int most, int *item, int *last) {
    for (; worker->victim < MIN_OF(VICTIMS, worker->threads); worker->victim++) {
        const int owner = (worker->thread + worker->victim) % worker->threads;
        const int first = (int)DIVIDE_UP((int64_t)count * owner, worker->threads);
        const int end = (int)DIVIDE_UP((int64_t)count * (owner + 1), worker->threads);
        if (end - first <= (worker->victim > 0)) continue;
        atomic_int *taken = &worker->device->counters[owner].stages[worker->stage % 2].taken;
        const int left = end - first - atomic_load_explicit(taken, memory_order_relaxed);
        if (left <= 0) continue;
        const int size = MAX_OF(1, MIN_OF(most, left / 2));
        *item = first + atomic_fetch_add_explicit(taken, size, memory_order_relaxed);
        *last = MIN_OF(end, *item + size) - 1;
        if (*item < end) return true;
    }
    return false;
}

void cpu_end_stage(cpu_worker *worker) {
    worker->stage++;
    worker->victim = 0;
    atomic_int *next = &worker->device->counters[worker->thread].stages[worker->stage % 2].taken;
    atomic_store_explicit(next, 0, memory_order_relaxed);
    threads_barrier(worker->device->pool);
}

static cpu_worker new_worker(const cpu_plan *plan, int thread, uint8_t *shared, uint8_t *own) {
    cpu_worker worker = {.ref.work = &plan->work,
                         .kernels = plan->device->kernels,
                         .device = plan->device,
                         .tied = plan->tied,
                         .thread = thread,
                         .threads = threads_count(plan->device->pool),
                         .shared.base = shared,
                         .own.base = own};
    for (int i = 0; i < ANGLE_TABLES; i++)
        worker.angles[i] = arena_take(&worker.shared, plan->angle_floats, sizeof(float));
    return worker;
}

/* Makes the device's scratch large enough for this plan too. */
static bool reserve_scratch(const cpu_plan *plan, ingot_error *error) {
    const program *work = &plan->work;
    cpu_device *cpu = plan->device;
    size_t shared = cpu->shared_bytes, own = cpu->own_bytes;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        cpu_worker worker = new_worker(plan, 0, NULL, NULL);
        worker.is_sizing = true;
        worker.ref.rows =
            work->values[node->out.value].per_output ? work->max_outputs : work->max_tokens;
        if (worker.ref.rows) functions[node->kind](&worker, node);
        shared = MAX_OF(shared, worker.shared.used);
        own = MAX_OF(own, worker.own.used);
    }
    if (cpu->scratch && shared == cpu->shared_bytes && own == cpu->own_bytes) return true;
    device_buffer *scratch =
        cpu_allocate(&cpu->base, shared + own * threads_count(cpu->pool), error);
    if (!scratch) return false;
    host_release(&cpu->base, cpu->scratch);
    cpu->scratch = scratch;
    cpu->shared_bytes = shared;
    cpu->own_bytes = own;
    return true;
}

static bool transpose_tables(cpu_plan *plan, ingot_error *error) {
    for (int i = 0; i < plan->work.op_count; i++) {
        const weight *table = cpu_column_table(&plan->work.ops[i]);
        if (!table) continue;
        const int width = plan->work.ops[i].out.width;
        const int depth = (int)((int64_t)table->rows * table->columns / width);
        plan->tables[i] = memory_new((size_t)width * depth, sizeof(float), error);
        if (!plan->tables[i]) return false;
        plan->device->kernels->transpose(table->data, depth * sizeof(float), width, depth,
                                         plan->tables[i], width * sizeof(float));
    }
    return true;
}

static const weight *find_tied(const program *work) {
    const weight *table = NULL;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        if (node->kind == OP_EMBED && !table) table = node->embed.table;
        if (node->kind == OP_MATMUL && node->matmul.fine_input && table &&
            node->matmul.parts[0].matrix->data == table->data)
            return node->matmul.parts[0].matrix;
    }
    return NULL;
}

void *cpu_prepare(device *self, const program *work, ingot_error *error) {
    cpu_plan *plan = memory_new(1, sizeof *plan + work->op_count * sizeof plan->tables[0], error);
    if (!plan) return NULL;
    plan->work = *work;
    plan->tied = find_tied(work);
    plan->device = (cpu_device *)self;
    for (const op *node = work->ops; node < work->ops + work->op_count; node++) {
        if (node->kind != OP_ROPE_STORE) continue;
        const size_t floats = 2 * (size_t)node->rope_store.rope.width * work->max_tokens;
        plan->angle_floats = MAX_OF(plan->angle_floats, floats);
    }
    if (transpose_tables(plan, error) && reserve_scratch(plan, error)) return plan;
    cpu_free_plan(self, plan);
    return NULL;
}

void cpu_free_plan(device *self, void *opaque) {
    (void)self;
    cpu_plan *plan = opaque;
    for (int i = 0; plan && i < plan->work.op_count; i++) free(plan->tables[i]);
    free(plan);
}

static void run_thread(void *context, int thread) {
    const cpu_plan *plan = context;
    const program *work = &plan->work;
    uint8_t *scratch = plan->device->scratch->host;
    cpu_worker worker =
        new_worker(plan, thread, scratch,
                   scratch + plan->device->shared_bytes + thread * plan->device->own_bytes);
    const size_t kept = worker.shared.used;
    for (int i = 0; i < work->op_count; i++) {
        const op *node = &work->ops[i];
        const bool per_output = work->values[node->out.value].per_output;
        worker.ref.rows = per_output ? work->step->output_count : work->step->token_count;
        if (!worker.ref.rows) continue;
        worker.shared.used = kept;
        worker.own.used = 0;
        worker.table = plan->tables[i];
        functions[node->kind](&worker, node);
        cpu_end_stage(&worker);
    }
}

static void settle_matrices(cpu_plan *plan) {
    for (int i = 0; i < plan->work.op_count; i++) {
        const weight *weights[OP_MAX_WEIGHTS];
        for (int n = op_weights(&plan->work.ops[i], weights); n--;)
            if (weights[n]->role == WEIGHT_MATRIX)
                matrix_settle(plan->device, weights[n]->resident);
    }
    plan->is_settled = true;
}

bool cpu_run(device *self, void *opaque, ingot_error *error) {
    (void)error;
    cpu_device *cpu = (cpu_device *)self;
    cpu_plan *plan = opaque;
    /* A short first step may be the only one, and then a copy of the weights would never pay. */
    if (!plan->is_settled && (cpu->has_run || plan->work.step->token_count > SHORT_STEP))
        settle_matrices(plan);
    cpu->has_run = true;
    for (int thread = 0; thread < threads_count(cpu->pool); thread++)
        atomic_store_explicit(&cpu->counters[thread].stages[0].taken, 0, memory_order_relaxed);
    threads_run(cpu->pool, run_thread, plan);
    return true;
}
