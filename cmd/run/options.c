#include "run/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "common/model_options.h"
#include "common/resolve.h"
#include "common/unescape.h"
#include "run/preset.h"
#include "run/settings.h"

enum { DEFAULT_PARALLEL = 16, MAX_PARALLEL = 1023, DEFAULT_DRAFT_TOKENS = 8 };

static run_options options = {.parallel = DEFAULT_PARALLEL};
static bool wants_default_draft;

static const cli_option run_table[] = {
    {"-p, --prompt", "TEXT", "the prompt, with \\n expanded (--no-escape); no input is read",
     CLI_STRING, &options.prompt, 0, 0},
    {"-f, --file", "FILE", "the prompt, byte for byte", CLI_STRING, &options.prompt_file, 0, 0},
    {"--tokens", "FILE", "the prompt as token ids", CLI_STRING, &options.tokens_file, 0, 0},
    {"--chat-template-file", "FILE", "a Jinja template in place of the model's", CLI_STRING,
     &options.template_file, 0, 0},
    {"--print-prompt", NULL, "print the rendered prompt and stop", CLI_FLAG, &options.print_prompt,
     0, 0},
    {"--json", NULL, "print a JSON object for each completion", CLI_FLAG, &options.json, 0, 0},
    {"--show-reasoning", NULL, "print the model's reasoning on standard error", CLI_FLAG,
     &options.show_reasoning, 0, 0},
    {"--batch", "FILE", "answer each line of JSON Lines, in order", CLI_STRING, &options.batch_file,
     0, 0},
    {"--lines", NULL, "answer each line of text, under the prompt", CLI_FLAG, &options.lines, 0, 0},
    {"-o, --output", "FILE", "write a batch's answers here", CLI_STRING, &options.output_file, 0,
     0},
    {"--resume", NULL, "continue that file", CLI_FLAG, &options.resume, 0, 0},
    {"--shard", "K/N", "take every Nth line from line K, or auto", CLI_STRING, &options.shard, 0,
     0},
    {"-np, --parallel", "N", "sequences in flight (default: up to 16)", CLI_INT, &options.parallel,
     1, MAX_PARALLEL},
    {"--preset", "FILE", "read options from an INI file", CLI_STRING, &options.preset_file, 0, 0},
    {"--prompt-cache", "FILE", "keep the evaluated prompt for later runs", CLI_STRING,
     &options.cache_file, 0, 0},
    {"--draft", "N", "guess up to N tokens ahead, from repeated phrases or -md", CLI_INT,
     &options.draft_tokens, 0, INGOT_MAX_DRAFT},
    {"-md, --model-draft", "MODEL", "a small model that makes the guesses", CLI_STRING,
     &options.draft_model, 0, 0},

    {"-i, --interactive", NULL, NULL, CLI_FLAG, &options.interactive, 0, 0},
    {"-sysf, --system-prompt-file", "FILE", NULL, CLI_STRING, &options.system_file, 0, 0},
    {"-bf, --binary-file", "FILE", NULL, CLI_STRING, &options.prompt_file, 0, 0},
    {"--grammar-file", "FILE", NULL, CLI_STRING, &options.grammar_file, 0, 0},
    {"-jf, --json-schema-file", "FILE", NULL, CLI_STRING, &options.schema_file, 0, 0},
    {"--no-escape", NULL, NULL, CLI_FLAG, &options.no_escape, 0, 0},
    {"-e, --escape", NULL, NULL, CLI_UNSET, &options.no_escape, 0, 0},
    {"--prompt-cache-ro", NULL, NULL, CLI_FLAG, &options.cache_is_read_only, 0, 0},
    {"--draft-max, --draft-n, --spec-draft-n-max", "N", NULL, CLI_INT, &options.draft_tokens, 0,
     INGOT_MAX_DRAFT},
    {"--spec-draft-model", "MODEL", NULL, CLI_STRING, &options.draft_model, 0, 0},
    {"--spec-type", "KIND", NULL, CLI_STRING, &options.draft_kind, 0, 0},
    {"--spec-default", NULL, NULL, CLI_FLAG, &wants_default_draft, 0, 0},
    {"--jinja, -st, --single-turn, --no-display-prompt, --simple-io, --no-context-shift, -kvu, "
     "--kv-unified, -cb, --cont-batching, --no-show-timings, -bs, --backend-sampling",
     NULL, NULL, CLI_ASSUMED, NULL, 0, 0},
    {"-co, --color", "off|auto", NULL, CLI_ASSUMED, NULL, 0, 0},
    {"--prompt-cache-all", NULL, NULL, CLI_NEEDLESS, NULL, 0, 0},
    {"--keep, --draft-min, --draft-n-min, --spec-draft-n-min, --draft-p-min, --spec-draft-p-min, "
     "-ngld, --gpu-layers-draft, --n-gpu-layers-draft",
     "N", NULL, CLI_NEEDLESS, NULL, 0, 0},
    {0}};

