/* From a GGUF file to a graph. */
#ifndef INGOT_ARCH_H
#define INGOT_ARCH_H

#include "graph/graph.h"
#include "ingot/model.h"

/* Fills the graph, and what the file alone says of `info`. Both borrow from the file. */
bool arch_compile(const ingot_gguf *file, const ingot_model_options *options, graph *g,
                  ingot_model_info *info, ingot_error *error);

#endif
