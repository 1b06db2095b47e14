/* ingot-quantize: writes a model with its matrices in smaller types. */
#include "quantize/command.h"

int main(int argc, char **argv) {
    quantize_command command = quantize_parse_command(argc, argv);
    bool writes = !command.options.dry_run;
    bool writes_to_stdout = writes && cli_is_stdout(command.output);
    ingot_error error;
    ingot_importance *importance = NULL;
    if (command.importance_path) {
        importance = ingot_importance_read(command.importance_path, &error);
        CLI_CHECK(importance, &error);
    }
    ingot_gguf *input = quantize_open_input(&command);

    command.options.importance = importance;
    ingot_quantize_plan *plan = ingot_quantize_plan_create(input, &command.options, &error);
    if (!plan) cli_die("%s: %s", command.input, error.message);
    quantize_calibration calibration = {0};
    if (command.sample.path) calibration = quantize_calibrate(&command, plan);
    plan->options.progress = cli_progress(calibration.chunks ? "writing" : "quantizing");
    if (writes) CLI_CHECK(ingot_quantize_write(plan, command.output, &error), &error);
    if (!writes_to_stdout) quantize_report(&command, plan, calibration);

    ingot_quantize_plan_free(plan);
    ingot_gguf_close(input);
    ingot_importance_free(importance);
    return cli_finish(0);
}
