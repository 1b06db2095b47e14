/* The reference backend: each op in plain scalar C, with activations kept in floats. */
#ifndef INGOT_REF_H
#define INGOT_REF_H

#include <math.h>

#include "graph/backend.h"

enum { REF_SCRATCH_ROWS = 2 };

typedef struct {
    const program *work;
    int rows;                         /* of the op's result, in this step */
    float *scratch[REF_SCRATCH_ROWS]; /* each as wide as any head or row of a weight */
    float *inputs;                    /* room for all rows of a MATMUL's input */
} ref_context;

static inline float *ref_row(const ref_context *context, operand columns, int row) {
    const value_binding *value = &context->work->values[columns.value];
    return (float *)value->buffer->host + (size_t)row * value->width + columns.offset;
}

static inline float *ref_head(const ref_context *context, operand columns, int row, int head,
                              int head_width) {
    columns.offset = operand_head_offset(columns, head, head_width);
    return ref_row(context, columns, row);
}

static inline const float *ref_floats(const weight *vector) { return (const float *)vector->data; }

static inline float ref_sigmoid(float x) { return 1 / (1 + expf(-x)); }
static inline float ref_softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }
static inline float ref_silu(float x) { return x * ref_sigmoid(x); }
static inline float ref_softcap(float x, float cap) { return cap != 0 ? cap * tanhf(x / cap) : x; }

float ref_activate(activation act, float x);
float ref_dot(const float *a, const float *b, int count);
/* Copies if the kind is NORM_NONE. `out` may be `in`. */
void ref_normalise(norm_spec norm, const float *in, float *out, int width);
void ref_weight_row(const weight *source, int matrix, int row, float *out);

/* One row of ROUTE. */
void ref_route_row(const route_op *route, const float *logits, float *out);

typedef void ref_op(const ref_context *context, const op *node);
ref_op ref_embed, ref_select, ref_norm, ref_map, ref_pick;
ref_op ref_matmul, ref_route, ref_experts;
ref_op ref_rope_store, ref_attend;
ref_op ref_conv, ref_delta, ref_scan;

#endif
