/* The input is the start of a GGUF file, which is loaded and run. Sensible weights follow it, so
 * that a seed needs only its header. The input's length chooses the options. */
#include <stdlib.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "base/memory.h"
#include "ingot.h"

enum { MOST_WORK = 1 << 22 };

static void evaluate(ingot_session *session, int vocabulary) {
    const int32_t tokens[] = {0, vocabulary - 1, vocabulary / 2, 0, 0};
    const ingot_span spans[] = {{0, tokens, 1, 1, NULL}, {1, tokens, 3, 1, tokens}};
    ingot_error error;
    ingot_picks picks;
    if (!ingot_session_feed(session, 0, tokens, COUNT_OF(tokens), &error) ||
        !ingot_session_fork(session, 0, 1, &error) ||
        !ingot_session_step(session, spans, 2, &error)) {
        abort(); /* a model that loads must run */
    }
    const bool is_finite = ingot_session_logits(session, 1, &error) != NULL;
    if (!ingot_session_picks(session, 1, &picks, &error)) return;
    if (!is_finite || picks.ids[0] < 0 || picks.ids[0] >= vocabulary) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const ingot_type caches[] = {INGOT_F16, INGOT_F32, INGOT_F16, INGOT_Q8_0, INGOT_Q4_0};
    const memory_file file = filled_model_open(data, size);
    ingot_model_options options = ingot_default_model_options();
    options.devices = size % 2 ? "ref" : "cpu";
    options.threads = 1;
    options.unfused = size % 4 >= 2;
    const ingot_type cache = caches[size % 32 % COUNT_OF(caches)];
    options.capacity = (ingot_capacity){8, 2, 4, 2, cache, cache};

    ingot_error error;
    ingot_model *model = ingot_model_load(file.path, &options, &error);
    if (model && ingot_model_session_bytes(model, &options.capacity) <= MOST_WORK) {
        const ingot_session_options settings = {options.capacity, .picks = 3};
        ingot_session *session = ingot_session_create(model, &settings, &error);
        if (session) evaluate(session, ingot_model_describe(model)->vocabulary);
        ingot_session_free(session);
    }
    ingot_model_free(model);
    close(file.descriptor);
    return 0;
}
