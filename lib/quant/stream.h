/* Encoding a plan's tensors into an open writer, on all threads and in bounded memory. */
#ifndef INGOT_QUANT_STREAM_H
#define INGOT_QUANT_STREAM_H

#include "ingot/quantize.h"

/* Also fills in each tensor's error. */
bool quant_stream_tensors(ingot_quantize_plan *plan, ingot_gguf_writer *writer, ingot_error *error);

#endif
