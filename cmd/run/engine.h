/* The model, with all that its requests share. */
#ifndef INGOT_CMD_RUN_ENGINE_H
#define INGOT_CMD_RUN_ENGINE_H

#include "run/grammars.h"
#include "run/options.h"

typedef struct {
    const run_options *options;
    ingot_gguf *file;
    ingot_tokenizer *tokenizer; /* NULL for a file that has none */
    ingot_error tokenizer_error;
    ingot_bytes template_source;   /* empty where there is no template */
    ingot_chat_template *template; /* parsed on first use, so that --raw runs despite a bad one */
    grammar_store grammars;

    ingot_model *model, *draft_model;
    ingot_generator *generator;
    int sequences;
    bool is_for_one_request; /* as in ingot_generator_options */
    double next_output_check;

    uint64_t weights_hash; /* 0 until it is needed */
    bool is_cache_settled;
} run_engine;

/* Reads what turns text into tokens, and no weight. Like the others here, it dies on failure. */
void engine_open(run_engine *engine, const run_options *options);
/* Loads the weights. `picks` is as in ingot_generator_options. */
void engine_start(run_engine *engine, int sequences, int picks);
void engine_close(run_engine *engine);

/* Whether another request would keep the sequences busy. */
bool engine_is_hungry(const run_engine *engine);
void engine_step(run_engine *engine);

/* Dies if writing `path` would replace an input. */
void engine_protect_inputs(const run_engine *engine, const char *path);

#endif
