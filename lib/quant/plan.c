/* Choosing each tensor's type and importance, and the checks that need no weights. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <inttypes.h>
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "quant/imatrix.h"
#include "quant/mixes.h"

typedef struct {
    ingot_quantize_plan *plan;
    const ingot_quantize_options *options;
    const quant_mix *mix;
    const quant_traits *traits;
} planner;

static const char *type_name(uint32_t type) { return ingot_type_describe(type)->name; }

static bool check_writable(ingot_type type, ingot_error *error) {
    const ingot_type_info *info = ingot_type_describe(type);
    if (info && info->can_encode) return true;
    return FAIL(error, "weights cannot be quantized to %s", info ? info->name : "an unknown type");
}

static void pin(ingot_planned_tensor *tensor, ingot_type type) {
    tensor->wanted = type;
    tensor->is_pinned = true;
}

static bool pin_ends(const planner *job, ingot_error *error) {
    const ingot_quantize_options *options = job->options;
    if (options->output_type && !check_writable(*options->output_type, error)) return false;
    if (options->embedding_type && !check_writable(*options->embedding_type, error)) return false;
    bool has_output = false, has_embedding = false;
    for (size_t i = 0; i < job->plan->count; i++) {
        ingot_planned_tensor *tensor = &job->plan->tensors[i];
        if (!tensor->is_matrix) continue;
        if (job->traits[i].role == ROLE_OUTPUT) {
            has_output = true;
            if (options->output_type) pin(tensor, *options->output_type);
            if (options->leave_output) pin(tensor, tensor->source->type);
        }
        if (!job->traits[i].is_embedding || !options->embedding_type) continue;
        has_embedding = true;
        if (tensor->is_pinned && tensor->wanted != *options->embedding_type)
            warning_send(options->warnings,
                         "%.*s is the output matrix too, and takes the embedding's type, %s",
                         TEXT_ARGS(tensor->source->name), type_name(*options->embedding_type));
        pin(tensor, *options->embedding_type);
    }
    if (options->embedding_type && !has_embedding)
        return FAIL(error, "there is no token embedding to give a type to");
    if ((options->output_type || options->leave_output) && !has_output)
        return FAIL(error, "there is no output matrix to give a type to");
    return true;
}

static bool pin_matches(const planner *job, const ingot_type_rule *rule, const pcre2_code *code,
                        pcre2_match_data *match, ingot_error *error) {
    size_t matched = 0, pinned = 0;
    for (size_t i = 0; i < job->plan->count; i++) {
        ingot_planned_tensor *tensor = &job->plan->tensors[i];
        ingot_text name = tensor->source->name;
        if (!tensor->is_matrix) continue;
        int result = pcre2_match(code, (PCRE2_SPTR)name.data, name.size, 0, 0, match, NULL);
        if (result == PCRE2_ERROR_NOMATCH) continue;
        if (result < 0)
            return FAIL(error, "the pattern '%s' takes too much time or memory", rule->pattern);
        matched++;
        if (tensor->is_pinned) continue;
        pin(tensor, rule->type);
        pinned++;
    }
    if (pinned > 0) return true;
    return FAIL(error, "the pattern '%s' matches %s", rule->pattern,
                matched
                    ? "only matrices that other options have given a type"
                    : "no matrix that can be quantized; ingot-inspect --tensors lists the names");
}

static bool pin_by_rule(const planner *job, const ingot_type_rule *rule, ingot_error *error) {
    if (!check_writable(rule->type, error)) return false;
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)rule->pattern, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR cause[256];
        pcre2_get_error_message(problem, cause, sizeof cause);
        return FAIL(error, "the pattern '%s': %s", rule->pattern, (const char *)cause);
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool ok = match ? pin_matches(job, rule, code, match, error) : FAIL(error, "out of memory");
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return ok;
}

static bool settle_type(const planner *job, size_t index, ingot_error *error) {
    ingot_planned_tensor *tensor = &job->plan->tensors[index];
    const ingot_gguf_tensor *source = tensor->source;
    if (!tensor->is_pinned) {
        unsigned facts = job->traits[index].facts;
        facts |= job->options->importance || job->options->calibrated ? WITH_IMPORTANCE
                                                                      : WITHOUT_IMPORTANCE;
        if (source->shape[0] % ingot_type_describe(job->mix->type)->block_weights)
            facts |= HAS_ODD_ROWS;
        tensor->wanted = job->options->pure
                             ? job->mix->type
                             : quant_mix_choose(job->mix, job->traits[index].role, facts);
    }
    tensor->type = quant_type_for_width(tensor->wanted, source->shape[0]);
    if (tensor->type == source->type || job->options->allow_requantize ||
        ingot_type_describe(source->type)->block_weights == 1)
        return true;
    return FAIL(error,
                "%.*s is already quantized, as %s; start from the unquantized model, or accept the "
                "added error with --allow-requantize",
                TEXT_ARGS(source->name), type_name(source->type));
}

static void warn_of_substitutes(const planner *job) {
    size_t counts[INGOT_TYPE_LIMIT][INGOT_TYPE_LIMIT] = {0};
    const ingot_planned_tensor *first = job->plan->tensors, *end = first + job->plan->count;
    for (const ingot_planned_tensor *tensor = first; tensor < end; tensor++)
        counts[tensor->wanted][tensor->type] += tensor->wanted != tensor->type;
    for (const ingot_planned_tensor *tensor = first; tensor < end; tensor++) {
        size_t *count = &counts[tensor->wanted][tensor->type];
        if (*count == 0) continue;
        warning_send(
            job->options->warnings,
            "%s replaces %s in %zu tensor%s, as rows are not multiples of %d (%.*s has %" PRId64
            ")",
            type_name(tensor->type), type_name(tensor->wanted), *count, *count == 1 ? "" : "s",
            ingot_type_describe(tensor->wanted)->block_weights, TEXT_ARGS(tensor->source->name),
            tensor->source->shape[0]);
        *count = 0;
    }
}

static const char *importance_name(const ingot_importance *importance) {
    return importance->path ? importance->path : "the importance matrix";
}

static bool attach_importance(const planner *job, ingot_error *error) {
    const ingot_importance *importance = job->options->importance;
    for (size_t i = 0; i < importance->count; i++) {
        const char *name = importance->entries[i].name;
        if (!ingot_gguf_find_tensor(job->plan->input, name) &&
            !ingot_text_is(ingot_text_of(name), "output.weight"))
            return FAIL(error, "%s is from another model: this one has no %.200s",
                        importance_name(importance), name);
    }
    for (size_t i = 0; i < job->plan->count; i++) {
        const ingot_gguf_tensor *source = job->plan->tensors[i].source;
        const imatrix_entry *entry = imatrix_find(importance, source->name);
        if (!entry && job->traits[i].role == ROLE_OUTPUT &&
            ingot_text_is(source->name, "token_embd.weight"))
            entry = imatrix_find(importance, ingot_text_of("output.weight"));
        if (!entry || !job->traits[i].is_matrix) continue;
        uint64_t columns = ingot_gguf_weight_count(source) / (uint64_t)source->shape[1];
        if (entry->width * entry->matrix_count != columns)
            return FAIL(error,
                        "%s is from another model: it has %zu columns for %.*s, not %" PRIu64,
                        importance_name(importance), entry->width * entry->matrix_count,
                        TEXT_ARGS(source->name), columns);
        job->plan->tensors[i].importance = entry->means;
    }
    return true;
}

/* llama-imatrix measures neither end of a model unless it is asked to. */
static bool lacks_importance(const planner *job, size_t index) {
    const ingot_planned_tensor *tensor = &job->plan->tensors[index];
    quant_role role = job->traits[index].role;
    return !tensor->importance && tensor->type != tensor->source->type && role != ROLE_OUTPUT &&
           role != ROLE_EMBEDDING && ingot_type_describe(tensor->type)->block_weights > 1;
}

