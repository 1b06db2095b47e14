#include "graph/place.h"

#include <stdlib.h>

#include "base/memory.h"
#include "graph/layout.h"
#include "graph/split.h"

/* Left free on a GPU for the driver's own needs and the kernels' scratch space. */
#define GPU_MARGIN ((uint64_t)512 << 20)
#define MARGIN_FOR_SCRATCH (GPU_MARGIN / 4)
/* Drivers give a buffer of more than half of this size whole pages of its own. */
#define GPU_PAGE ((uint64_t)2 << 20)
#define MIB(bytes) ((double)(bytes) / (1 << 20))

/* A layer, or the output after the last one. The embedding goes with the first layer. */
typedef struct {
    uint64_t dense_bytes, expert_bytes;
    int device;
} unit;

typedef struct {
    const placement *request;
    unit *units;
    int unit_count;
    uint64_t step_bytes;
    int first_gpu_unit;   /* units before it run on the host */
    int first_gpu_expert; /* so do the experts of units before this one */
    uint64_t needed[INGOT_MAX_DEVICES + 1];
} fitting;

uint64_t place_budget(const device *target, const device *host) {
    const uint64_t free_bytes = (target->info.total_bytes ? target : host)->info.free_bytes;
    return free_bytes - (target == host ? 0 : MIN_OF(GPU_MARGIN, free_bytes / 4));
}

static uint64_t allocated(uint64_t bytes) {
    return bytes > GPU_PAGE / 2 ? ROUND_UP(bytes, GPU_PAGE) : bytes;
}

static uint64_t padded_bytes(const weight *source, int column_multiple) {
    if (source->role != WEIGHT_MATRIX || !column_multiple) return weight_bytes(source);
    return ingot_type_bytes(source->type, ROUND_UP((size_t)source->columns, column_multiple)) *
           source->rows * source->count;
}

uint64_t place_gpu_op_bytes(const graph *g, const ingot_capacity *capacity, const op *node,
                            int column_multiple) {
    const weight *weights[OP_MAX_WEIGHTS];
    uint64_t bytes = allocated(layout_op_memory(g, capacity, node));
    for (int n = op_weights(node, weights); n--;)
        bytes += allocated(padded_bytes(weights[n], column_multiple));
    return bytes;
}

/* For each token: a product's prepared input, or what each of its experts gives. */
static uint64_t scratch_floats(const op *node) {
    if (node->kind == OP_MATMUL) return node->matmul.input.width;
    if (node->kind != OP_EXPERTS) return 0;
    return (uint64_t)node->experts.used * (node->out.width + node->experts.gate.matrices->rows);
}

uint64_t place_gpu_step_bytes(const graph *g, const ingot_capacity *capacity) {
    uint64_t floats = 0;
    for (size_t i = 0; i < g->op_count; i++) floats = MAX_OF(floats, scratch_floats(&g->ops[i]));
    /* Twice, since plans for smaller batches may keep scratch of their own. */
    const uint64_t scratch = 2 * sizeof(float) * floats * capacity->batch;
    return layout_activation_bytes(g, capacity) + scratch - MIN_OF(scratch, MARGIN_FOR_SCRATCH);
}

static uint64_t budget_of(const fitting *fit, int index) {
    return place_budget(fit->request->devices[index], fit->request->devices[0]);
}

static void weigh_units(const graph *g, fitting *fit) {
    int multiple = 0;
    for (int i = 1; i < fit->request->device_count; i++) {
        multiple = MAX_OF(multiple, fit->request->devices[i]->backend->column_multiple);
    }
    for (size_t i = 0; i < g->op_count; i++) {
        const op *node = &g->ops[i];
        const uint64_t bytes = place_gpu_op_bytes(g, &fit->request->capacity, node, multiple);
        unit *owner = &fit->units[MAX_OF(node->layer, 0)];
        *(node->kind == OP_EXPERTS ? &owner->expert_bytes : &owner->dense_bytes) += bytes;
    }
}

static uint64_t gpu_bytes(const fitting *fit, int index) {
    const unit *part = &fit->units[index];
    return part->dense_bytes + (index >= fit->first_gpu_expert ? part->expert_bytes : 0);
}

/* Cuts the offloaded units into a run for each GPU. Returns the first GPU overfilled, or 0. */
static int spread_units(fitting *fit) {
    const placement *request = fit->request;
    const int gpus = request->device_count - 1;
    double given = 0, total_share = 0, total_bytes = 0, edge[INGOT_MAX_DEVICES + 1] = {0};
    for (int i = 0; i < gpus; i++) given += request->options->shares[i];
    for (int i = 1; i <= gpus; i++) {
        total_share += given > 0 ? request->options->shares[i - 1] : (double)budget_of(fit, i);
        edge[i] = total_share;
        fit->needed[i] = 0;
    }
    for (int i = fit->first_gpu_unit; i < fit->unit_count; i++) total_bytes += gpu_bytes(fit, i);

    double placed = 0;
    for (int i = 0, gpu = 1; i < fit->unit_count; i++) {
        fit->units[i].device = 0;
        if (i < fit->first_gpu_unit) continue;
        const uint64_t bytes = gpu_bytes(fit, i);
        const double middle = (placed + (double)bytes / 2) / total_bytes * total_share;
        while (gpu < gpus && middle > edge[gpu]) gpu++;
        fit->units[i].device = gpu;
        fit->needed[gpu] += bytes + (fit->needed[gpu] ? 0 : fit->step_bytes);
        placed += (double)bytes;
    }
    for (int i = 1; i <= gpus; i++) {
        if (fit->needed[i] > budget_of(fit, i)) return i;
    }
    return 0;
}

