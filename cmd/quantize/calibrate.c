#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "common/calibration.h"
#include "quantize/command.h"

enum { DEFAULT_CHUNKS = 64, MOST_HELD_OUT = 4, CHUNKS_PER_HELD_OUT = 8, CHUNKS_PER_INVENTED = 3 };

/* The file's size when its tensors take that many bits for each weight. */
static uint64_t size_for_bits(const ingot_quantize_plan *plan, double bits) {
    const quantize_totals now = quantize_totals_of(plan);
    return now.file_bytes - now.tensor_bytes + (uint64_t)(bits * (double)now.weights / 8);
}

/* The options, for the recipe. It lasts as long as the program. */
static const char *spell_method(const quantize_command *command, ingot_chunks chunks,
                                int invented) {
    static char method[NAME_MAX + 128];
    char budget[48] = "";
    if (command->size) snprintf(budget, sizeof budget, " --size %" PRIu64, command->size);
    if (command->bits) snprintf(budget, sizeof budget, " --bpw %g", (double)command->bits);
    json_t *name = cli_json_text(ingot_text_of(file_base_name(command->sample.path)));
    snprintf(method, sizeof method, "--calibrate%s %.*s --chunks %d -c %d%s%s --invent %d",
             command->sample.has_ids ? "-tokens" : "", NAME_MAX, json_string_value(name),
             chunks.count, chunks.length, command->sample.parse_special ? " --parse-special" : "",
             budget, invented);
    json_decref(name);
    return method;
}

/* The last chunks are held out, and the first of the others calibrate. */
static ingot_chunks divide_text(const quantize_command *command, ingot_chunks all,
                                ingot_chunks *held_out) {
    const int held = MIN_OF(DIVIDE_UP(all.count, CHUNKS_PER_HELD_OUT), MOST_HELD_OUT);
    all.count -= held;
    *held_out = (ingot_chunks){all.tokens + (size_t)all.count * all.length, held, all.length};
    const int wanted = command->chunks ? command->chunks : MIN_OF(all.count, DEFAULT_CHUNKS);
    return cli_first_chunks(all, wanted, command->sample.path);
}

static bool calibrate_weights(ingot_quantize_plan *plan, ingot_chunks given, int invented,
                              ingot_error *error) {
    int32_t *tokens = memory_new(given.count + invented, sizeof *tokens * given.length, error);
    if (!tokens) return false;
    const size_t given_tokens = (size_t)given.count * given.length;
    memcpy(tokens, given.tokens, sizeof *tokens * given_tokens);
    /* A model that is calibrated from token ids need not have one. */
    ingot_tokenizer *tokenizer = ingot_tokenizer_load(plan->input, error);
    plan->options.progress = cli_progress("inventing text");
    bool ok = !invented || ingot_calibrate_invent(plan, tokenizer, tokens + given_tokens, invented,
                                                  given.length, error);
    ingot_tokenizer_free(tokenizer);
    plan->options.progress = cli_progress("calibrating");
    ok = ok && ingot_calibrate_weights(
                   plan, (ingot_chunks){tokens, given.count + invented, given.length}, error);
    free(tokens);
    return ok;
}

quantize_calibration quantize_calibrate(const quantize_command *command,
                                        ingot_quantize_plan *plan) {
    ingot_tokens tokens = {0};
    const ingot_chunks all = cli_read_chunks(command->sample, plan->input, &tokens);
    ingot_chunks held_out;
    const ingot_chunks chunks = divide_text(command, all, &held_out);
    const int invented =
        command->invented < 0 ? chunks.count / CHUNKS_PER_INVENTED : command->invented;
    quantize_calibration result = {chunks.count, all.count, chunks.length, .invented = invented};
    plan->method = spell_method(command, chunks, invented);
    plan->is_fitted = command->size || command->bits;
    const uint64_t size = command->bits   ? size_for_bits(plan, command->bits)
                          : command->size ? command->size
                                          : quantize_totals_of(plan).file_bytes;
    const bool writes = !command->options.dry_run;
    if (writes) cli_check_output(command->output, size, plan->input, command->sample.path);

    ingot_error error;
    plan->options.progress = cli_progress("measuring sensitivity");
    bool ok = !plan->is_fitted || ingot_calibrate_types(plan, chunks, size, &error);
    if (ok && writes) {
        ok = calibrate_weights(plan, chunks, invented, &error) &&
             ingot_calibrate_divergence(plan, held_out, &result.divergence, &error);
        result.held_out_tokens = held_out.count * held_out.length;
    }
    if (!ok) cli_die("%s: %s", command->input, error.message);
    ingot_tokens_free(&tokens);
    return result;
}
