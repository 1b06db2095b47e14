#include "run/cache.h"

#include <unistd.h>

#include "base/file.h"
#include "run/fingerprint.h"

static void load(run_engine *engine, const char *path, uint64_t key) {
    const bool is_read_only = engine->options->cache_is_read_only;
    if (!is_read_only && access(path, F_OK) && errno == ENOENT) return;
    file_mapping file;
    ingot_error error;
    CLI_CHECK(file_map(path, &file, &error), &error);
    const ingot_text bytes = file_text(file);
    if (!ingot_is_prompt_cache(bytes)) {
        cli_die("%s: is not a prompt cache, so it is left alone; remove it or name another", path);
    }
    /* An empty file, as mktemp leaves, is a cache yet to be made. */
    if (bytes.size && !ingot_generator_load_cache(engine->generator, key, bytes, &error)) {
        cli_warn("%s: %s, so it is %s", path, error.message,
                 is_read_only ? "not used" : "made again");
    }
    file_unmap(&file);
}

static void renew(run_engine *engine, const char *path, uint64_t key, const ingot_tokens *prompt) {
    ingot_bytes cache = {0};
    ingot_error error;
    if (!ingot_generator_make_cache(engine->generator, key, prompt->ids, prompt->count, &cache,
                                    &error)) {
        cli_die("%s: %s", engine->options->model, error.message);
    }
    if (!cache.size) return;
    file_output *output = file_output_create(path, cache.size, &error);
    CLI_CHECK(output && file_output_write(output, cache.data, cache.size, &error) &&
                  file_output_commit(output, &error),
              &error);
    cli_detail("%s: wrote %zu bytes", path, cache.size);
    ingot_bytes_free(&cache);
}

void cache_settle(run_engine *engine, const ingot_tokens *prompt) {
    const char *path = engine->options->cache_file;
    if (!path || engine->is_cache_settled) return;
    /* A prompt that is about to be refused must not replace a good cache, or end a batch. */
    if (prompt->count > (size_t)ingot_generator_context(engine->generator)) return;
    for (size_t i = 0; i < prompt->count; i++) {
        if (prompt->ids[i] >= ingot_model_describe(engine->model)->vocabulary) return;
    }
    engine->is_cache_settled = true;
    engine_protect_inputs(engine, path);
    const uint64_t key = fingerprint_state(engine);
    load(engine, path, key);
    if (!engine->options->cache_is_read_only) renew(engine, path, key, prompt);
}
