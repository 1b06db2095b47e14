#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "quantize/command.h"

/* A fitted plan starts from the mix whose type fits the most row widths. */
#define MIX_TO_FIT "Q8_0"

static quantize_command command = {.sample = {.length = CLI_CHUNK_LENGTH, .fewest = 3},
                                   .invented = -1};
static cli_list rule_texts;
static const char *output_type, *embedding_type, *ids_path;

static const cli_option table[] = {
    {"--imatrix", "FILE", "importance matrix, from ingot-imatrix or llama-imatrix", CLI_STRING,
     &command.importance_path, 0, 0},
    {"--calibrate", "TEXT", "round so that the model's outputs on this text change least",
     CLI_STRING, &command.sample.path, 0, 0},
    {"--calibrate-tokens", "FILE", "the same, from token ids", CLI_STRING, &ids_path, 0, 0},
    {"--size", "BYTES", "choose the types to fit a file of this size, such as 4.5G", CLI_SIZE,
     &command.size, 0, 0},
    {"--bpw", "BITS", "the same, in bits for each weight", CLI_FLOAT, &command.bits, 1, 32},
    {"--chunks", "N", "calibrate on the text's first N chunks (default: up to 64)", CLI_INT,
     &command.chunks, 2, 1 << 12},
    {"--invent", "N", "add N chunks that the model writes (default: a third as many)", CLI_INT,
     &command.invented, 0, 1 << 12},
    {"-c, --ctx-size", "N", "tokens in a chunk (default: 512)", CLI_INT, &command.sample.length, 2,
     1 << 16},
    {"--parse-special", NULL, "take the text of a control token as that token", CLI_FLAG,
     &command.sample.parse_special, 0, 0},
    {"--tensor-type", "REGEX=TYPE", "type for matrices whose names match; the first rule wins",
     CLI_LIST, &rule_texts, 0, 0},
    {"--output-tensor-type", "TYPE", "type for the output matrix", CLI_STRING, &output_type, 0, 0},
    {"--token-embedding-type", "TYPE", "type for the token embedding", CLI_STRING, &embedding_type,
     0, 0},
    {"--leave-output-tensor", NULL, "copy the output matrix as it is", CLI_FLAG,
     &command.options.leave_output, 0, 0},
    {"--pure", NULL, "give every matrix the mix's main type", CLI_FLAG, &command.options.pure, 0,
     0},
    {"--allow-requantize", NULL, "accept tensors that are already quantized", CLI_FLAG,
     &command.options.allow_requantize, 0, 0},
    {"--keep-split", NULL, "write the same shards as the input has", CLI_FLAG,
     &command.options.keep_split, 0, 0},
    {"--dry-run", NULL, "print the types and the size, and write nothing", CLI_FLAG,
     &command.options.dry_run, 0, 0},
    {"-t, --threads", "N", "threads (default: all available cores)", CLI_INT,
     &command.options.threads, 1, 1024},
    {"--json", NULL, "report as JSON", CLI_FLAG, &command.json, 0, 0},
    {"--max-buffer-size", "MIB", NULL, CLI_NEEDLESS, NULL, 0, 0},
    {0},
};

static const cli_program program = {
    .name = "ingot-quantize",
    .usage =
        "usage: ingot-quantize [OPTIONS] IN OUT MIX [THREADS]\n"
        "       ingot-quantize [OPTIONS] --calibrate TEXT --size BYTES|--bpw BITS IN OUT\n"
        "       ingot-quantize [OPTIONS] --dry-run IN MIX\n"
        "Quantize a GGUF file, a Hugging Face folder or hf:OWNER/REPO.\n"
        "\n"
        "Mixes, roughly by size (* needs --imatrix or --calibrate):\n"
        "  Q1_0 IQ1_S* TQ1_0 IQ1_M* TQ2_0 IQ2_XXS* Q2_0 IQ2_XS* IQ2_S* IQ2_M* Q2_K_S*\n"
        "  Q2_K IQ3_XXS* IQ3_XS* IQ3_S Q3_K_S IQ3_M Q3_K_M Q3_K_L IQ4_XS MXFP4_MOE\n"
        "  IQ4_NL Q4_0 Q4_K_S Q4_K_M Q4_1 Q5_0 Q5_K_S Q5_K_M Q5_1 Q6_K Q8_0 F16 BF16 F32\n",
    .examples =
        "  ingot-quantize model-f16.gguf model-q4.gguf Q4_K_M\n"
        "  ingot-quantize --imatrix imatrix.gguf model-f16.gguf model-iq3.gguf IQ3_M\n"
        "  ingot-quantize --calibrate sample.txt model-f16.gguf model-q3.gguf Q3_K_M\n"
        "  ingot-quantize --calibrate sample.txt --size 4.5G model-f16.gguf model.gguf\n"
        "  ingot-quantize --dry-run --tensor-type 'attn_[kv]=q8_0' model-f16.gguf Q4_K_M\n",
    .tables = {table},
};

