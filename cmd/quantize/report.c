#include <inttypes.h>

#include "quantize/command.h"

typedef struct {
    uint64_t file_bytes, weights;
    double bits_per_weight; /* of the tensors alone, as llama.cpp counts it */
} totals;

static const char *type_name(uint32_t type) { return ingot_type_describe(type)->name; }

static size_t bytes_of(const ingot_planned_tensor *tensor) {
    return ingot_type_bytes(tensor->type, ingot_gguf_weight_count(tensor->source));
}

static totals totals_of(const ingot_quantize_plan *plan) {
    totals sum = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->count; i++) {
        sum.weights += ingot_gguf_weight_count(plan->tensors[i].source);
        bytes += bytes_of(&plan->tensors[i]);
    }
    sum.bits_per_weight = 8 * (double)bytes / (double)sum.weights;
    ingot_error error;
    CLI_CHECK(ingot_quantize_size(plan, &sum.file_bytes, &error), &error);
    return sum;
}

static void print_table(const ingot_quantize_plan *plan, totals sum) {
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
    printf("%s: %" PRIu64 " bytes, %" PRIu64 " weights, %.3f bits per weight\n", plan->options.mix,
           sum.file_bytes, sum.weights, sum.bits_per_weight);
}

static json_t *tensor_as_json(const ingot_planned_tensor *tensor, bool has_error) {
    return json_pack("{s:o, s:s, s:s, s:s*, s:I, s:b, s:o}", "name",
                     cli_json_text(tensor->source->name), "from", type_name(tensor->source->type),
                     "type", type_name(tensor->type), "instead_of",
                     tensor->wanted != tensor->type ? type_name(tensor->wanted) : NULL, "bytes",
                     (json_int_t)bytes_of(tensor), "importance", tensor->importance != NULL,
                     "error", has_error ? json_real(tensor->error) : json_null());
}

static void print_json(const ingot_quantize_plan *plan, totals sum) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < plan->count; i++)
        if (json_array_append_new(tensors,
                                  tensor_as_json(&plan->tensors[i], !plan->options.dry_run)) != 0)
            cli_die("out of memory");
    cli_print_json(json_pack("{s:s, s:I, s:I, s:f, s:o}", "mix", plan->options.mix, "bytes",
                             (json_int_t)sum.file_bytes, "weights", (json_int_t)sum.weights,
                             "bits_per_weight", sum.bits_per_weight, "tensors", tensors));
}

void quantize_report(const quantize_command *command, const ingot_quantize_plan *plan) {
    cli_erase_bar();
    (command->json ? print_json : print_table)(plan, totals_of(plan));
}
