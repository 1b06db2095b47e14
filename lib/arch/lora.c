/* An adapter holds, for a matrix W, the tensors W.lora_a (rank × columns) and W.lora_b (rows ×
 * rank), and the model computes W x + scale × alpha / rank × B A x. */
#include "arch/lora.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "graph/split.h"

enum { MAX_RANK = 4096 };

typedef struct {
    builder *model;
    const ingot_gguf *file;
    bool *is_used; /* by the adapter's tensors */
    float scale, alpha;
} adaptation;

typedef struct {
    const ingot_gguf_tensor *a, *b;
    int rank;      /* 0 where the adapter leaves this matrix alone */
    int first_row; /* of a merged tensor, that the matrix starts at */
} low_rank_pair;

static const ingot_gguf_tensor *claim(const adaptation *work, const weight *matrix, char half) {
    char name[sizeof matrix->name + 8];
    snprintf(name, sizeof name, "%s.lora_%c", matrix->name, half);
    const ingot_gguf_tensor *tensor = ingot_gguf_find_tensor(work->file, name);
    if (tensor) work->is_used[tensor - ingot_gguf_tensor_at(work->file, 0)] = true;
    return tensor;
}

static bool is_matrix(const ingot_gguf_tensor *tensor, int64_t columns, int64_t rows) {
    return tensor && ingot_type_describe(tensor->type)->can_decode && tensor->shape[0] == columns &&
           tensor->shape[1] == rows && tensor->shape[2] * tensor->shape[3] == 1;
}

static low_rank_pair find_pair(const adaptation *work, const weight *matrix) {
    const ingot_gguf_tensor *base = ingot_gguf_find_tensor(work->model->file, matrix->name);
    /* A tied output matrix has the embedding's name, but not its adapter's layout. */
    if (!base || !strcmp(matrix->name, "token_embd.weight")) return (low_rank_pair){0};
    low_rank_pair pair = {claim(work, matrix, 'a'), claim(work, matrix, 'b'), 0, 0};
    if (!pair.a && !pair.b) return pair;
    const int64_t rank = pair.a ? pair.a->shape[1] : 0;
    if (rank < 1 || rank > MAX_RANK || !is_matrix(pair.a, base->shape[0], rank) ||
        !is_matrix(pair.b, rank, base->shape[1])) {
        GRAPH_FAIL(work->model->graph, "its tensors for %s do not fit this model", matrix->name);
        return pair;
    }
    pair.rank = (int)rank;
    pair.first_row = (int)((matrix->data - (const uint8_t *)base->data) / matrix->row_bytes);
    return pair;
}

static op float_product(graph *g, operand input, const float *floats, int columns, int rows) {
    const weight record = {
        "LoRA", WEIGHT_MATRIX, INGOT_F32, columns, rows, 1, .data = (const uint8_t *)floats};
    return (op){OP_MATMUL,
                .matmul = {input, .part_count = 1, .parts = {{graph_weight(g, record), NULL, 1}}}};
}

/* The parts' A matrices are stacked and their B matrices laid along a diagonal, so that two more
 * products serve them all. */
static bool adapt_matmul(graph *g, const op *node, void *context) {
    const adaptation *work = context;
    const matmul_op *product = &node->matmul;
    if (node->kind != OP_MATMUL || product->parts[0].matrix->count > 1) return false;
    low_rank_pair pairs[OP_MAX_PARTS];
    size_t ranks = 0, rows = 0, columns = product->input.width;
    for (int i = 0; i < product->part_count; i++) {
        pairs[i] = find_pair(work, product->parts[i].matrix);
        ranks += pairs[i].rank;
        rows += product->parts[i].matrix->rows;
    }
    if (!ranks) return false;
    float *down = graph_allocate(g, ranks * columns, sizeof(float));
    float *up = graph_allocate(g, rows * ranks, sizeof(float));
    if (!up) return false;
    for (size_t i = 0, rank_at = 0, row_at = 0; i < (size_t)product->part_count; i++) {
        const low_rank_pair *pair = &pairs[i];
        const float scale = work->scale * (work->alpha != 0 ? work->alpha / (float)pair->rank : 1);
        if (pair->rank)
            ingot_dequantize(pair->a->type, pair->a->data, down + rank_at * columns,
                             pair->rank * columns);
        for (int row = 0; pair->rank && row < product->parts[i].matrix->rows; row++) {
            float *out = up + (row_at + row) * ranks + rank_at;
            const size_t offset =
                ingot_type_bytes(pair->b->type, pair->rank) * (pair->first_row + row);
            ingot_dequantize(pair->b->type, (const uint8_t *)pair->b->data + offset, out,
                             pair->rank);
            for (int r = 0; r < pair->rank; r++) out[r] *= scale;
        }
        rank_at += pair->rank;
        row_at += product->parts[i].matrix->rows;
    }
    const operand input = graph_add_input_norm(g, product);
    const operand low = graph_add(g, float_product(g, input, down, (int)columns, (int)ranks));
    op sum = float_product(g, low, up, (int)ranks, (int)rows);
    sum.matmul.residual = graph_add(g, matmul_bare(product, input));
    graph_add_epilogue(g, node, graph_add(g, sum));
    return true;
}

static bool says(const ingot_gguf *file, const char *key, const char *expected) {
    ingot_text text;
    return ingot_gguf_string(ingot_gguf_find(file, key), &text) && ingot_text_is(text, expected);
}

void lora_apply(builder *b, const ingot_adapter *adapter) {
    graph *g = b->graph;
    if (g->failed) return;
    ingot_gguf *file = ingot_gguf_open(adapter->path, 0, &g->error);
    g->failed = !file;
    if (!file) return;
    if (!says(file, "adapter.type", "lora") ||
        ingot_gguf_find(file, "adapter.alora.invocation_tokens")) {
        GRAPH_FAIL(g, "not a plain LoRA adapter");
    } else if (!says(file, "general.architecture", b->architecture)) {
        GRAPH_FAIL(g, "not made for a %s model", b->architecture);
    }
    double alpha = 0;
    const ingot_gguf_value *stated = ingot_gguf_find(file, "adapter.lora.alpha");
    if (stated && !(ingot_gguf_number(stated, 0, &alpha) && isfinite((float)alpha)))
        GRAPH_FAIL(g, "adapter.lora.alpha is not a finite number");
    const size_t count = ingot_gguf_tensor_count(file);
    if (!count) GRAPH_FAIL(g, "it holds no tensors");
    adaptation work = {b, file, graph_allocate(g, count, sizeof(bool)), adapter->scale,
                       (float)alpha};
    if (!g->failed) graph_rewrite(g, adapt_matmul, &work);
    for (size_t i = 0; !g->failed && i < count; i++) {
        if (work.is_used[i]) continue;
        GRAPH_FAIL(g,
                   "tensor %.*s adapts no plain matrix of this model; embeddings, norms and routed "
                   "experts cannot be adapted",
                   TEXT_ARGS(ingot_gguf_tensor_at(file, i)->name));
    }
    if (g->failed) error_prefix(&g->error, "adapter %s", adapter->path);
    ingot_gguf_close(file);
}
