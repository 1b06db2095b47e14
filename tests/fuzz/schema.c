/* The input is a JSON Schema. */
#include "../support/grammar_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    grammar_fuzz(ingot_grammar_from_schema, (ingot_text){(const char *)data, size});
    return 0;
}
