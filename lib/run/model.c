/* Loading a model: compile, place, upload. */
#include "run/model.h"

#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "base/memory.h"
#include "graph/layout.h"
#include "graph/place.h"

/* With no context given, a GPU keeps room for this much, and a session takes what is left. */
enum { CONTEXT_TO_FIT = 4096 };

ingot_model_options ingot_default_model_options(void) {
    return (ingot_model_options){
        .devices = "auto", .gpu_layers = -1, .capacity = ingot_default_capacity()};
}

static bool load_weights(ingot_model *model, ingot_error *error) {
    const graph *g = &model->graph;
    for (const op *node = g->ops; node < g->ops + g->op_count; node++) {
        device *target = model->devices.items[node->device];
        const weight *weights[OP_MAX_WEIGHTS];
        const int count = op_weights(node, weights);
        for (int i = 0; i < count; i++) {
            weight *record = (weight *)weights[i];
            record->resident = target->backend->load_weight(target, record, error);
            if (!record->resident) return FAIL_WITHIN(error, "tensor %s", record->name);
        }
    }
    model->is_loaded = true;
    return true;
}

static void free_weights(ingot_model *model) {
    const graph *g = &model->graph;
    for (size_t i = 0; i < g->op_count; i++) {
        const op *node = &g->ops[i];
        device *target = model->devices.items[node->device];
        const weight *weights[OP_MAX_WEIGHTS];
        for (int n = op_weights(node, weights); n--;) {
            if (weights[n]->resident) target->backend->free_weight(target, weights[n]->resident);
        }
    }
}

static uint64_t bytes_read_for_token(const op *node) {
    const weight *weights[OP_MAX_WEIGHTS];
    uint64_t bytes = 0;
    for (int n = op_weights(node, weights); n--;) {
        bytes += node->kind == OP_EMBED ? weights[n]->row_bytes : weight_bytes(weights[n]);
    }
    if (node->kind != OP_EXPERTS) return bytes;
    return bytes / node->experts.gate.matrices->count * node->experts.used;
}

static void describe_placement(ingot_model *model) {
    const graph *g = &model->graph;
    bool is_used[INGOT_MAX_DEVICES + 1] = {0};
    for (const op *node = g->ops; node < g->ops + g->op_count; node++) {
        is_used[node->device] = true;
        model->info.bytes_per_token += bytes_read_for_token(node);
        if (node->kind == OP_EMBED && node->embed.positions) {
            model->context_limit = node->embed.positions->rows;
        }
    }
    char *end = model->device_names;
    for (int i = 0; i < model->devices.count; i++) {
        if (!is_used[i]) continue;
        if (end != model->device_names) *end++ = ',';
        end = stpcpy(end, model->devices.items[i]->info.name);
    }
    model->info.devices = model->device_names;
    model->info.threads = model->devices.threads;
    model->info.is_recurrent = g->state_count > 0;
    model->info.has_window = layout_window(g) > 0;
}

bool model_deploy(ingot_model *model, const ingot_model_options *options, ingot_error *error) {
    model->warnings = options->warnings;
    model->is_unfused = options->unfused;
    placement request = {
        .layers = model->info.layers, .options = options, .capacity = options->capacity};
    if (!request.capacity.context) {
        request.capacity.context = MIN_OF(model->info.trained_context, CONTEXT_TO_FIT);
    }
    if (!model_resolve_capacity(model, &request.capacity, error)) return false;
    if (!model->borrows_devices && !devices_open(options, &model->devices, error)) return false;
    request.devices = model->devices.items;
    request.device_count = model->devices.count;
    model->info.fallback_ops = graph_place(&model->graph, &request);
    if (model->graph.failed) {
        *error = model->graph.error;
        return false;
    }
    describe_placement(model);
    return options->plan_only || load_weights(model, error);
}

ingot_model *ingot_model_load(const char *path, const ingot_model_options *options,
                              ingot_error *error) {
    ingot_model *model = memory_new(1, sizeof *model, error);
    if (!model) return NULL;
    model->file = ingot_gguf_open(path, 0, error);
    if (model->file) {
        if (arch_compile(model->file, options, &model->graph, &model->info, error) &&
            model_deploy(model, options, error)) {
            return model;
        }
        error_prefix(error, "%s", path);
    }
    ingot_model_free(model);
    return NULL;
}

void ingot_model_free(ingot_model *model) {
    if (!model) return;
    free_weights(model);
    if (!model->borrows_devices) devices_close(&model->devices);
    graph_free(&model->graph);
    ingot_gguf_close(model->file);
    free(model);
}

const ingot_gguf *ingot_model_file(const ingot_model *model) { return model->file; }

const ingot_model_info *ingot_model_describe(const ingot_model *model) { return &model->info; }

const ingot_device_info *ingot_model_device(const ingot_model *model, int index) {
    return index < model->devices.count ? &model->devices.items[index]->info : NULL;
}

int ingot_model_op_count(const ingot_model *model) { return (int)model->graph.op_count; }

ingot_op_info ingot_model_op(const ingot_model *model, int index) {
    const op *node = &model->graph.ops[index];
    ingot_op_info info = {op_kind_name(node->kind), "",
                          model->devices.items[node->device]->info.name, node->layer, 0};
    const weight *weights[OP_MAX_WEIGHTS];
    for (int n = op_weights(node, weights); n--;) {
        if (weights[n]->role != WEIGHT_VECTOR) info.weight = weights[n]->name;
        info.weight_bytes += weight_bytes(weights[n]);
    }
    return info;
}

bool ingot_model_bandwidth(ingot_model *model, double *bytes_per_second, ingot_error *error) {
    device *target = model->devices.items[model->graph.ops[model->graph.op_count - 1].device];
    if (!target->backend->measure_bandwidth) {
        return FAIL(error, "%s does not measure its bandwidth", target->info.name);
    }
    return target->backend->measure_bandwidth(target, bytes_per_second, error);
}

bool model_check_ids(const ingot_model *model, const int32_t *ids, size_t count,
                     ingot_error *error) {
    const int vocabulary = model->info.vocabulary;
    for (size_t i = 0; i < count; i++) {
        if (ids[i] >= 0 && ids[i] < vocabulary) continue;
        return FAIL(error, "token %d is outside the model's vocabulary of %d", ids[i], vocabulary);
    }
    return true;
}
