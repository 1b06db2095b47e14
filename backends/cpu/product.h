/* What MATMUL and EXPERTS share: input in the kernels' form, and panels' products with it. */
#ifndef INGOT_CPU_PRODUCT_H
#define INGOT_CPU_PRODUCT_H

#include "cpu/matrix.h"

enum { BATCH_ROWS = 264 }; /* the most rows of input in one product */

typedef struct {
    const panel_format *format;
    int planes; /* 2 if a second row of bytes holds what the first one lost */
    uint8_t *data;
    size_t stride; /* bytes from one chunk of a row to its next */
    float *scales;
    wide_input *wide; /* optional; [chunk][row] */
    size_t wide_stride;
} product_input;

/* One input, in each form that an op's matrices need. */
typedef struct {
    int rows, columns;
    bool is_own; /* it is so small that each thread makes its own copy, and saves a barrier */
    float *row;  /* scratch */
    int form_count;
    product_input forms[OP_MAX_PARTS];
} input_set;

void inputs_start(cpu_worker *worker, input_set *inputs, int rows, int columns);
const product_input *inputs_add(cpu_worker *worker, input_set *inputs, const weight *matrix,
                                bool is_fine);

/* Fills every form from the rows that `source` gives. This is a stage of its own, unless is_own. */
void inputs_fill(cpu_worker *worker, const input_set *inputs, const norm_spec *norm,
                 const float *(*source)(const void *context, int row), const void *context);

typedef struct {
    const cpu_matrix *matrix;
    const product_input *input;
    float scale;
    const float *bias; /* optional */
} product_factor;

/* out = softcap(act(first) × second) + residual, for `rows` rows of input from `first_row`. */
typedef struct {
    product_factor first, second; /* second.matrix is optional */
    int stack, first_row, rows;
    activation act;
    float softcap;
    const float *residual; /* optional */
    float *out;
    size_t residual_stride, out_stride;
} product;

typedef struct {
    float *sums[2];
    uint8_t *spare;
} product_scratch;

/* For products with any of the op's matrices. */
product_scratch product_take_scratch(cpu_worker *worker, const op *node);

/* The most panels that one call multiplies by `rows` rows. */
static inline int product_most_panels(int rows) { return MAX_OF(1, BATCH_ROWS / rows); }

/* Computes the columns of `out` that up to `count` panels from `first` give. Returns how many. */
int product_panels(const cpu_kernels *kernels, const product_scratch *scratch, const product *job,
                   int first, int count);

#endif
