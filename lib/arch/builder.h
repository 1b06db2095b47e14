/* What a model family is written with: settings and tensors by name, and short forms of the ops.
 *
 * Nothing here returns a failure; see graph.h. Keys omit the architecture's prefix, and one that
 * holds an array gives the current layer's entry. Inside a layer, tensor names omit "blk.N." unless
 * they start with "/". Asking for a tensor declares it: one that nothing asks for is an error. */
#ifndef INGOT_ARCH_BUILDER_H
#define INGOT_ARCH_BUILDER_H

#include "graph/graph.h"
#include "ingot/gguf.h"

typedef struct {
    graph *graph;
    const ingot_gguf *file;
    const char *architecture;
    bool *is_used; /* by tensor */
    int layers, width, vocabulary;
    int context;     /* the longest that sessions will use */
    norm_spec norm;  /* the family's kind and epsilon */
    bool has_biases; /* every matrix in a layer, and every layer norm, must have one */
    bool gates_shared_expert;
} builder;

#define FOR_EACH_LAYER(b)                                                               \
    for ((b)->graph->layer = 0; (b)->graph->layer < (b)->layers && !(b)->graph->failed; \
         (b)->graph->layer++)

static inline int layer_of(const builder *b) { return b->graph->layer; }

/* Integers run from 0 to KEY_LIMIT, and a required one starts from 1. */
enum { KEY_LIMIT = 1 << 24 };
const ingot_gguf_value *key_find(const builder *b, const char *key);
int key_int(builder *b, const char *key);
int key_int_or(builder *b, const char *key, int fallback);
float key_float_or(builder *b, const char *key, float fallback);

/* The product of two settings, as the width of something. */
int width_of(builder *b, int count, int each);

/* These take whole names, such as "attn_q.bias". A size of 0 accepts any. */
bool tensor_exists(const builder *b, const char *name);
const weight *tensor_table(builder *b, const char *name, int columns, int rows);
const weight *tensor_stack(builder *b, const char *name, int columns, int rows, int count);
const weight *tensor_floats(builder *b, const char *name, int columns, int rows);
/* NULL if the file has none. */
const weight *tensor_optional_floats(builder *b, const char *name, int columns, int rows);
/* Accepts a tensor that the graph has no use for, if it is there. */
void tensor_ignore(builder *b, const char *name);
void tensor_ignore_linear(builder *b, const char *stem); /* the matrix and its scales */

/* These take a stem, such as "attn_q", and find its weight, bias and scale. */
matmul_part tensor_linear(builder *b, const char *stem, int columns, int rows);
expert_part tensor_experts(builder *b, const char *stem, int columns, int rows, int count);
norm_spec tensor_norm(builder *b, const char *stem, int width);
bool tensor_has_weight(const builder *b, const char *stem);
/* The weight's columns (axis 0) or rows (axis 1); 0 if there is none. */
int tensor_size(const builder *b, const char *stem, int axis);

/* Rows [first, first + count) of a merged projection. */
matmul_part linear_rows(builder *b, matmul_part whole, int first, int count);

/* out = part · norm(input) + residual; the norm and the residual may be {0}. */
operand emit_linear(builder *b, operand input, norm_spec norm, matmul_part part, operand residual);
/* out = norm(input) + residual, over whole rows. */
operand emit_norm(builder *b, operand input, norm_spec norm, operand residual);
operand emit_embedding(builder *b, float scale, const weight *positions);

/* In the last layer, once tokens no longer see each other, drops the rows that give no logits. */
operand emit_last_rows(builder *b, operand rows);

#define NO_OPERAND ((operand){0})
#define NO_NORM ((norm_spec){0})

#endif
