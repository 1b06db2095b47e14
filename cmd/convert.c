/* ingot-convert: a Hugging Face model folder to a GGUF file. */
#include <stdlib.h>

#include "common/cli.h"

static const char *type_name = "f16", *output, *model_name;

static const cli_option options[] = {
    {"--outtype", "TYPE", "type of the matrices: f32, f16 (default), bf16 or q8_0", CLI_STRING,
     .target = &type_name},
    {"-o, --outfile", "OUT", "the output, in place of the second argument", CLI_STRING,
     .target = &output},
    {"--model-name", "NAME", "general.name (default: the folder's name)", CLI_STRING,
     .target = &model_name},
    {0},
};

static const cli_program program = {
    .name = "ingot-convert",
    .usage =
        "usage: ingot-convert FOLDER OUT [--outtype f32|f16|bf16|q8_0]\n"
        "Converts a Hugging Face model folder with safetensors weights to a GGUF file.\n",
    .examples =
        "  ingot-convert SmolLM2-135M-Instruct smol-f16.gguf\n"
        "  ingot-convert gemma-3-4b-it gemma-bf16.gguf --outtype bf16\n",
    .tables = {options},
};

static ingot_type chosen_type(void) {
    ingot_type type;
    if (!ingot_type_find(type_name, &type) ||
        (type != INGOT_F32 && type != INGOT_F16 && type != INGOT_BF16 && type != INGOT_Q8_0)) {
        cli_usage_error("--outtype is f32, f16, bf16 or q8_0, not %s; ingot-quantize makes others",
                        type_name);
    }
    return type;
}

int main(int argc, char **argv) {
    const cli_list arguments = cli_parse(&program, argc, argv);
    if (arguments.count != (output ? 1 : 2)) cli_usage_error("give one FOLDER and one OUT");
    const ingot_convert_options settings = {
        .type = chosen_type(),
        .name = model_name,
        .warnings = cli_warnings(),
        .progress = cli_progress("converting"),
    };
    if (!output) output = arguments.items[1];
    ingot_error error;
    CLI_CHECK(ingot_convert(arguments.items[0], output, &settings, &error), &error);
    return cli_finish(EXIT_SUCCESS);
}
