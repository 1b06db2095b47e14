/* A compiled model: ops in order, and the shapes of what they read and write.
 *
 * Building never needs a check after each call. The first failure is kept in the graph, later calls
 * do nothing and return harmless values, and the builder looks at `failed` once, at the end. */
#ifndef INGOT_GRAPH_GRAPH_H
#define INGOT_GRAPH_GRAPH_H

#include "base/error.h"
#include "graph/op.h"

enum { GRAPH_MAX_WIDTH = 1 << 22 };

typedef struct {
    int width;
    bool per_output;
} value_shape;

typedef struct {
    int kv_heads, key_width, value_width;
    bool value_in_key;
    int window; /* no op looks further back than this; 0 for no limit */
    int device;
} cache_shape;

typedef struct {
    size_t floats;
    int device;
} state_shape;

/* Start from {0}. */
typedef struct {
    op *ops;
    value_shape *values; /* entry 0 is unused */
    cache_shape *caches;
    state_shape *states;
    void **owned; /* weight records, and data computed for them */
    size_t op_count, value_count, cache_count, state_count, owned_count;
    size_t op_capacity, value_capacity, cache_capacity, state_capacity, owned_capacity;
    int layer; /* given to the ops added next */
    bool failed;
    ingot_error error;
} graph;

void graph_free(graph *g);

#define GRAPH_FAIL(g, ...) \
    ((g)->failed ? (void)0 : (error_set(&(g)->error, __VA_ARGS__), (void)((g)->failed = true)))

/* Zeroed memory that lives as long as the graph. NULL once the graph has failed. */
void *graph_allocate(graph *g, size_t count, size_t size);

/* Keeps a copy of the record, with row_bytes and stride filled in where they are 0. Never NULL. */
const weight *graph_weight(graph *g, weight record);

/* A VECTOR over `floats`, which must live as long as the graph. */
const weight *graph_vector(graph *g, const char *name, const float *floats, int columns, int rows);

/* Rows [first, first + count) of each stacked matrix, or those elements of a one-row VECTOR.
 * NULL for NULL. */
const weight *graph_weight_rows(graph *g, const weight *whole, int first, int count);

operand graph_value(graph *g, int width, bool per_output);
int graph_cache(graph *g, cache_shape shape);

/* Appends an op and returns its result, which is a new value unless `node.out` names one. It makes
 * the state of a recurrent op. An op whose parts do not fit together fails the graph, so backends
 * may trust every shape. */
operand graph_add(graph *g, op node);

/* For graph_add: the width of the op's result, or 0 if its parts do not fit together. */
int64_t graph_check(const graph *g, const op *node);

#endif
