#include "common/calibration.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

ingot_chunks cli_read_chunks(cli_sample sample, const ingot_gguf *model, ingot_tokens *storage) {
    ingot_error error;
    ingot_tokenizer *tokenizer = ingot_tokenizer_load(model, &error);
    if (sample.has_ids) {
        *storage = cli_read_tokens(sample.path);
    } else {
        CLI_CHECK(tokenizer, &error);
        ingot_bytes text = cli_read_text(sample.path);
        cli_tokenize_corpus(tokenizer, text_of_bytes(text), cli_input_name(sample.path),
                            sample.parse_special ? INGOT_PARSE_SPECIAL : 0, storage);
        ingot_bytes_free(&text);
    }
    const ingot_chunks chunks = {storage->ids, (int)(storage->count / sample.length),
                                 sample.length};
    if (chunks.count < sample.fewest) {
        cli_die(
            "%s: too little text: %zu tokens, and at least %d are needed; give more, or a "
            "smaller -c",
            cli_input_name(sample.path), storage->count, sample.fewest * sample.length);
    }
    for (int i = 0; tokenizer && ingot_tokenizer_adds_bos(tokenizer) && i < chunks.count; i++)
        storage->ids[(size_t)i * chunks.length] = ingot_tokenizer_bos(tokenizer);
    ingot_tokenizer_free(tokenizer);
    return chunks;
}

ingot_chunks cli_first_chunks(ingot_chunks chunks, int wanted, const char *path) {
    if (wanted > chunks.count) {
        cli_warn("%s: has only %d of the %d chunks asked for", cli_input_name(path), chunks.count,
                 wanted);
    }
    chunks.count = MIN_OF(chunks.count, wanted);
    return chunks;
}

bool cli_is_stdout(const char *output) {
    return strcmp(output, "-") == 0 || file_is_same(output, "/dev/stdout");
}

void cli_check_output(const char *output, uint64_t size, const ingot_gguf *model,
                      const char *text) {
    struct stat status;
    /* Opening a pipe and closing it again would end its reader. */
    if (cli_is_stdout(output) ||
        (stat(output, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
        return;
    }
    if (ingot_gguf_uses_path(model, output))
        cli_die("%s: the output would replace the model", output);
    if (cli_is_input(text, output))
        cli_die("%s: the output would replace the calibration text", output);
    ingot_error error;
    file_output *trial = file_output_create(output, size, &error);
    CLI_CHECK(trial, &error);
    file_output_discard(trial);
}