static ingot_type parse_type(const char *name) {
    ingot_type type;
    if (!ingot_type_find(name, &type))
        cli_usage_error("'%s' is not a tensor type, such as Q4_K or Q8_0%s", name,
                        ingot_mix_find(name) ? "; it is a mix, for a whole file" : "");
    if (!ingot_type_describe(type)->can_encode)
        cli_usage_error("weights cannot be quantized to %s", name);
    return type;
}

static const ingot_type *parse_optional_type(const char *name, ingot_type *storage) {
    if (!name) return NULL;
    *storage = parse_type(name);
    return storage;
}

static void parse_rules(void) {
    ingot_type_rule *rules = cli_allocate(rule_texts.count, sizeof *rules);
    for (size_t i = 0; i < rule_texts.count; i++) {
        const char *text = rule_texts.items[i], *equals = strrchr(text, '=');
        if (!equals || equals == text)
            cli_usage_error("--tensor-type takes REGEX=TYPE, not '%s'", text);
        size_t size = (size_t)(equals - text);
        rules[i] = (ingot_type_rule){memcpy(cli_allocate(size + 1, 1), text, size),
                                     parse_type(equals + 1)};
    }
    command.options.rules = rules;
    command.options.rule_count = rule_texts.count;
}

static void parse_positionals(cli_list arguments) {
    const char **next = arguments.items, **end = next + arguments.count;
    if (arguments.count < 2 || arguments.count > 4)
        cli_usage_error("expected IN, OUT and a mix such as Q4_K_M");
    command.input = *next++;
    if (arguments.count > 2 && !ingot_mix_find(*next)) command.output = *next++;
    command.options.mix = ingot_mix_find(*next);
    if (!command.options.mix)
        cli_usage_error(arguments.count == 2 ? "expected a mix such as Q4_K_M after '%s'"
                                             : "'%s' is not a mix; --help lists them",
                        *next);
    if (!command.output && !command.options.dry_run)
        cli_usage_error("name an output file before %s", *next);
    ingot_error error;
    if (++next < end && !cli_set_option(cli_find_option(table, "threads"), *next++, &error))
        cli_usage_error("%s", error.message);
    if (next < end) cli_usage_error("unexpected argument '%s'", *next);
}

static void parse_fitted_positionals(cli_list arguments) {
    if (arguments.count > 1 && ingot_mix_find(arguments.items[arguments.count - 1]))
        cli_usage_error("--size and --bpw choose the types, so name no mix");
    if (arguments.count > 2 || arguments.count < (command.options.dry_run ? 1 : 2))
        cli_usage_error("expected IN and OUT");
    command.input = arguments.items[0];
    command.output = arguments.count > 1 ? arguments.items[1] : NULL;
    command.options.mix = MIX_TO_FIT;
}

static void check_calibration_options(void) {
    static const char *const conflicts[][2] = {{"--calibrate", "--calibrate-tokens"},
                                               {"--calibrate", "--imatrix"},
                                               {"--calibrate-tokens", "--imatrix"},
                                               {"--calibrate-tokens", "--parse-special"},
                                               {"--size", "--bpw"},
                                               {"--size", "--pure"},
                                               {"--bpw", "--pure"}};
    static const char *const dependents[] = {"--size",   "--bpw", "--chunks",
                                             "--invent", "-c",    "--parse-special"};
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (cli_was_given(conflicts[i][0]) && cli_was_given(conflicts[i][1]))
            cli_usage_error("%s does not go with %s", conflicts[i][0], conflicts[i][1]);
    if (ids_path) command.sample.path = ids_path;
    command.sample.has_ids = ids_path != NULL;
    command.options.calibrated = command.sample.path != NULL;
    for (size_t i = 0; !command.options.calibrated && i < COUNT_OF(dependents); i++)
        if (cli_was_given(dependents[i]))
            cli_usage_error("%s needs --calibrate TEXT", dependents[i]);
    if (cli_was_given("--size") && !command.size) cli_usage_error("--size must be above 0");
}

quantize_command quantize_parse_command(int argc, char **argv) {
    static ingot_type output_storage, embedding_storage;
    cli_list arguments = cli_parse(&program, argc, argv);
    check_calibration_options();
    (command.size || command.bits ? parse_fitted_positionals : parse_positionals)(arguments);
    parse_rules();
    if (output_type && command.options.leave_output)
        cli_usage_error("--output-tensor-type and --leave-output-tensor contradict each other");
    command.options.output_type = parse_optional_type(output_type, &output_storage);
    command.options.embedding_type = parse_optional_type(embedding_type, &embedding_storage);
    command.options.warnings = cli_warnings();
    return command;
}