static const cli_program program = {
    .name = "ingot-run",
    .usage =
        "Usage: ingot-run MODEL [PROMPT] [OPTION]...\n"
        "Prints a model's answer. Piped text is joined to PROMPT. With neither, it chats.\n"
        "ingot-run(1) has every option, and ingot-recipes(7) more examples.",
    .examples =
        "Examples:\n"
        "  ingot-run hf:HuggingFaceTB/SmolLM2-135M-Instruct 'Name three rivers.'\n"
        "  git diff | ingot-run model.gguf 'Write a commit message for this.'\n"
        "  ingot-run model.gguf --lines 'Translate into French:' <phrases.txt\n"
        "  ingot-run model.gguf --batch prompts.jsonl -o answers.jsonl --resume",
    .tables = {run_table, request_table, sampling_table, cli_model_table}};

static void check_sources(void) {
    const int prompts =
        !!options.argument + !!options.prompt + !!options.prompt_file + !!options.tokens_file;
    if (prompts > 1) cli_usage_error("give only one of PROMPT, -p, -f and --tokens");
    if (options.lines && !options.batch_file) options.batch_file = "-";
    if (options.batch_file && (options.tokens_file || (prompts && !options.lines))) {
        cli_usage_error("a batch has its own prompts; give a shared instruction with -sys");
    }
    const char *const files[] = {options.prompt_file,  options.tokens_file,  options.batch_file,
                                 options.system_file,  options.grammar_file, options.schema_file,
                                 options.template_file};
    int readers = options.preset_file && !strcmp(options.preset_file, "-");
    for (size_t i = 0; i < COUNT_OF(files); i++) readers += files[i] && !strcmp(files[i], "-");
    if (readers > 1) cli_usage_error("standard input can be read for only one option");
}

static void check_modes(void) {
    if (options.output_file && !strcmp(options.output_file, "-")) options.output_file = NULL;
    if (!options.batch_file && (options.output_file || options.shard || options.resume)) {
        cli_usage_error("-o, --resume and --shard need --batch or --lines");
    }
    if (options.resume && !options.output_file) cli_usage_error("--resume needs -o FILE");
    if (options.batch_file && (options.print_prompt || options.interactive)) {
        cli_usage_error("--print-prompt and -i do not go with --batch or --lines");
    }
    if (options.print_prompt && options.interactive) {
        cli_usage_error("give --print-prompt or -i, not both");
    }
    if (options.print_prompt && options.json)
        cli_usage_error("give --print-prompt or --json, not both");
    if (options.tokens_file && (options.print_prompt || options.interactive)) {
        cli_usage_error("--print-prompt and -i need text, not --tokens");
    }
    if (options.cache_is_read_only && !options.cache_file) {
        cli_usage_error("--prompt-cache-ro needs --prompt-cache FILE");
    }
    if (options.cache_file && !strcmp(options.cache_file, "-")) {
        cli_usage_error("--prompt-cache needs a file, not -");
    }
    if (options.template_file && (given_settings.is_raw || options.tokens_file)) {
        cli_warn("--chat-template-file has no effect with --raw or --tokens");
    }
    options.shard_count = 1;
    if (options.shard) cli_parse_shard(options.shard, &options.shard_index, &options.shard_count);
    options.json |= given_settings.logprobs >= 0 || (options.batch_file && !options.lines);
    if (options.show_reasoning && options.batch_file) {
        cli_warn("--show-reasoning has no effect on a batch, whose JSON has the reasoning");
    }
}

