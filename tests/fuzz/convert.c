/* Converts the folder that is packed in the input. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../support/packed_folder.h"
#include "ingot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* In memory, since syncing the output to a disk would take most of the time. */
    char folder[] = "/dev/shm/ingot-convert-XXXXXX", output[64];
    if (!mkdtemp(folder)) abort();
    snprintf(output, sizeof output, "%s/out.gguf", folder);
    packed_folder_write(folder, data, size);
    const ingot_convert_options options = {.type = size % 2 ? INGOT_Q8_0 : INGOT_F16};
    ingot_error error;
    if (ingot_convert(folder, output, &options, &error)) {
        ingot_gguf *file = ingot_gguf_open(output, 0, &error);
        if (!file) abort(); /* whatever is written must be readable */
        ingot_gguf_close(file);
    }
    packed_folder_empty(folder);
    unlink(output);
    rmdir(folder);
    return 0;
}
