#include "run/calibrate/site.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

bool tensor_is_rounded(const ingot_planned_tensor *tensor) {
    return tensor->is_matrix && tensor->type != tensor->source->type &&
           ingot_type_describe(tensor->type)->block_weights > 1;
}

static bool fill_site(const ingot_quantize_plan *plan, const weight *const *matrices, int count,
                      site *place) {
    place->width = matrices[0]->columns;
    place->stacked = matrices[0]->count;
    for (int i = 0, rows = 0; i < count; i++) {
        ingot_planned_tensor *tensor = sweep_tensor_of(plan, matrices[i]);
        /* The parts of a merged tensor follow one another. */
        if (i == 0 || tensor != sweep_tensor_of(plan, matrices[i - 1])) rows = 0;
        rows += matrices[i]->rows;
        if (tensor && tensor_is_rounded(tensor) && rows == tensor->source->shape[1] &&
            place->stacked == tensor->source->shape[2]) {
            place->tensors[place->tensor_count++] = tensor;
        }
    }
    return place->tensor_count > 0;
}

/* Such a matrix can also cancel what has gone wrong in the residual stream. */
static bool adds_to_stream(const op *node) {
    const matmul_op *product = &node->matmul;
    return node->kind == OP_MATMUL && product->residual.value && product->part_count == 1 &&
           product->act == ACT_NONE && product->softcap == 0 && product->parts[0].scale == 1;
}

int sites_of(const ingot_quantize_plan *plan, const op *node, site sites[OP_MAX_SITES]) {
    const weight *matrices[OP_MAX_WEIGHTS];
    op_weights(node, matrices);
    sites[0] = (site){node, .drift = adds_to_stream(node) ? DRIFT_OF_OUTPUTS : DRIFT_OF_INPUTS};
    if (node->kind == OP_MATMUL) return fill_site(plan, matrices, node->matmul.part_count, sites);
    if (node->kind != OP_EXPERTS) return 0;
    const int count = fill_site(plan, matrices, 2, sites);
    sites[count] = (site){node, .is_hidden = true, .drift = DRIFT_OF_INPUTS};
    return count + fill_site(plan, &node->experts.down.matrices, 1, &sites[count]);
}

bool *sites_find_tensors(const ingot_quantize_plan *plan, const ingot_model *model,
                         ingot_error *error) {
    bool *is_at_site = memory_new(plan->count, sizeof(bool), error);
    for (int index = 0; is_at_site && index < sweep_op_count(model); index++) {
        site sites[OP_MAX_SITES];
        for (int n = sites_of(plan, &model->graph.ops[index], sites); n--;)
            for (int i = 0; i < sites[n].tensor_count; i++)
                is_at_site[sites[n].tensors[i] - plan->tensors] = true;
    }
    return is_at_site;
}

/* The place of an expert among those chosen for a token, or -1. */
static int rank_of(const experts_op *experts, const sweep *from, int chunk, int token, int expert) {
    const float *ids = sweep_row(from, chunk, token, experts->routing);
    for (int rank = 0; rank < experts->used; rank++)
        if ((int)ids[rank] == expert) return rank;
    return -1;
}

/* NULL where a token does not reach that matrix. */
static const float *input_of(const site *place, const sweep *from, int chunk, int token,
                             int matrix) {
    const op *node = place->node;
    if (node->kind == OP_MATMUL) {
        operand head = node->matmul.input;
        head.offset = operand_head_offset(head, matrix, place->width);
        return sweep_row(from, chunk, token, head);
    }
    const int rank = rank_of(&node->experts, from, chunk, token, matrix);
    if (rank < 0) return NULL;
    if (!place->is_hidden) return sweep_row(from, chunk, token, node->experts.input);
    return sweep_row(from, chunk, token, node->experts.hidden) + rank * place->width;
}

/* How much an error at this token counts. An expert's is scaled by its share. The residual stream
 * is read through norms, so an error counts for less in a token whose stream is large; a few, such
 * as the first, are hundreds of times larger than the rest, and would be all that was fitted. */
