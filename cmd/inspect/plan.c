/* --plan: what would run on which device. No weight is loaded. */
#include <string.h>

#include "base/memory.h"
#include "common/model_options.h"
#include "inspect/inspect.h"
#include "inspect/show.h"

static bool is_like(ingot_op_info op, ingot_op_info other) {
    return !strcmp(op.kind, other.kind) && !strcmp(op.device, other.device);
}

static void print_layers(int first, int last, int layers) {
    if (first < 0) fputs(" input", stdout);
    const int low = MAX_OF(first, 0), high = MIN_OF(last, layers - 1);
    if (low <= high) printf(low < high ? " %d-%d" : " %d", low, high);
    if (last == layers) fputs(" output", stdout);
}

/* The layers in which op `index`'s device runs that kind of op, unless an earlier op told them. */
static void print_kind(const ingot_model *model, int index) {
    const ingot_op_info sample = ingot_model_op(model, index);
    for (int i = 0; i < index; i++) {
        if (is_like(ingot_model_op(model, i), sample)) return;
    }
    const int layers = ingot_model_describe(model)->layers;
    int first = sample.layer, last = sample.layer;
    printf("  %-11s", sample.kind);
    for (int i = index; i < ingot_model_op_count(model); i++) {
        const ingot_op_info op = ingot_model_op(model, i);
        if (!is_like(op, sample)) continue;
        if (op.layer > last + 1) {
            print_layers(first, last, layers);
            first = op.layer;
        }
        last = op.layer;
    }
    print_layers(first, last, layers);
    putchar('\n');
}

static void report_device(const ingot_model *model, const ingot_device_info *device, json_t *list) {
    int ops = 0;
    uint64_t bytes = 0;
    for (int i = 0; i < ingot_model_op_count(model); i++) {
        const ingot_op_info op = ingot_model_op(model, i);
        if (strcmp(op.device, device->name)) continue;
        ops++;
        bytes += op.weight_bytes;
    }
    if (!ops) return;
    if (list) {
        cli_json_add(list,
                     json_pack("{s:s, s:o, s:i, s:I, s:I}", "name", device->name, "description",
                               cli_json_string(device->description), "ops", ops, "weight_bytes",
                               (json_int_t)bytes, "free_bytes", (json_int_t)device->free_bytes));
        return;
    }
    show_line("%s (%s): %d ops, %s of weights, %s free", device->name, device->description, ops,
              show_bytes(bytes).text, show_bytes(device->free_bytes).text);
    for (int i = 0; i < ingot_model_op_count(model); i++) {
        if (!strcmp(ingot_model_op(model, i).device, device->name)) print_kind(model, i);
    }
}

static json_t *ops_to_json(const ingot_model *model) {
    json_t *ops = json_array();
    for (int i = 0; i < ingot_model_op_count(model); i++) {
        const ingot_op_info op = ingot_model_op(model, i);
        cli_json_add(ops, json_pack("{s:s, s:i, s:o, s:s, s:I}", "kind", op.kind, "layer", op.layer,
                                    "weight", cli_json_string(op.weight), "device", op.device,
                                    "weight_bytes", (json_int_t)op.weight_bytes));
    }
    return ops;
}

void report_plan(const inspection *self) {
    ingot_model_options options = self->options;
    options.plan_only = true;
    ingot_model *model = cli_load_model(self->path, &options);
    const int fallback_ops = ingot_model_describe(model)->fallback_ops;
    json_t *devices = self->json ? json_array() : NULL;
    const ingot_device_info *device;
    for (int i = 0; (device = ingot_model_device(model, i)); i++)
        report_device(model, device, devices);
    if (self->json) {
        cli_json_put(self->json, "plan",
                     json_pack("{s:o, s:i, s:o}", "devices", devices, "fallback_ops", fallback_ops,
                               "ops", ops_to_json(model)));
    } else if (fallback_ops) {
        show_line("%d ops fall back to the CPU: a GPU declined them or had no room", fallback_ops);
    }
    ingot_model_free(model);
}
