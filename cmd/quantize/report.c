#include <inttypes.h>

#include "quantize/command.h"

static const char *type_name(uint32_t type) { return ingot_type_describe(type)->name; }

static size_t bytes_of(const ingot_planned_tensor *tensor) {
    return ingot_type_bytes(tensor->type, ingot_gguf_weight_count(tensor->source));
}

quantize_totals quantize_totals_of(const ingot_quantize_plan *plan) {
    quantize_totals sum = {0};
    for (size_t i = 0; i < plan->count; i++) {
        sum.weights += ingot_gguf_weight_count(plan->tensors[i].source);
        sum.tensor_bytes += bytes_of(&plan->tensors[i]);
    }
    sum.bits_per_weight = 8 * (double)sum.tensor_bytes / (double)sum.weights;
    ingot_error error;
    CLI_CHECK(ingot_quantize_size(plan, &sum.file_bytes, &error), &error);
    return sum;
}

static const char *mix_name(const ingot_quantize_plan *plan) {
    return plan->is_fitted ? "fitted" : plan->options.mix;
}

static void print_table(const ingot_quantize_plan *plan, quantize_totals sum,
                        quantize_calibration calibration) {
    printf("%-7s %-7s %12s %9s  %s\n", "from", "to", "bytes", "error", "tensor");
    for (const ingot_planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->count;
         tensor++) {
        if (!tensor->is_matrix) continue;
        printf("%-7s %-7s %12zu ", type_name(tensor->source->type), type_name(tensor->type),
               bytes_of(tensor));
        if (plan->options.dry_run) {
            printf("%9s  ", "-");
        } else {
            printf("%9.6f  ", tensor->error);
        }
        cli_print_escaped(stdout, tensor->source->name);
        if (tensor->wanted != tensor->type)
            printf(" (rows of %" PRId64 " do not fit %s)", tensor->source->shape[0],
                   type_name(tensor->wanted));
        putchar('\n');
    }
    printf("%s: %" PRIu64 " bytes, %" PRIu64 " weights, %.3f bits per weight\n", mix_name(plan),
           sum.file_bytes, sum.weights, sum.bits_per_weight);
    if (!calibration.held_out_tokens) return;
    printf(
        "calibrated on %d of %d chunks of %d tokens and %d invented; "
        "KL divergence %.6f on %d held-out tokens\n",
        calibration.chunks, calibration.chunks_in_text, calibration.length, calibration.invented,
        calibration.divergence, calibration.held_out_tokens);
}

static json_t *tensor_as_json(const ingot_planned_tensor *tensor, bool has_error) {
    return json_pack("{s:o, s:s, s:s, s:s*, s:I, s:b, s:o}", "name",
                     cli_json_text(tensor->source->name), "from", type_name(tensor->source->type),
                     "type", type_name(tensor->type), "instead_of",
                     tensor->wanted != tensor->type ? type_name(tensor->wanted) : NULL, "bytes",
                     (json_int_t)bytes_of(tensor), "importance", tensor->importance != NULL,
                     "error", has_error ? json_real(tensor->error) : json_null());
}

/* NULL where nothing was calibrated. */
static json_t *calibration_as_json(quantize_calibration calibration) {
    if (!calibration.held_out_tokens) return NULL;
    return json_pack("{s:i, s:i, s:i, s:i, s:f}", "chunks", calibration.chunks, "invented_chunks",
                     calibration.invented, "context", calibration.length, "held_out_tokens",
                     calibration.held_out_tokens, "kld", calibration.divergence);
}

static void print_json(const ingot_quantize_plan *plan, quantize_totals sum,
                       quantize_calibration calibration) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < plan->count; i++)
        cli_json_add(tensors, tensor_as_json(&plan->tensors[i], !plan->options.dry_run));
    cli_print_json(json_pack("{s:s, s:I, s:I, s:f, s:o*, s:o}", "mix", mix_name(plan), "bytes",
                             (json_int_t)sum.file_bytes, "weights", (json_int_t)sum.weights,
                             "bits_per_weight", sum.bits_per_weight, "calibration",
                             calibration_as_json(calibration), "tensors", tensors));
}

void quantize_report(const quantize_command *command, const ingot_quantize_plan *plan,
                     quantize_calibration calibration) {
    cli_erase_bar();
    (command->json ? print_json : print_table)(plan, quantize_totals_of(plan), calibration);
}
