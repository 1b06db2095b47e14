/* Writes the logits of every position as raw floats, for comparisons with other engines. */
#include <stdlib.h>

#include "base/memory.h"
#include "common/model_options.h"

int main(int argc, char **argv) {
    const cli_program program = {
        "logits", "logits MODEL TOKENS OUT [options]", "", {cli_model_table}};
    cli_list arguments = cli_parse(&program, argc, argv);
    const char *name = cli_take_model(&arguments);
    if (arguments.count != 2) cli_usage_error("give a model, a file of token ids and an output");
    ingot_tokens tokens = cli_read_tokens(arguments.items[0]);

    ingot_model_options options = cli_model_options();
    if (!options.capacity.context) options.capacity.context = (int)tokens.count;
    options.capacity.outputs = options.capacity.batch;
    ingot_error error;
    ingot_model *model = cli_load_model(name, &options);
    ingot_session *session =
        ingot_session_create(model, &(ingot_session_options){.capacity = options.capacity}, &error);
    CLI_CHECK(session, &error);

    FILE *out = fopen(arguments.items[1], "wb");
    if (!out) cli_die("%s: %m", arguments.items[1]);
    for (size_t done = 0; done < tokens.count; done += options.capacity.batch) {
        const int count = (int)MIN_OF(tokens.count - done, (size_t)options.capacity.batch);
        const ingot_span span = {0, tokens.ids + done, count, count, NULL};
        CLI_CHECK(ingot_session_step(session, &span, 1, &error), &error);
        for (int row = 0; row < count; row++) {
            const float *logits = ingot_session_logits(session, row, &error);
            CLI_CHECK(logits, &error);
            fwrite(logits, sizeof(float), ingot_model_describe(model)->vocabulary, out);
        }
    }
    if (ferror(out) || fclose(out)) cli_die("%s: %m", arguments.items[1]);
    ingot_session_free(session);
    ingot_model_free(model);
    ingot_tokens_free(&tokens);
    return cli_finish(0);
}
