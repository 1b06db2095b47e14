/* Choosing a plan's types to fit a size. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "quant/chunk.h"
#include "quant/mixes.h"
#include "run/calibrate/survey.h"

/* By size. The older types of 32 weights are for rows that the others do not fit. */
static const ingot_type wide_types[] = {INGOT_IQ1_M,  INGOT_IQ2_XXS, INGOT_IQ2_XS, INGOT_IQ2_S,
                                        INGOT_Q2_K,   INGOT_IQ3_XXS, INGOT_Q3_K,   INGOT_IQ3_S,
                                        INGOT_IQ4_XS, INGOT_IQ4_NL,  INGOT_Q4_K,   INGOT_Q5_K,
                                        INGOT_Q6_K,   INGOT_Q8_0,    INGOT_F16};
static const ingot_type narrow_types[] = {INGOT_IQ4_NL, INGOT_Q4_0, INGOT_Q4_1, INGOT_Q5_0,
                                          INGOT_Q5_1,   INGOT_Q8_0, INGOT_F16};

/* Counts the padding after a tensor, at GGUF's usual alignment. */
static uint64_t bytes_as(const ingot_planned_tensor *tensor, ingot_type type) {
    return ROUND_UP(ingot_type_bytes(type, ingot_gguf_weight_count(tensor->source)), 32);
}

static void set_type(ingot_planned_tensor *tensor, ingot_type type) {
    tensor->wanted = tensor->type = type;
}

static void list_choices(const ingot_planned_tensor *tensor, budget_item *item) {
    const int64_t width = tensor->source->shape[0];
    if (!tensor->is_matrix || tensor->is_pinned || width % 32) return;
    const ingot_type *types = width % 256 ? narrow_types : wide_types;
    item->count = width % 256 ? COUNT_OF(narrow_types) : COUNT_OF(wide_types);
    for (int i = 0; i < item->count; i++)
        item->choices[i] = (budget_choice){types[i], bytes_as(tensor, types[i]), 0};
}

/* A matrix that the probes did not reach could still matter to other text, or to another engine. */
static void protect_unmeasured(budget_item *item) {
    if (item->choices[0].harm > 0) return;
    for (int i = 0; i < item->count && item->choices[i].type != SURVEY_PROBE_TYPE; i++)
        item->choices[i].harm = 1;
}

/* general.file_type must name a mix: that of the type which holds the most weights. */
static void name_mix(ingot_quantize_plan *plan) {
    uint64_t weights[INGOT_TYPE_LIMIT] = {0};
    ingot_type most = INGOT_F16;
    for (const ingot_planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->count;
         tensor++) {
        if (!tensor->is_matrix || !quant_mix_of_type(tensor->type)) continue;
        weights[tensor->type] += ingot_gguf_weight_count(tensor->source);
        if (weights[tensor->type] > weights[most]) most = tensor->type;
    }
    plan->options.mix = quant_mix_of_type(most)->name;
}

static bool fit_types(ingot_quantize_plan *plan, ingot_chunks chunks, uint64_t size,
                      budget_item *items, ingot_error *error) {
    uint64_t smallest, chosen_bytes = 0, reached;
    plan->is_fitted = true;
    for (size_t i = 0; i < plan->count; i++) {
        list_choices(&plan->tensors[i], &items[i]);
        if (items[i].count) set_type(&plan->tensors[i], items[i].choices[0].type);
        chosen_bytes += items[i].choices[0].bytes;
    }
    if (!ingot_quantize_size(plan, &smallest, error)) return false;
    if (smallest > size) {
        return FAIL(error, "the smallest types take %" PRIu64 " bytes, and the budget is %" PRIu64,
                    smallest, size);
    }
    if (!quant_check_weights(plan, error) || !survey_harms(plan, chunks, items, error))
        return false;
    for (size_t i = 0; i < plan->count; i++) protect_unmeasured(&items[i]);
    const uint64_t most = chosen_bytes + (size - smallest), slack = size / 100;
    if (!budget_spend(items, plan->count, most - MIN_OF(most, slack), most, error)) return false;
    for (size_t i = 0; i < plan->count; i++)
        if (items[i].count) set_type(&plan->tensors[i], items[i].choices[items[i].chosen].type);
    name_mix(plan);
    if (!ingot_quantize_size(plan, &reached, error)) return false;
    if (reached > size)
        return FAIL(error, "padding between tensors takes the file over its budget");
    if (reached < size - slack) {
        warning_send(plan->options.warnings,
                     "no choice of types comes within 1%% of %" PRIu64
                     " bytes; the best takes %" PRIu64,
                     size, reached);
    }
    return true;
}

bool ingot_calibrate_types(ingot_quantize_plan *plan, ingot_chunks chunks, uint64_t size,
                           ingot_error *error) {
    budget_item *items = memory_new(plan->count, sizeof *items, error);
    const bool ok = items && fit_types(plan, chunks, size, items, error);
    free(items);
    return ok;
}
