/* Whatever a prompt cache holds, loading it leaves a generator that works.
 *
 * A real cache is too large to mutate well, so the input is a list of edits to one: 3 bytes of
 * position and the byte to put there. Its first byte chooses how much to cut off, and whether the
 * checksum is made right again, which takes the edits past that check. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "ingot.h"

enum { KEY = 7, EDIT_BYTES = 4, PROMPT_TOKENS = 6 };

static const int32_t prompt[PROMPT_TOKENS] = {300, 301, 302, 303, 304, 305};
static ingot_model *model;
static ingot_bytes sound;
static ingot_error error;

static ingot_generator *create_generator(void) {
    ingot_generator_options options = {.capacity = ingot_default_capacity(), .picks = 1};
    options.capacity.context = 128;
    options.capacity.batch = PROMPT_TOKENS;
    ingot_generator *generator = ingot_generator_create(model, NULL, &options, &error);
    if (!generator) abort();
    return generator;
}

static void prepare(void) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "cpu";
    options.threads = 1;
    model = ingot_model_load("tests/data/toy.gguf", &options, &error);
    if (!model) abort();
    ingot_generator *generator = create_generator();
    if (!ingot_generator_make_cache(generator, KEY, prompt, PROMPT_TOKENS, &sound, &error)) abort();
    ingot_generator_free(generator);
}

static void try_cache(ingot_text cache, bool is_sealed) {
    ingot_generator *generator = create_generator();
    const bool is_loaded = ingot_generator_load_cache(generator, KEY, cache, &error);
    const bool is_sound = cache.size == sound.size && !memcmp(cache.data, sound.data, sound.size);
    if (is_loaded != is_sound && !(is_sealed && is_loaded)) abort();

    const ingot_request request = {.prompt = prompt,
                                   .prompt_count = PROMPT_TOKENS,
                                   .sampling.repeat_penalty = 1,
                                   .max_tokens = 1};
    const ingot_completion *completion = ingot_generator_submit(generator, &request, &error);
    /* Edited keys and values may give NaN logits, which is an error like any other. */
    const bool has_stepped = completion && ingot_generator_step(generator, &error);
    if (!is_loaded && (!has_stepped || completion->reused_tokens)) abort();
    if (is_sound && (!has_stepped || completion->reused_tokens != PROMPT_TOKENS - 1)) abort();
    ingot_completion_free(completion);
    ingot_generator_free(generator);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!model) prepare();
    if (!size) return 0;
    const bool is_sealed = data[0] & 1;
    const size_t kept = data[0] < 128 ? sound.size - data[0] / 2 : (size_t)(data[0] - 128) / 2;
    char *cache = malloc(kept + 1);
    if (!cache) return 0;
    memcpy(cache, sound.data, kept);
    for (const uint8_t *edit = data + 1; kept && edit + EDIT_BYTES <= data + size;
         edit += EDIT_BYTES) {
        cache[(size_t)(edit[0] | edit[1] << 8 | edit[2] << 16) % kept] = (char)edit[3];
    }
    if (is_sealed && kept >= sizeof(uint64_t)) {
        const uint64_t checksum = XXH3_64bits(cache, kept - sizeof checksum);
        memcpy(cache + kept - sizeof checksum, &checksum, sizeof checksum);
    }
    try_cache((ingot_text){cache, kept}, is_sealed);
    free(cache);
    return 0;
}
