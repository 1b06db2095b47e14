/* The input is a GGUF file, and also the text that its tokenizer is given. */
#include <stdlib.h>
#include <unistd.h>

#include "../support/memory_file.h"
#include "ingot.h"

static void exercise(const ingot_tokenizer *tokenizer, ingot_text text, unsigned flags) {
    ingot_error error;
    ingot_tokens tokens = {0};
    ingot_bytes back = {0};
    if (!ingot_tokenize(tokenizer, text, flags, &tokens, &error)) abort();
    if (!ingot_detokenize(tokenizer, tokens.ids, tokens.count, true, &back, &error)) abort();
    for (size_t i = 0; !flags && i < tokens.count; i++)
        ingot_utf8_complete(ingot_token_bytes(tokenizer, tokens.ids[i]));
    ingot_tokens_free(&tokens);
    ingot_bytes_free(&back);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const memory_file input = memory_file_open(data, size);
    ingot_error error;
    ingot_gguf *file = ingot_gguf_open(input.path, INGOT_GGUF_ONE_SHARD, &error);
    ingot_tokenizer *tokenizer = file ? ingot_tokenizer_load(file, &error) : NULL;
    if (tokenizer) {
        exercise(tokenizer, (ingot_text){(const char *)data, size}, 0);
        exercise(tokenizer, (ingot_text){(const char *)data, size},
                 INGOT_ADD_SPECIAL | INGOT_PARSE_SPECIAL);
        for (int32_t id = -1; id <= ingot_tokenizer_size(tokenizer); id++)
            ingot_token_bytes(tokenizer, id);
    }
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(file);
    close(input.descriptor);
    return 0;
}
