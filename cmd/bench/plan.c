#include "bench/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "bench/values.h"
#include "common/model_options.h"

enum { MAX_TOKENS = 1 << 22, MAX_SEQUENCES = 1024 };

/* The shared model options that take lists here. The last varies fastest. */
enum {
    DEVICE,
    GPU_LAYERS,
    SHARES,
    SPLIT_MODE,
    MAIN_GPU,
    BATCH,
    MICRO_BATCH,
    KEY_TYPE,
    VALUE_TYPE,
    THREADS,
    AXIS_COUNT
};
static const char *const AXIS_FLAGS[AXIS_COUNT] = {"-dev", "-ngl", "-ts",  "-sm",  "-mg",
                                                   "-b",   "-ub",  "-ctk", "-ctv", "-t"};

static bench_plan plan = {.repetitions = 5, .picks = -1, .format = "md", .warm_up = true};
static struct {
    cli_list models, repositories, prompts, generations, pairs, depths, sequences, axes[AXIS_COUNT];
    bool json;
} given;

#define LIST(names, argument, help, target) \
    { names, argument, help, CLI_LIST, &given.target, 0, 0 }

static const cli_option OPTIONS[] = {
    LIST("-m, --model", "MODEL,...", "GGUF files, or hf:OWNER/REPO[:TYPE]", models),
    LIST("-hf, -hfr, --hf-repo", "OWNER/REPO,...", "models on the hub", repositories),
    LIST("-p, --n-prompt", "N,...", "prompt tests (default 512; 0 for none)", prompts),
    LIST("-n, --n-gen", "N,...", "generation tests (default 128; 0 for none)", generations),
    LIST("-pg", "P,N", "a test of a prompt followed by generation", pairs),
    LIST("-d, --n-depth", "N,...", "tokens already in each sequence (default 0)", depths),
    LIST("-np, --parallel", "N,...", "sequences at once (default 1)", sequences),
    {"-r, --repetitions", "N", "timed runs of each test (default 5)", CLI_INT, &plan.repetitions, 1,
     10000},
    {"-o, --output", "FORMAT", "md (default), csv, json, jsonl or sql", CLI_STRING, &plan.format, 0,
     0},
    {"-oe, --output-err", "FORMAT", "also write this format to standard error", CLI_STRING,
     &plan.error_format, 0, 0},
    {"--json", NULL, "the same as -o jsonl", CLI_FLAG, &given.json, 0, 0},
    {"--profile", NULL, "also time each op, in a separate run", CLI_FLAG, &plan.profile, 0, 0},
    {"--picks", "N", "fetch the N best tokens, or 0 for all logits (GPU: 1)", CLI_INT, &plan.picks,
     0, INGOT_MAX_PICKS},
    {"--interleave", NULL, "take turns and compare (default for two settings)", CLI_FLAG,
     &plan.interleave, 0, 0},
    {"--no-interleave", NULL, "load one setting at a time", CLI_UNSET, &plan.interleave, 0, 0},
    {"--allow-fallback", NULL, "accept work that falls back to the CPU", CLI_FLAG,
     &plan.allow_fallback, 0, 0},
    {"--no-warmup", NULL, "time from the first run", CLI_UNSET, &plan.warm_up, 0, 0},
    {"--delay", "SECONDS", "pause before each test", CLI_INT, &plan.delay, 0, 3600},
    {"--progress", NULL, "name each run on standard error", CLI_FLAG, &plan.progress, 0, 0},
    LIST("-t, --threads", "N,...", "threads (default: the cores allowed)", axes[THREADS]),
    LIST("-b, --batch-size", "N,...", "tokens in one step", axes[BATCH]),
    LIST("-ub, --ubatch-size", "N,...", NULL, axes[MICRO_BATCH]),
    LIST("-ctk, --cache-type-k", "TYPE,...", "key cache: f32, f16 (default), q8_0 or q4_0",
         axes[KEY_TYPE]),
    LIST("-ctv, --cache-type-v", "TYPE,...", "value cache, likewise", axes[VALUE_TYPE]),
    LIST("-dev, --device", "DEVICE,...", "devices; A/B uses both together", axes[DEVICE]),
    LIST("-ngl, --gpu-layers", "N,...", "layers on GPUs: a count, all or auto", axes[GPU_LAYERS]),
    LIST("--n-gpu-layers", "N,...", NULL, axes[GPU_LAYERS]),
    LIST("-ts, --tensor-split", "A/B,...", "each GPU's share of the layers", axes[SHARES]),
    LIST("-sm, --split-mode", "MODE,...", "layer (default), or none for one GPU", axes[SPLIT_MODE]),
    LIST("-mg, --main-gpu", "N,...", "the GPU that -sm none uses", axes[MAIN_GPU]),
    {0}};

static const cli_program PROGRAM = {
    "ingot-bench",
    "usage: ingot-bench -m MODEL [-p 512] [-n 128] [options]\n"
    "Measures prompt and generation speed for every combination of the values given.\n"
    "Numbers may be ranges: 1-4, 128-512+128 or 1-16*2.\n",
    "  ingot-bench -m model.gguf\n"
    "  ingot-bench -m model.gguf -p 0 -d 0,8192 -np 1,16 -o jsonl\n"
    "  ingot-bench -m old.gguf,new.gguf -r 10\n",
    {OPTIONS, cli_model_table}};

