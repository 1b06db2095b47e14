#include "base/file.h"
#include "common/resolve.h"
#include "quantize/command.h"

ingot_gguf *quantize_open_input(const quantize_command *command) {
    /* A repository's default file is already quantized. */
    bool lacks_type = strncmp(command->input, "hf:", 3) == 0 && !strchr(command->input + 3, ':');
    char name[PATH_MAX];
    ingot_error error;
    CLI_CHECK(file_path(name, &error, "%s%s", command->input, lacks_type ? ":F16" : ""), &error);
    ingot_gguf *file = ingot_gguf_open(cli_resolve_model(name), 0, &error);
    CLI_CHECK(file, &error);
    return file;
}
