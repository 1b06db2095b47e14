/* The input is a GBNF grammar. */
#include "../support/grammar_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    grammar_fuzz(ingot_grammar_from_gbnf, (ingot_text){(const char *)data, size});
    return 0;
}
