/* How much memory a graph takes at a capacity, and which values share it. */
#ifndef INGOT_GRAPH_LAYOUT_H
#define INGOT_GRAPH_LAYOUT_H

#include "graph/backend.h"
#include "graph/graph.h"

/* In all of these, the capacity has its defaults resolved. */

/* Values whose lives do not overlap share a slot. A device makes a buffer for each slot it uses. */
typedef struct {
    int *slot_of_value;
    int *last_use; /* by value: the last op to read it; past the end for logits and picks */
    size_t *slot_bytes;
    int slot_count;
} value_layout;

bool layout_values(const graph *g, const ingot_capacity *capacity, value_layout *layout,
                   ingot_error *error);
void layout_free(value_layout *layout);

/* The widest window of any windowed cache; 0 if there is none. */
int layout_window(const graph *g);

/* The most pages that one sequence holds in a pool. */
int layout_sequence_pages(const graph *g, const ingot_capacity *capacity, page_pool pool);

/* A cache's binding, but for its buffer. */
cache_binding layout_cache(const cache_shape *shape, const ingot_capacity *capacity);

/* Fails where a head is not a whole number of the cache type's blocks. */
bool layout_check_cache_types(const graph *g, const ingot_capacity *capacity, ingot_error *error);

/* What the cache or state that an op writes takes, for all sequences. */
uint64_t layout_op_memory(const graph *g, const ingot_capacity *capacity, const op *node);

/* A bound on what the activations take on one device. */
uint64_t layout_activation_bytes(const graph *g, const ingot_capacity *capacity);

#endif