static bool check_coverage(const planner *job, ingot_error *error) {
    const ingot_importance *importance = job->options->importance;
    for (size_t i = 0; i < job->plan->count; i++) {
        const ingot_planned_tensor *tensor = &job->plan->tensors[i];
        if (!lacks_importance(job, i) || !quant_needs_importance(job->mix, tensor->type)) continue;
        error_set(error, "%.*s needs an importance matrix to survive %s; %s",
                  TEXT_ARGS(tensor->source->name), type_name(tensor->type),
                  importance ? "the one given has no entry for it"
                             : "make one with ingot-imatrix and pass --imatrix");
        if (!job->options->dry_run) return false;
        warning_send(job->options->warnings, "%s", error->message);
        break;
    }
    for (size_t i = 0; importance && i < job->plan->count; i++)
        if (lacks_importance(job, i))
            warning_send(
                job->options->warnings, "%s: %.*s is missing, so its columns count equally",
                importance_name(importance), TEXT_ARGS(job->plan->tensors[i].source->name));
    return true;
}

/* The output matrix is seldom measured, and matters most. Its input comes straight from the last
 * norm, so a column with a large gain there matters more, and its input tends to be large before
 * the gain too: hence the fourth power. A small gain proves nothing,
 * as it may be taming an outlier. Q8_0 is fine enough without. */
