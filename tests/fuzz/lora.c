/* The input is the start of a LoRA adapter, filled out as in model.c. It is tried on a model of
 * each of three families, which differ in how their matrices are merged. */
#include <stdlib.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "base/memory.h"
#include "ingot.h"

static void try_on(const char *path, const ingot_model_options *options) {
    ingot_error error;
    ingot_model *model = ingot_model_load(path, options, &error);
    if (!model) return;
    const ingot_session_options settings = {.capacity = options->capacity};
    ingot_session *session = ingot_session_create(model, &settings, &error);
    if (!session || !ingot_session_feed(session, 0, (int32_t[]){1, 2, 3}, 3, &error)) abort();
    ingot_session_free(session);
    ingot_model_free(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const headers[] = {"tests/fuzz/cases/model/gpt2",
                                          "tests/fuzz/cases/model/phi3",
                                          "tests/fuzz/cases/model/qwen35moe"};
    static memory_file models[COUNT_OF(headers)];
    const memory_file adapter = filled_model_open(data, size);
    ingot_model_options options = ingot_default_model_options();
    options.devices = size % 2 ? "ref" : "cpu";
    options.threads = 1;
    options.capacity.context = options.capacity.batch = 4;
    options.adapters = (ingot_adapter[]){{adapter.path, 1}, {adapter.path, -0.5F}};
    options.adapter_count = size % 4 < 2 ? 1 : 2;
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (!models[i].path[0]) models[i] = filled_model_read(headers[i]);
        try_on(models[i].path, &options);
    }
    close(adapter.descriptor);
    return 0;
}
