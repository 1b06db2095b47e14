/* Splitting a fused op into its simplest parts, for a backend that declines it or for a tap. */
#ifndef INGOT_GRAPH_SPLIT_H
#define INGOT_GRAPH_SPLIT_H

#include "graph/graph.h"

/* Replaces each op for which `rewrite` returns true by whatever that call added to the graph. What
 * it adds must end by writing the op's `out`, and inherits the op's layer and device. */
void graph_rewrite(graph *g, bool (*rewrite)(graph *g, const op *node, void *context),
                   void *context);

/* Adds the simplest form of an op. A MATMUL becomes a NORM, a bare product (its parts' scales and
 * biases stay) and a MAP. EXPERTS gains its `hidden` result. */
void graph_add_split(graph *g, const op *node);

/* The two ends of a split MATMUL: its normalised input, and all that follows the bare product. */
operand graph_add_input_norm(graph *g, const matmul_op *product);
void graph_add_epilogue(graph *g, const op *node, operand bare);

/* The product alone, on another input. */
op matmul_bare(const matmul_op *product, operand input);

#endif