static bool guess_output_importance(const planner *job, ingot_error *error) {
    ingot_quantize_plan *plan = job->plan;
    const ingot_gguf_tensor *norm = ingot_gguf_find_tensor(plan->input, "output_norm.weight");
    if (!norm || norm->type != INGOT_F32 || norm->size == 0) return true;
    size_t width = ingot_gguf_weight_count(norm);
    float *factors = plan->guessed_importance = memory_new(width, sizeof *factors, error);
    if (!factors) return false;
    ingot_dequantize(INGOT_F32, norm->data, factors, width);
    float mean = 0;
    for (size_t i = 0; i < width; i++) mean += factors[i] * factors[i] / (float)width;
    if (!(mean > 0 && isfinite(mean))) return true;
    for (size_t i = 0; i < width; i++) {
        float relative = factors[i] * factors[i] / mean;
        factors[i] = 1 + relative * relative;
    }
    for (size_t i = 0; i < plan->count; i++) {
        ingot_planned_tensor *tensor = &plan->tensors[i];
        const int64_t *shape = tensor->source->shape;
        if (job->traits[i].role == ROLE_OUTPUT && !tensor->importance &&
            tensor->type != INGOT_Q8_0 && (size_t)shape[0] == width && shape[2] * shape[3] == 1)
            tensor->importance = factors;
    }
    return true;
}

static bool fill_plan(const planner *job, ingot_error *error) {
    ingot_quantize_plan *plan = job->plan;
    bool has_matrix = false;
    for (size_t i = 0; i < plan->count; i++) {
        const ingot_gguf_tensor *source = ingot_gguf_tensor_at(plan->input, i);
        plan->tensors[i] = (ingot_planned_tensor){.source = source,
                                                  .is_matrix = job->traits[i].is_matrix,
                                                  .is_embedding = job->traits[i].is_embedding,
                                                  .wanted = source->type,
                                                  .type = source->type};
        has_matrix |= job->traits[i].is_matrix;
    }
    if (!has_matrix) return FAIL(error, "there are no weight matrices to quantize");
    if (!pin_ends(job, error)) return false;
    for (size_t i = 0; i < job->options->rule_count; i++)
        if (!pin_by_rule(job, &job->options->rules[i], error)) return false;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->tensors[i].is_matrix && !settle_type(job, i, error)) return false;
    if (job->options->importance && !attach_importance(job, error)) return false;
    if (!job->options->calibrated &&
        (!check_coverage(job, error) || !guess_output_importance(job, error)))
        return false;
    warn_of_substitutes(job);
    return true;
}

ingot_quantize_plan *ingot_quantize_plan_create(const ingot_gguf *input,
                                                const ingot_quantize_options *options,
                                                ingot_error *error) {
    const quant_mix *mix = options->mix ? quant_mix_named(options->mix) : NULL;
    if (!mix) {
        error_set(error, "there is no mix named '%s'", options->mix ? options->mix : "");
        return NULL;
    }
    size_t count = ingot_gguf_tensor_count(input);
    quant_traits *traits = quant_traits_of(input, error);
    ingot_quantize_plan *plan =
        traits ? memory_new(1, sizeof *plan + count * sizeof *plan->tensors, error) : NULL;
    if (plan) {
        plan->input = input;
        plan->options = *options;
        plan->options.mix = mix->name;
        plan->count = count;
    }
    if (plan && !fill_plan(&(planner){plan, &plan->options, mix, traits}, error)) {
        ingot_quantize_plan_free(plan);
        plan = NULL;
    }
    free(traits);
    return plan;
}

void ingot_quantize_plan_free(ingot_quantize_plan *plan) {
    if (!plan) return;
    for (size_t i = 0; i < plan->count; i++) free(plan->tensors[i].encoded);
    free(plan->guessed_importance);
    free(plan);
}
