/* A family's tensors, by name and shape. */
#include <stdio.h>

#include "arch/builder.h"
#include "base/memory.h"

typedef struct {
    char text[sizeof((weight){0}.name)];
} tensor_name;

static tensor_name joined(const char *stem, const char *suffix) {
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s", stem, suffix);
    return name;
}

static tensor_name full_name(const builder *b, const char *name) {
    const bool is_global = name[0] == '/' || layer_of(b) < 0 || layer_of(b) >= b->layers;
    char prefix[24] = "";
    if (!is_global) snprintf(prefix, sizeof prefix, "blk.%d.", layer_of(b));
    return joined(prefix, name + (name[0] == '/'));
}

bool tensor_exists(const builder *b, const char *name) {
    return ingot_gguf_find_tensor(b->file, full_name(b, name).text) != NULL;
}

bool tensor_has_weight(const builder *b, const char *stem) {
    return tensor_exists(b, joined(stem, ".weight").text);
}

int tensor_size(const builder *b, const char *stem, int axis) {
    const ingot_gguf_tensor *tensor =
        ingot_gguf_find_tensor(b->file, full_name(b, joined(stem, ".weight").text).text);
    return tensor && tensor->shape[axis] <= GRAPH_MAX_WIDTH ? (int)tensor->shape[axis] : 0;
}

static const ingot_gguf_tensor *claim(builder *b, const char *name) {
    const ingot_gguf_tensor *tensor = ingot_gguf_find_tensor(b->file, full_name(b, name).text);
    if (tensor) b->is_used[tensor - ingot_gguf_tensor_at(b->file, 0)] = true;
    return tensor;
}

void tensor_ignore(builder *b, const char *name) { claim(b, name); }

void tensor_ignore_linear(builder *b, const char *stem) {
    static const char *const endings[] = {".weight", ".scale", ".input_scale"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) claim(b, joined(stem, endings[i]).text);
}

static bool has_shape(const ingot_gguf_tensor *tensor, const int wanted[3]) {
    for (int i = 0; i < 3; i++) {
        const int64_t size = tensor->shape[i];
        if (wanted[i] ? size != wanted[i] : size < 1 || size > GRAPH_MAX_WIDTH) return false;
    }
    return tensor->shape[3] == 1;
}

static const weight *declare(builder *b, const char *name, weight_role role, int columns, int rows,
                             int count) {
    const ingot_gguf_tensor *tensor = claim(b, name);
    weight record = {.role = role, .is_mapped = true};
    snprintf(record.name, sizeof record.name, "%s", full_name(b, name).text);
    if (!tensor) {
        GRAPH_FAIL(b->graph, "tensor %s is missing", record.name);
    } else if (!has_shape(tensor, (int[]){columns, rows, count})) {
        const long long *shape =
            (long long[]){tensor->shape[0], tensor->shape[1], tensor->shape[2]};
        GRAPH_FAIL(
            b->graph,
            "tensor %s is %lld × %lld × %lld, and the model's settings call for %lld × %lld × %lld",
            record.name, shape[0], shape[1], shape[2], columns ? columns : shape[0],
            rows ? rows : shape[1], count ? count : shape[2]);
    } else if (!ingot_type_describe(tensor->type)->can_decode) {
        GRAPH_FAIL(b->graph, "tensor %s has type %s, which holds no weights", record.name,
                   ingot_type_describe(tensor->type)->name);
    } else {
        record.type = tensor->type;
        record.columns = (int)tensor->shape[0];
        record.rows = (int)tensor->shape[1];
        record.count = (int)tensor->shape[2];
        record.data = tensor->data;
    }
    return graph_weight(b->graph, record);
}

const weight *tensor_table(builder *b, const char *name, int columns, int rows) {
    return declare(b, name, WEIGHT_TABLE, columns, rows, 1);
}

const weight *tensor_stack(builder *b, const char *name, int columns, int rows, int count) {
    return declare(b, name, WEIGHT_MATRIX, columns, rows, count);
}

const weight *tensor_floats(builder *b, const char *name, int columns, int rows) {
    const weight *stored = declare(b, name, WEIGHT_VECTOR, columns, rows, 1);
    if (stored->type == INGOT_F32 && (uintptr_t)stored->data % sizeof(float) == 0) return stored;
    const size_t count = (size_t)stored->columns * stored->rows;
    float *floats = graph_allocate(b->graph, count, sizeof(float));
    if (floats) ingot_dequantize(stored->type, stored->data, floats, count);
    return graph_vector(b->graph, stored->name, floats, stored->columns, stored->rows);
}

const weight *tensor_optional_floats(builder *b, const char *name, int columns, int rows) {
    return tensor_exists(b, name) ? tensor_floats(b, name, columns, rows) : NULL;
}

static const weight *bias_of(builder *b, const char *stem, bool is_needed, int columns, int rows) {
    return (is_needed ? tensor_floats : tensor_optional_floats)(b, joined(stem, ".bias").text,
                                                                columns, rows);
}

matmul_part tensor_linear(builder *b, const char *stem, int columns, int rows) {
    matmul_part part = {tensor_stack(b, joined(stem, ".weight").text, columns, rows, 1), NULL, 1};
    part.bias = bias_of(b, stem, b->has_biases && layer_of(b) < b->layers, part.matrix->rows, 1);
    const weight *scale = tensor_optional_floats(b, joined(stem, ".scale").text, 1, 1);
    if (scale && !b->graph->failed) part.scale = *(const float *)scale->data;
    /* For engines that round activations to the weights' format, which ingot does not. */
    tensor_ignore(b, joined(stem, ".input_scale").text);
    return part;
}

expert_part tensor_experts(builder *b, const char *stem, int columns, int rows, int count) {
    expert_part part = {tensor_stack(b, joined(stem, ".weight").text, columns, rows, count), NULL,
                        NULL};
    part.biases = bias_of(b, stem, b->has_biases, part.matrices->rows, count);
    part.scales = tensor_optional_floats(b, joined(stem, ".scale").text, count, 1);
    tensor_ignore(b, joined(stem, ".input_scale").text);
    return part;
}

norm_spec tensor_norm(builder *b, const char *stem, int width) {
    norm_spec norm = b->norm;
    norm.gain = tensor_floats(b, joined(stem, ".weight").text, width, 1);
    if (norm.kind == NORM_LAYER) norm.bias = bias_of(b, stem, b->has_biases, width, 1);
    return norm;
}

matmul_part linear_rows(builder *b, matmul_part whole, int first, int count) {
    whole.matrix = graph_weight_rows(b->graph, whole.matrix, first, count);
    whole.bias = graph_weight_rows(b->graph, whole.bias, first, count);
    return whole;
}