static void report_shortage(graph *g, fitting *fit, int full) {
    const uint64_t needed = fit->needed[full];
    while (spread_units(fit)) fit->first_gpu_unit++;
    GRAPH_FAIL(g,
               "%s needs %.1f MiB and has %.1f MiB to give; -ngl %d would fit, or lower -c, or "
               "leave -ngl out",
               fit->request->devices[full]->info.name, MIB(needed), MIB(budget_of(fit, full)),
               fit->unit_count - fit->first_gpu_unit);
}

/* Experts leave first, since a token reads few of them; then whole layers. */
static void shrink_to_fit(fitting *fit, int full) {
    const uint64_t needed = fit->needed[full];
    while (spread_units(fit)) {
        ++*(fit->first_gpu_expert < fit->unit_count ? &fit->first_gpu_expert
                                                    : &fit->first_gpu_unit);
    }
    int expert_layers = 0;
    for (int i = fit->first_gpu_unit; i < fit->first_gpu_expert; i++) {
        expert_layers += fit->units[i].expert_bytes > 0;
    }
    warning_send(fit->request->options->warnings,
                 "%s would need %.1f MiB and has %.1f MiB to give, so the CPU runs %d layers and "
                 "the experts of %d more",
                 fit->request->devices[full]->info.name, MIB(needed), MIB(budget_of(fit, full)),
                 MIN_OF(fit->first_gpu_unit, fit->request->layers), expert_layers);
}

/* Returns how many ops lack of room sent to the host. */
static int place_layers(graph *g, const placement *request) {
    const ingot_model_options *options = request->options;
    fitting fit = {request, .unit_count = request->layers + 1};
    fit.units = graph_allocate(g, fit.unit_count, sizeof(unit));
    if (!fit.units) return 0;
    weigh_units(g, &fit);
    fit.step_bytes = place_gpu_step_bytes(g, &request->capacity);
    if (options->gpu_layers >= 0)
        fit.first_gpu_unit = MAX_OF(fit.unit_count - options->gpu_layers, 0);
    if (options->cpu_experts) fit.first_gpu_expert = fit.unit_count;

    const int full = spread_units(&fit);
    if (full && options->gpu_layers >= 0) report_shortage(g, &fit, full);
    if (full && options->gpu_layers < 0) shrink_to_fit(&fit, full);

    int evicted = 0;
    for (size_t i = 0; i < g->op_count; i++) {
        op *node = &g->ops[i];
        const int index = MAX_OF(node->layer, 0);
        const bool is_expert = node->kind == OP_EXPERTS;
        node->device = is_expert && index < fit.first_gpu_expert ? 0 : fit.units[index].device;
        evicted += full && !node->device && !(is_expert && options->cpu_experts);
    }
    return evicted;
}

static bool is_accepted(const placement *request, const op *node) {
    const device *target = request->devices[node->device];
    return target->backend->accepts(target, node);
}

static bool split_if_declined(graph *g, const op *node, void *context) {
    const placement *request = context;
    if (!request->options->unfused && is_accepted(request, node)) return false;
    graph_add_split(g, node);
    return true;
}

static int move_declined(graph *g, const placement *request) {
    int moved = 0;
    for (size_t i = 0; i < g->op_count; i++) {
        op *node = &g->ops[i];
        if (is_accepted(request, node)) continue;
        const char *name = request->devices[node->device]->info.name;
        node->device = 0;
        if (!is_accepted(request, node)) {
            GRAPH_FAIL(g, "%s cannot run %s in layer %d", name, op_kind_name(node->kind),
                       node->layer);
        } else if (!moved++) {
            warning_send(request->options->warnings,
                         "%s cannot run %s in layer %d; the CPU runs it and any other such op",
                         name, op_kind_name(node->kind), node->layer);
        }
    }
    return moved;
}

/* All ops of a cache run where it lives: on the earliest device that any of them was given. */
static void place_caches(graph *g) {
    for (size_t i = 0; i < g->cache_count; i++) g->caches[i].device = INGOT_MAX_DEVICES;
    for (const op *node = g->ops; node < g->ops + g->op_count; node++) {
        if (op_state(node) >= 0) g->states[op_state(node)].device = node->device;
        if (op_cache(node) < 0) continue;
        int *owner = &g->caches[op_cache(node)].device;
        *owner = MIN_OF(*owner, node->device);
    }
    for (op *node = g->ops; node < g->ops + g->op_count; node++) {
        if (op_cache(node) >= 0) node->device = g->caches[op_cache(node)].device;
    }
}

static void unshare_weights(graph *g) {
    for (size_t i = 0; i < g->op_count; i++) {
        const weight **fields[OP_MAX_WEIGHTS];
        for (int n = op_weight_fields(&g->ops[i], fields); n--;) {
            *fields[n] = graph_weight(g, **fields[n]);
        }
    }
}

int graph_place(graph *g, const placement *request) {
    int fallback_ops = request->device_count > 1 ? place_layers(g, request) : 0;
    placement context = *request;
    graph_rewrite(g, split_if_declined, &context);
    if (g->failed) return 0;
    fallback_ops += move_declined(g, request);
    place_caches(g);
    unshare_weights(g);
    return fallback_ops;
}
