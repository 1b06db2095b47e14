/* The parts of ingot-quantize. Each dies on failure. */
#ifndef INGOT_CMD_QUANTIZE_COMMAND_H
#define INGOT_CMD_QUANTIZE_COMMAND_H

#include "common/calibration.h"

typedef struct {
    const char *input, *output; /* a dry run may have no output */
    const char *importance_path;
    cli_sample sample; /* its path is NULL without calibration */
    int chunks;        /* 0 for the default */
    int invented;      /* chunks for the model to write; -1 for the default */
    uint64_t size;     /* a budget in bytes, or 0 */
    float bits;        /* a budget in bits for each weight, or 0 */
    bool json;
    ingot_quantize_options options;
} quantize_command;

quantize_command quantize_parse_command(int argc, char **argv);

/* Opens a GGUF file, an hf: name, or a Hugging Face folder after converting it. */
ingot_gguf *quantize_open_input(const quantize_command *command);

typedef struct {
    int chunks, chunks_in_text, length;
    int held_out_tokens; /* 0 in a dry run */
    double divergence;
    int invented; /* chunks */
} quantize_calibration;

/* Fits the types to any budget and, unless this is a dry run, encodes the matrices. */
quantize_calibration quantize_calibrate(const quantize_command *command, ingot_quantize_plan *plan);

typedef struct {
    uint64_t file_bytes, tensor_bytes, weights;
    double bits_per_weight; /* of the tensors alone, as llama.cpp counts it */
} quantize_totals;

quantize_totals quantize_totals_of(const ingot_quantize_plan *plan);

/* Prints each tensor and the totals. `calibration` has no chunks if there was none. */
void quantize_report(const quantize_command *command, const ingot_quantize_plan *plan,
                     quantize_calibration calibration);

#endif
