/* What the fuzz targets for grammars and schemas share. They run from the repository root. */
#ifndef INGOT_TESTS_GRAMMAR_FUZZ_H
#define INGOT_TESTS_GRAMMAR_FUZZ_H

#include "ingot/grammar.h"

typedef ingot_grammar *grammar_compiler(const ingot_grammar_vocabulary *vocabulary,
                                        ingot_text source, ingot_error *error);

/* Compiles `source` for the toy model and walks it. Aborts if a mask and a token disagree. */
void grammar_fuzz(grammar_compiler *compile, ingot_text source);

#endif