static void expand_or_default(cli_list *list, const char *flag, const char *fallback) {
    if (!list->count) cli_list_add(list, fallback);
    values_expand(list, flag);
}

static void add_test(bench_test test, const char *prompt, const char *generated) {
    test.prompt = values_integer(prompt, "-p", 0, MAX_TOKENS);
    test.generated = values_integer(generated, "-n", 0, MAX_TOKENS);
    if (!test.prompt && !test.generated) return;
    if (plan.test_count == VALUES_LIMIT) cli_usage_error("more than %d tests", VALUES_LIMIT);
    plan.tests[plan.test_count++] = test;
}

static void add_tests(bench_test shape) {
    for (size_t i = 0; i < given.prompts.count; i++) add_test(shape, given.prompts.items[i], "0");
    for (size_t i = 0; i < given.generations.count; i++)
        add_test(shape, "0", given.generations.items[i]);
    for (size_t i = 0; i < given.pairs.count; i++) {
        const char *pair = given.pairs.items[i], *comma = strchr(pair, ',');
        if (!comma) cli_usage_error("-pg %s: expected two numbers, such as 512,128", pair);
        add_test(shape, cli_keep(strndup(pair, (size_t)(comma - pair))), comma + 1);
    }
}

static void read_tests(void) {
    expand_or_default(&given.prompts, "-p", "512");
    expand_or_default(&given.generations, "-n", "128");
    expand_or_default(&given.depths, "-d", "0");
    expand_or_default(&given.sequences, "-np", "1");
    plan.tests = cli_allocate(VALUES_LIMIT, sizeof *plan.tests);
    for (size_t s = 0; s < given.sequences.count; s++) {
        for (size_t d = 0; d < given.depths.count; d++) {
            add_tests((bench_test){
                .depth = values_integer(given.depths.items[d], "-d", 0, MAX_TOKENS),
                .sequences = values_integer(given.sequences.items[s], "-np", 1, MAX_SEQUENCES)});
            if (!plan.test_count) cli_usage_error("-p 0 and -n 0 leave nothing to measure");
        }
    }
}

static void read_models(cli_list arguments) {
    values_split_paths(&given.models);
    for (size_t i = 0; i < arguments.count; i++) cli_list_add(&given.models, arguments.items[i]);
    values_split_paths(&given.repositories);
    for (size_t i = 0; i < given.repositories.count; i++) {
        const char *repository = given.repositories.items[i];
        char name[1024];
        if (snprintf(name, sizeof name, "%s%s", strncmp(repository, "hf:", 3) ? "hf:" : "",
                     repository) >= (int)sizeof name) {
            cli_usage_error("-hf: the name is too long");
        }
        cli_list_add(&given.models, cli_keep(strdup(name)));
    }
    if (!given.models.count) cli_usage_error("no model given; see --help");
}

static void make_room(ingot_capacity *capacity) {
    plan.context = capacity->context;
    for (const bench_test *test = plan.tests; test < plan.tests + plan.test_count; test++) {
        int length = plan_test_length(test);
        if (plan.context && length > plan.context) {
            cli_usage_error("a test needs %d tokens, but -c is %d", length, plan.context);
        }
        if (test->generated && test->sequences > capacity->batch) {
            cli_usage_error("-np %d does not fit a batch of %d; raise -b", test->sequences,
                            capacity->batch);
        }
        capacity->context = MAX_OF(capacity->context, length);
        capacity->sequences = MAX_OF(capacity->sequences, test->sequences);
    }
}

/* Combination `number` of the lists, passed through the shared options so that they check it. */
static bench_setting read_setting(size_t number) {
    for (int axis = AXIS_COUNT - 1; axis >= 0; axis--) {
        const cli_list *values = &given.axes[axis];
        if (!values->count) continue;
        const char *item = values->items[number % values->count];
        number /= values->count;
        char *value = cli_keep(strdup(item));
        for (char *slash; (slash = strchr(value, '/'));) *slash = ',';
        ingot_error error;
        if (!cli_set_option(cli_find_option(cli_model_table, AXIS_FLAGS[axis]), value, &error)) {
            cli_usage_error("%s %s: %s", AXIS_FLAGS[axis], item, error.message);
        }
    }
    bench_setting setting = {given.models.items[number], cli_model_options()};
    setting.options.devices = cli_keep(strdup(setting.options.devices));
    make_room(&setting.options.capacity);
    return setting;
}

static void read_settings(void) {
    size_t count = given.models.count;
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        values_expand(&given.axes[axis], AXIS_FLAGS[axis]);
        count *= MAX_OF(given.axes[axis].count, 1);
        if (count > VALUES_LIMIT) cli_usage_error("more than %d settings", VALUES_LIMIT);
    }
    plan.settings = cli_allocate(count, sizeof *plan.settings);
    plan.setting_count = count;
    for (size_t i = 0; i < count; i++) plan.settings[i] = read_setting(i);
}

const bench_plan *plan_parse(int argc, char **argv) {
    cli_list arguments = cli_parse(&PROGRAM, argc, argv);
    if (cli_was_given("--list-devices")) cli_model_options();
    if (given.json && cli_was_given("-o")) cli_usage_error("give --json or -o, not both");
    if (given.json) plan.format = "jsonl";
    read_models(arguments);
    read_tests();
    read_settings();
    if (!cli_was_given("--interleave")) plan.interleave = plan.setting_count == 2;
    return &plan;
}
