/* The parts of ingot-quantize. Each dies on failure. */
#ifndef INGOT_CMD_QUANTIZE_COMMAND_H
#define INGOT_CMD_QUANTIZE_COMMAND_H

#include "common/cli.h"

typedef struct {
    const char *input, *output; /* a dry run may have no output */
    const char *importance_path;
    bool json;
    ingot_quantize_options options;
} quantize_command;

quantize_command quantize_parse_command(int argc, char **argv);

/* Opens a GGUF file, an hf: name, or a Hugging Face folder after converting it. */
ingot_gguf *quantize_open_input(const quantize_command *command);

/* Prints each tensor and the totals. */
void quantize_report(const quantize_command *command, const ingot_quantize_plan *plan);

#endif
