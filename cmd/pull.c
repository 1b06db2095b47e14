/* ingot-pull: bring models from the hub into the cache, and print their paths. */
#include <stdlib.h>

#include "common/cli.h"

static ingot_hub_options options;
static cli_list repositories;
static bool json;

static const cli_option table[] = {
    {"-hf, --hf-repo", "OWNER/REPO", "the same as hf:OWNER/REPO", CLI_LIST, &repositories, 0, 0},
    {"--offline", NULL, "use only the cache", CLI_FLAG, &options.offline, 0, 0},
    {"--update", NULL, "ask the hub for newer files, even if cached", CLI_FLAG, &options.update, 0,
     0},
    {"--retries", "N", "tries after a network fault (default 5)", CLI_INT, &options.retries, 0,
     100},
    {"--retry-delay", "SECONDS", "the first wait, which doubles (default 1)", CLI_FLOAT,
     &options.retry_seconds, 0, 300},
    {"--json", NULL, "print the name and the model's and preset's paths", CLI_FLAG, &json, 0, 0},
    {0}};

static const cli_program program = {
    .name = "ingot-pull",
    .usage =
        "usage: ingot-pull [OPTIONS] hf:OWNER/REPO[:TYPE]...\n"
        "Downloads a model into the cache, converting it if need be, and prints its path.\n"
        "TYPE defaults to Q4_K_M, or to F16 for a safetensors repository.\n"
        "Reads HF_TOKEN, HF_ENDPOINT, HF_HUB_OFFLINE, INGOT_CACHE and https_proxy.\n",
    .examples =
        "  ingot-pull hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  ingot-pull hf:HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0 --offline\n",
    .tables = {table}};

static ingot_progress begin_stage(const char *label) {
    cli_detail("%s", label);
    return cli_progress(label);
}

static json_t *path_or_null(const char *path) {
    return *path ? cli_json_string(path) : json_null();
}

static void pull(const char *name) {
    ingot_hub_files files;
    ingot_error error;
    CLI_CHECK(ingot_hub_pull(name, &options, &files, &error), &error);
    cli_erase_bar();
    if (json) {
        cli_print_json(json_pack("{s:s, s:o, s:o}", "name", name, "model",
                                 path_or_null(files.model), "preset", path_or_null(files.preset)));
    } else {
        puts(files.model[0] ? files.model : files.preset);
        cli_flush();
    }
}

int main(int argc, char **argv) {
    options = ingot_default_hub_options();
    static cli_list names;
    const cli_list arguments = cli_parse(&program, argc, argv);
    options.warnings = cli_warnings();
    options.begin_stage = begin_stage;
    for (size_t i = 0; i < arguments.count; i++) cli_list_add(&names, arguments.items[i]);
    for (size_t i = 0; i < repositories.count; i++) {
        char *name = NULL;
        if (asprintf(&name, "hf:%s", repositories.items[i]) < 0) cli_die("out of memory");
        cli_list_add(&names, name);
    }
    if (!names.count) cli_usage_error("name a model, as hf:OWNER/REPO[:TYPE]");
    for (size_t i = 0; i < names.count; i++) {
        ingot_error error;
        if (!ingot_hub_check_name(names.items[i], &error)) cli_usage_error("%s", error.message);
    }
    for (size_t i = 0; i < names.count; i++) pull(names.items[i]);
    return cli_finish(EXIT_SUCCESS);
}
