#include "run/fingerprint.h"

#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "run/settings.h"

uint64_t fingerprint_add(uint64_t hash, ingot_text text) {
    return XXH3_64bits_withSeed(text.data, text.size, hash);
}

static uint64_t add_number(uint64_t hash, double number) {
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static uint64_t add_string(uint64_t hash, const char *string) {
    return string ? fingerprint_add(hash, ingot_text_of(string)) : hash + 1;
}

static uint64_t add_file(uint64_t hash, const char *path) {
    file_mapping file;
    ingot_error error;
    CLI_CHECK(file_map(path, &file, &error), &error);
    hash = XXH3_64bits_withSeed(file.data, file.size, hash);
    file_unmap(&file);
    return hash;
}

/* Every byte counts: two fine-tunes of one model may differ in a single tensor. */
static uint64_t hash_weights(const run_engine *engine) {
    const ingot_model_options *loading = &engine->options->loading;
    uint64_t hash = 0;
    for (int i = 0; i < ingot_gguf_shard_count(engine->file); i++) {
        hash = add_file(hash, ingot_gguf_shard_at(engine->file, i).path);
    }
    for (int i = 0; i < loading->adapter_count; i++) {
        hash = add_number(add_file(hash, loading->adapters[i].path), loading->adapters[i].scale);
    }
    return hash;
}

static uint64_t hash_model(run_engine *engine) {
    if (!engine->weights_hash) engine->weights_hash = hash_weights(engine);
    const ingot_capacity *capacity = &engine->options->loading.capacity;
    const uint64_t hash = add_number(engine->weights_hash, capacity->context);
    return add_number(add_number(hash, capacity->key_type), capacity->value_type);
}

/* Kernel sets round differently, and a CPU's description names its set. One that has the bits of an
 * older set shares its files, since its processors used to run that one. */
static const char *rounding_of(const char *description) {
    static const char *const same_bits[][2] = {{"amx", "avx512vnni"}, {"zen5", "zen4"}};
    for (size_t i = 0; i < COUNT_OF(same_bits); i++) {
        if (!strcmp(description, same_bits[i][0])) return same_bits[i][1];
    }
    return description;
}

uint64_t fingerprint_state(run_engine *engine) {
    uint64_t hash = add_string(hash_model(engine), INGOT_VERSION);
    /* Stored prompt caches hold this hash, so a family must keep its count of ops. */
    for (int i = 0; i < ingot_model_op_count(engine->model); i++) {
        hash = add_string(hash, ingot_model_op(engine->model, i).device);
    }
    ingot_device_info devices[4 * INGOT_MAX_DEVICES];
    const int count = ingot_list_devices(devices, COUNT_OF(devices));
    for (int i = 0; i < count; i++) {
        if (strstr(ingot_model_describe(engine->model)->devices, devices[i].name)) {
            hash = add_string(hash, rounding_of(devices[i].description));
        }
    }
    return hash;
}

static uint64_t add_option(uint64_t hash, const cli_option *option) {
    switch (option->kind) {
    case CLI_FLAG: return add_number(hash, *(const bool *)option->target);
    case CLI_INT: return add_number(hash, *(const int *)option->target);
    case CLI_FLOAT: return add_number(hash, *(const float *)option->target);
    case CLI_STRING: return add_string(hash, *(const char **)option->target);
    case CLI_LIST: {
        const cli_list *list = option->target;
        for (size_t i = 0; i < list->count; i++) hash = add_string(hash, list->items[i]);
        return add_number(hash, (double)list->count);
    }
    default: return hash;
    }
}

uint64_t fingerprint_answers(run_engine *engine, ingot_text instruction) {
    const run_options *options = engine->options;
    uint64_t hash = fingerprint_add(hash_model(engine), instruction);
    hash = XXH3_64bits_withSeed(engine->template_source.data, engine->template_source.size, hash);
    hash = add_number(add_number(hash, options->shard_index), options->shard_count);
    hash = add_number(add_number(hash, options->lines), options->json);
    const cli_option *const tables[] = {request_table, sampling_table};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const cli_option *option = tables[i]; option->names; option++) {
            hash = add_option(hash, option);
        }
    }
    return hash;
}
