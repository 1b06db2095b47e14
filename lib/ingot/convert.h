/* From a Hugging Face model folder to a GGUF file. */
#ifndef INGOT_CONVERT_H
#define INGOT_CONVERT_H

#include "ingot/quant.h"

typedef struct {
    ingot_type type;  /* of the matrices: F32, F16, BF16 or Q8_0 */
    const char *name; /* for general.name; NULL takes the folder's */
    ingot_warnings warnings;
    ingot_progress progress;
} ingot_convert_options;

/* Reads config.json, model.safetensors or the shards in model.safetensors.index.json, and whichever
 * of these are there: tokenizer.json, tokenizer.model, tokenizer_config.json, added_tokens.json,
 * special_tokens_map.json, generation_config.json, chat_template.jinja, chat_template.json and
 * additional_chat_templates/. `output` takes its name only once it is complete, and is never one of
 * those files. */
bool ingot_convert(const char *folder, const char *output, const ingot_convert_options *options,
                   ingot_error *error);

#endif