static void choose_draft(void) {
    const char *kind = options.draft_kind;
    const bool is_off = kind && !strcmp(kind, "none");
    const bool is_ngram = kind && !strncmp(kind, "ngram", strlen("ngram"));
    if (kind && !is_off && !is_ngram && !cli_is_among(kind, "draft|draft-simple")) {
        cli_usage_error("--spec-type %s: expected none, ngram or draft", kind);
    }
    if (kind && (is_off || is_ngram) == !!options.draft_model) {
        cli_usage_error("--spec-type %s %s -md", kind,
                        options.draft_model ? "does not go with" : "needs");
    }
    if (!cli_was_given("--draft") && (kind || wants_default_draft || options.draft_model)) {
        options.draft_tokens = DEFAULT_DRAFT_TOKENS;
    }
    if (is_off) options.draft_tokens = 0;
}

static const char *keep(ingot_bytes text, const char *name) {
    cli_keep(text.data);
    if (strlen(text.data) != text.size) {
        cli_die("%s: has a NUL byte; if it is UTF-16, save it as UTF-8", name);
    }
    return text.data;
}

static void read_setting(const char **setting, const char *path, const char *flag) {
    if (!path) return;
    if (*setting) cli_usage_error("give %s or %s-file, not both", flag, flag);
    *setting = keep(cli_read_text(path), cli_input_name(path));
    if (setting != &given_settings.system)
        *setting = text_without_mark(ingot_text_of(*setting)).data;
}

static void unescape_list(cli_list *list, const char *flag) {
    for (size_t i = 0; !options.no_escape && i < list->count; i++) {
        list->items[i] = keep(cli_unescape(list->items[i]), flag);
    }
}

const run_options *options_parse(int argc, char **argv) {
    given_settings = settings_default();
    cli_list arguments = cli_parse(&program, argc, argv);
    const bool lists_devices = cli_was_given("--list-devices");
    if (!lists_devices)
        options.model = preset_choose_model(&program, options.preset_file, &arguments);
    options.loading = cli_model_options();
    if (arguments.count > 1) {
        cli_usage_error("unexpected argument '%s'; put the prompt in quotes", arguments.items[1]);
    }
    if (arguments.count) options.argument = arguments.items[0];
    check_sources();
    check_modes();
    choose_draft();

    read_setting(&given_settings.system, options.system_file, "--system-prompt");
    read_setting(&given_settings.grammar, options.grammar_file, "--grammar");
    read_setting(&given_settings.schema, options.schema_file, "--json-schema");
    unescape_list(&given_settings.stops, "--stop");
    unescape_list(&given_settings.breakers, "--dry-sequence-breaker");
    ingot_error error;
    if (!settings_check(&given_settings, &error)) cli_usage_error("%s", error.message);
    return &options;
}

void options_protect_inputs(const run_options *given, const char *path) {
    const char *const files[] = {given->model,       given->draft_model, given->prompt_file,
                                 given->tokens_file, given->system_file, given->grammar_file,
                                 given->schema_file, given->preset_file, given->template_file,
                                 given->batch_file};
    for (size_t i = 0; i < COUNT_OF(files) + (size_t)given->loading.adapter_count; i++) {
        const char *input =
            i < COUNT_OF(files) ? files[i] : given->loading.adapters[i - COUNT_OF(files)].path;
        if (input && cli_is_input(input, path)) {
            cli_die("%s: is also an input; write to another file", path);
        }
    }
}
