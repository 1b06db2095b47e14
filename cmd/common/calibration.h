/* What ingot-imatrix and ingot-quantize --calibrate share. Each function dies on failure. */
#ifndef INGOT_CMD_CALIBRATION_H
#define INGOT_CMD_CALIBRATION_H

#include "common/cli.h"

enum { CLI_CHUNK_LENGTH = 512 };

typedef struct {
    const char *path;
    bool has_ids, parse_special;
    int length; /* of a chunk */
    int fewest; /* chunks that the text must have */
} cli_sample;

/* Cuts all of a text into chunks as llama-imatrix does. `storage` receives their tokens. */
ingot_chunks cli_read_chunks(cli_sample sample, const ingot_gguf *model, ingot_tokens *storage);

/* The first `wanted` chunks, with a warning if there are fewer. */
ingot_chunks cli_first_chunks(ingot_chunks chunks, int wanted, const char *path);

/* Finds out before a long job whether `size` bytes could be written to `output`, and whether that
 * would replace the model or the text. */
void cli_check_output(const char *output, uint64_t size, const ingot_gguf *model, const char *text);

/* Whether an output's name means standard output, which then has no room for a report. */
bool cli_is_stdout(const char *output);

#endif
