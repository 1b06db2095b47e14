#include "perplexity/options.h"

#include <string.h>

#include "base/memory.h"
#include "common/model_options.h"

static perplexity_options options = {.max_divergence = -1};
static struct {
    cli_list ids;
    const char *base_devices, *base_cache, *logits, *shard;
    bool reads_logits;
} given;

static const cli_option OPTIONS[] = {
    {"-f, --file", "FILE", "the text; repeat it for several and their total", CLI_LIST,
     &options.texts, 0, 0},
    {"--tokens", "FILE", "token ids in place of text", CLI_LIST, &given.ids, 0, 0},
    {"--chunks", "N", "score only the first N chunks of each text", CLI_INT, &options.chunks, -1,
     INT32_MAX},
    {"--stride", "N", "slide a window by N tokens, scoring every token", CLI_INT, &options.stride,
     1, 1 << 24},
    {"--base", "MODEL", "measure KL divergence from this model", CLI_STRING, &options.base, 0, 0},
    {"--base-device", "LIST", "the base's devices; alone, it compares backends", CLI_STRING,
     &given.base_devices, 0, 0},
    {"--base-cache", "TYPE", "the base's cache type; alone, it compares caches", CLI_STRING,
     &given.base_cache, 0, 0},
    {"--max-kld", "X", "exit with 3 if a mean divergence is above X", CLI_FLOAT,
     &options.max_divergence, 0, 1e6},
    {"--kl-divergence-base", "FILE", "write llama.cpp's logits file", CLI_STRING, &given.logits, 0,
     0},
    {"--save-all-logits", "FILE", NULL, CLI_STRING, &given.logits, 0, 0},
    {"--kl-divergence", NULL, "read that file as the base instead", CLI_FLAG, &given.reads_logits,
     0, 0},
    {"--force", NULL, "replace an existing logits file", CLI_FLAG, &options.force, 0, 0},
    {"--per-token", NULL, "also print each scored token", CLI_FLAG, &options.per_token, 0, 0},
    {"--score", NULL, "score continuations or choices in JSON Lines", CLI_FLAG, &options.score, 0,
     0},
    {"--shard", "K/N|auto", "do every Nth chunk from K, for --merge", CLI_STRING, &given.shard, 0,
     0},
    {"--merge", NULL, "join the shards' outputs, given in place of models", CLI_FLAG,
     &options.merge, 0, 0},
    {"--json", NULL, "print one JSON object for each result", CLI_FLAG, &options.json, 0, 0},
    {0}};

static const cli_program PROGRAM = {
    "ingot-perplexity",
    "usage: ingot-perplexity MODEL... -f TEXT [--base MODEL] [options]\n"
    "       ingot-perplexity MODEL --score < RECORDS\n"
    "       ingot-perplexity --merge SHARD...\n"
    "Measures how well models predict a text, by default in chunks of 512 tokens.\n",
    "  ingot-perplexity model.gguf -f wiki.test.raw.gz\n"
    "  ingot-perplexity q4.gguf q3.gguf --base f16.gguf -f text --max-kld 0.05\n"
    "  ingot-perplexity model.gguf -f text --base-device ref --device cpu --chunks 2\n",
    {OPTIONS, cli_model_table}};

/* Each option on the left makes no sense with those that follow it. */
static void refuse_conflicts(void) {
    static const char *const CONFLICTS[][20] = {
        {"--merge", "-f", "--tokens", "--chunks", "--stride", "--base", "--base-device",
         "--base-cache", "--kl-divergence-base", "--per-token", "--score", "--shard", "-m", "-hf",
         "-c"},
        {"--score", "--tokens", "--chunks", "--stride", "--base", "--base-device", "--base-cache",
         "--kl-divergence-base", "--max-kld", "--per-token"},
        {"--kl-divergence-base", "--stride", "--base", "--base-device", "--base-cache"},
        {"--shard", "--per-token", "--max-kld"},
        {"--tokens", "-f"}};
    for (size_t i = 0; i < COUNT_OF(CONFLICTS); i++) {
        const char *const *names = CONFLICTS[i];
        for (size_t j = 1; cli_was_given(names[0]) && names[j]; j++) {
            if (cli_was_given(names[j]))
                cli_usage_error("%s does not go with %s", names[0], names[j]);
        }
    }
}

static void override(const char *flag, const char *value) {
    ingot_error error;
    if (value)
        CLI_CHECK(cli_set_option(cli_find_option(cli_model_table, flag), value, &error), &error);
}

static void read_base(void) {
    if (!options.base && (given.base_devices || given.base_cache)) {
        if (options.models.count > 1)
            cli_usage_error("several models need --base to name the base");
        options.base = options.models.items[0];
    }
    if (!options.base) return;
    static char devices[INGOT_MAX_DEVICES * 16];
    snprintf(devices, sizeof devices, "%s", options.model.devices);
    options.model.devices = devices;
    override("--device", given.base_devices);
    override("-ctk", given.base_cache);
    override("-ctv", given.base_cache);
    options.base_model = cli_model_options();
    options.base_model.adapter_count = 0;
    if (given.base_devices) options.base_model.gpu_layers = -1;
}

static void read_logits_options(void) {
    if (given.reads_logits && !given.logits)
        cli_usage_error("--kl-divergence needs --kl-divergence-base FILE, or use --base MODEL");
    *(given.reads_logits ? &options.logits_in : &options.logits_out) = given.logits;
    if (given.logits && options.texts.count > 1) cli_usage_error("a logits file holds one text");
    if (options.logits_out && (options.models.count > 1 || given.shard)) {
        cli_usage_error("a logits file is written from one model, without --shard");
    }
    if (options.force && !options.logits_out)
        cli_usage_error("--force is for writing a logits file");
}

const perplexity_options *options_parse(int argc, char **argv) {
    cli_list arguments = cli_parse(&PROGRAM, argc, argv);
    options.model = cli_model_options();
    options.context = options.model.capacity.context;
    refuse_conflicts();
    if (options.merge) {
        options.models = arguments;
        if (!arguments.count) cli_list_add(&options.models, "-");
        return &options;
    }
    cli_list_add(&options.models, cli_take_model(&arguments));
    for (size_t i = 0; i < arguments.count; i++) cli_list_add(&options.models, arguments.items[i]);
    options.has_ids = given.ids.count;
    if (options.has_ids) options.texts = given.ids;
    if (given.shard) cli_parse_shard(given.shard, &options.shard, &options.shard_count);
    read_base();
    read_logits_options();

    if (options.score && (options.models.count > 1 || options.texts.count > 1)) {
        cli_usage_error("--score takes one model and one input");
    }
    if (!options.texts.count && options.score) cli_list_add(&options.texts, "-");
    if (!options.texts.count && !options.logits_in)
        cli_usage_error("no text given; use -f FILE, or -f - for standard input");
    if (options.context && options.context < 3) cli_usage_error("-c must be at least 3");
    if (options.max_divergence >= 0 && !options.base && !options.logits_in)
        cli_usage_error("--max-kld needs --base");
    return &options;
}
