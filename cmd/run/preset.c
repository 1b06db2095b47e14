#include "run/preset.h"

#include "common/model_options.h"
#include "common/resolve.h"

const char *preset_choose_model(const char *preset_file, cli_list *arguments) {
    if (preset_file) cli_usage_error("--preset is not supported");
    return cli_resolve_model(cli_take_model(arguments));
}
