/* Gives each file named to a fuzz target, in builds without libFuzzer. */
#include <stdio.h>

#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        ingot_error error;
        file_mapping input;
        if (!file_map(argv[i], &input, &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        LLVMFuzzerTestOneInput(input.data, input.size);
        file_unmap(&input);
    }
    return argc < 2;
}
