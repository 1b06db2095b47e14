/* ingot-inspect: what a GGUF file holds, and whether it is sound. */
#include <stdlib.h>

#include "base/memory.h"
#include "common/model_options.h"
#include "common/resolve.h"
#include "inspect/inspect.h"
#include "inspect/show.h"

static struct {
    bool json, tensors, hash, check, plan, one_shard;
    const char *key, *other, *base, *ids;
} given;

static const cli_option OPTIONS[] = {
    {"--tensors", NULL, "list the tensors", CLI_FLAG, &given.tensors, 0, 0},
    {"--get", "KEY", "print one bare value", CLI_STRING, &given.key, 0, 0},
    {"--hash", NULL, "print each tensor's xxh64, as llama-gguf-hash does", CLI_FLAG, &given.hash, 0,
     0},
    {"--xxh64", NULL, NULL, CLI_FLAG, &given.hash, 0, 0},
    {"--check", NULL, "look for damage; with --device, compare it with ref", CLI_FLAG, &given.check,
     0, 0},
    {"--base", "MODEL", "a sound copy for ref to run in that comparison", CLI_STRING, &given.base,
     0, 0},
    {"--tokens", "FILE", "token ids for that comparison", CLI_STRING, &given.ids, 0, 0},
    {"--diff", "OTHER", "compare keys, and measure each tensor's error", CLI_STRING, &given.other,
     0, 0},
    {"--plan", NULL, "show what would run on which device", CLI_FLAG, &given.plan, 0, 0},
    {"--one-shard", NULL, "read this file alone, even if it is a shard", CLI_FLAG, &given.one_shard,
     0, 0},
    {"--json", NULL, "print one JSON object", CLI_FLAG, &given.json, 0, 0},
    {0}};

static const cli_program PROGRAM = {
    "ingot-inspect",
    "usage: ingot-inspect MODEL [options]\n"
    "Prints a summary of a GGUF file with its keys, or else the reports asked for.\n",
    "  ingot-inspect model.gguf -c 32768\n"
    "  ingot-inspect model.gguf --get tokenizer.chat_template\n"
    "  ingot-inspect model.gguf --check --device vulkan\n"
    "  ingot-inspect q4.gguf --diff f16.gguf\n",
    {OPTIONS, cli_model_table}};

static bool wants_report(void) {
    return given.tensors || given.hash || given.check || given.other || given.plan;
}

static bool runs_model(void) { return given.check && cli_was_given("--device"); }

static void refuse_idle_options(void) {
    static const char *const PLACING[] = {"--device", "-ngl", "--cpu-moe", "-ts",
                                          "-sm",      "-mg",  "--lora",    "--lora-scaled"};
    for (size_t i = 0; !given.plan && !runs_model() && i < COUNT_OF(PLACING); i++) {
        if (cli_was_given(PLACING[i]))
            cli_usage_error("%s needs --plan, or --check with --device", PLACING[i]);
    }
    if ((given.base || given.ids) && !runs_model())
        cli_usage_error("%s needs --check with --device", given.base ? "--base" : "--tokens");
    if (given.key && wants_report()) cli_usage_error("--get goes with no other report");
    if (given.one_shard && (given.check || given.plan))
        cli_usage_error("--check and --plan need every shard; drop --one-shard");
}

/* Returns whether every check passed. */
static bool write_reports(const inspection *self) {
    if (self->json) cli_json_put(self->json, "file", cli_json_string(self->path));
    if (!wants_report() || (self->json && given.tensors)) report_summary(self);
    if (given.tensors) report_tensors(self);
    if (given.hash) report_hashes(self);
    if (given.other) report_difference(self, cli_resolve_model(given.other));
    if (given.plan) report_plan(self);
    const device_check devices = {
        runs_model(), given.base ? cli_resolve_model(given.base) : self->path, given.ids};
    const bool passed = !given.check || report_checks(self, &devices);
    if (self->json) cli_print_json(json_incref(self->json));
    return passed;
}

int main(int argc, char **argv) {
    cli_list arguments = cli_parse(&PROGRAM, argc, argv);
    inspection self = {.options = cli_model_options()};
    const char *name = cli_take_model(&arguments);
    if (arguments.count) cli_usage_error("expected one model; --diff takes a second");
    refuse_idle_options();

    self.path = cli_resolve_model(name);
    ingot_error error;
    ingot_gguf *file = ingot_gguf_open(
        self.path, INGOT_GGUF_ANY_TYPE | (given.one_shard ? INGOT_GGUF_ONE_SHARD : 0), &error);
    CLI_CHECK(file, &error);
    self.file = file;
    if (given.json && !(self.json = json_object())) cli_die("out of memory");
    bool passed = true;
    if (given.key) {
        report_value(&self, given.key);
    } else {
        passed = write_reports(&self);
    }
    json_decref(self.json);
    ingot_gguf_close(file);
    return cli_finish(passed ? EXIT_SUCCESS : EXIT_CHECK_FAILED);
}
