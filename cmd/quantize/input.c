#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "common/resolve.h"
#include "quantize/command.h"

/* Any file there may be one that the converter reads, except an earlier GGUF output. */
static void check_output_spares_folder(const quantize_command *command, DIR *folder) {
    for (const struct dirent *entry; command->output && (entry = readdir(folder));) {
        const char *extension = strrchr(entry->d_name, '.');
        char path[PATH_MAX];
        ingot_error error;
        CLI_CHECK(file_path(path, &error, "%s/%s", command->input, entry->d_name), &error);
        if ((!extension || strcmp(extension, ".gguf") != 0) && file_is_same(path, command->output))
            cli_die("%s: the output would replace a file of the input folder", command->output);
    }
}

/* Beside the output if there is one, since a temporary folder is often too small for a model. */
static void name_scratch_file(const quantize_command *command, char path[PATH_MAX]) {
    const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    size_t size = strlen(folder);
    if (command->output && !command->options.dry_run && strncmp(command->output, "/dev/", 5) != 0) {
        size = (size_t)(file_base_name(command->output) - command->output);
        folder = size > 0 ? command->output : ".";
        size = size > 1 ? size - 1 : 1;
    }
    ingot_error error;
    CLI_CHECK(
        file_path(path, &error, "%.*s/.ingot-quantize-%ld.gguf", (int)size, folder, (long)getpid()),
        &error);
}

static ingot_gguf *convert_folder(const quantize_command *command) {
    ingot_convert_options options = {.warnings = cli_warnings(),
                                     .progress = cli_progress("converting")};
    if (!ingot_type_find(command->options.mix, &options.type) ||
        ingot_type_describe(options.type)->block_weights > 1)
        options.type = INGOT_F16;
    char path[PATH_MAX];
    name_scratch_file(command, path);
    ingot_error error;
    CLI_CHECK(ingot_convert(command->input, path, &options, &error), &error);
    ingot_gguf *file = ingot_gguf_open(path, 0, &error);
    unlink(path); /* The mapping outlives the name. */
    CLI_CHECK(file, &error);
    return file;
}

ingot_gguf *quantize_open_input(const quantize_command *command) {
    DIR *folder = opendir(command->input);
    if (folder) {
        check_output_spares_folder(command, folder);
        closedir(folder);
        return convert_folder(command);
    }
    /* A repository's default file is already quantized. */
    bool lacks_type = strncmp(command->input, "hf:", 3) == 0 && !strchr(command->input + 3, ':');
    char name[PATH_MAX];
    ingot_error error;
    CLI_CHECK(file_path(name, &error, "%s%s", command->input, lacks_type ? ":F16" : ""), &error);
    ingot_gguf *file = ingot_gguf_open(cli_resolve_model(name), 0, &error);
    CLI_CHECK(file, &error);
    return file;
}