static float factor_of(const site *place, const sweep *from, const sweep *original, int chunk,
                       int token, int matrix) {
    const op *node = place->node;
    if (node->kind == OP_EXPERTS) {
        const int rank = rank_of(&node->experts, from, chunk, token, matrix);
        return sweep_row(from, chunk, token, node->experts.routing)[node->experts.used + rank];
    }
    if (!adds_to_stream(node)) return 1;
    const float *stream = sweep_row(original, chunk, token, node->out);
    const float size = sqrtf(cblas_sdot(node->out.width, stream, 1, stream, 1));
    return size > 1e-10f ? 1 / size : 0;
}

static void add_token(const site *place, int matrix, site_sample sample, int chunk, int token,
                      quant_covariance *sums) {
    const sweep *from = sample.quantized ? sample.quantized : sample.original;
    const float *input = input_of(place, from, chunk, token, matrix);
    if (!input) return;
    const float factor = factor_of(place, from, sample.original, chunk, token, matrix);
    if (place->drift == DRIFT_OF_OUTPUTS) {
        const operand out = place->node->out;
        quant_covariance_add(sums, input, sweep_row(sample.original, chunk, token, out),
                             sweep_row(from, chunk, token, out), factor);
    } else {
        quant_covariance_add(sums, input, input_of(place, sample.original, chunk, token, matrix),
                             input, factor);
    }
}

bool site_measure(const site *place, int matrix, site_sample sample, unsigned runs,
                  quant_metric *metric, ingot_error *error) {
    const int drift_width =
        place->drift == DRIFT_OF_OUTPUTS ? place->node->out.width : place->width;
    quant_covariance sums;
    *metric = (quant_metric){0};
    bool ok =
        quant_covariance_create(&sums, place->width, sample.quantized ? drift_width : 0, error);
    for (int half = 0; ok && half < 2; half++) {
        for (int chunk = half; chunk < sample.chunks.count; chunk += 2)
            for (int token = 0; token < sample.chunks.length; token++)
                add_token(place, matrix, sample, chunk, token, &sums);
        quant_covariance_end_half(&sums);
    }
    ok = ok && quant_metric_create(metric, &sums, runs, error);
    quant_covariance_free(&sums);
    return ok || FAIL_WITHIN(error, "%.*s", TEXT_ARGS(place->tensors[0]->source->name));
}

quant_matrix tensor_matrix(const ingot_planned_tensor *tensor, int matrix, uint8_t *encoded) {
    const ingot_gguf_tensor *source = tensor->source;
    const size_t start = (size_t)matrix * source->shape[1] * source->shape[0];
    return (quant_matrix){
        .source = (const uint8_t *)source->data + ingot_type_bytes(source->type, start),
        .source_type = source->type,
        .source_stride = ingot_type_bytes(source->type, source->shape[0]),
        .rows = (int)source->shape[1],
        .width = (int)source->shape[0],
        .type = tensor->type,
        .blocks = encoded + ingot_type_bytes(tensor->type, start)};
}

uint8_t *tensor_new_bytes(const ingot_planned_tensor *tensor, ingot_error *error) {
    return memory_new(ingot_type_bytes(tensor->type, ingot_gguf_weight_count(tensor->source)), 1,
                      error);
}

bool tensor_encode_plainly(ingot_planned_tensor *tensor, thread_pool *pool, ingot_error *error) {
    const int64_t *shape = tensor->source->shape;
    double loss = 0;
    tensor->encoded = tensor_new_bytes(tensor, error);
    bool ok = tensor->encoded != NULL;
    for (int i = 0; ok && i < shape[2] * shape[3]; i++) {
        const quant_matrix matrix = tensor_matrix(tensor, i, tensor->encoded);
        ok = quant_encode_with_feedback(&matrix, pool, &loss, error);
    }
    return ok;
}
