/* Applying a family's rules to the tensors of a checkpoint. */
#include <stdio.h>
#include <string.h>

#include "convert/family.h"

/* Matrices that published files keep in F32: routers and other small, sensitive ones. */
#define ALWAYS_F32 "ffn_gate_inp|ffn_gate_inp_shexp|position_embd|ssm_conv1d"

static tensor_plan *add_plan(converter *c) {
    if (c->failed ||
        !convert_reserve(c, &c->plans, &c->plan_capacity, c->plan_count + 1, sizeof *c->plans)) {
        return NULL;
    }
    tensor_plan *plan = &c->plans[c->plan_count++];
    *plan = (tensor_plan){.type = INGOT_F32, .axes = {{.size = 1}, {.size = 1}, {.size = 1}}};
    return plan;
}

float *convert_add_vector(converter *c, const char *name, int count) {
    tensor_plan *plan = add_plan(c);
    if (!plan) return NULL;
    snprintf(plan->name, sizeof plan->name, "%s", name);
    plan->rank = 1;
    plan->axes[COLUMNS] = (tensor_axis){.size = count, .stride = 1};
    return plan->computed = convert_new(c, (size_t)count, sizeof(float));
}

const tensor_plan *convert_find_plan(const converter *c, const char *name) {
    for (size_t i = 0; i < c->plan_count; i++) {
        if (!strcmp(c->plans[i].name, name)) return &c->plans[i];
    }
    return NULL;
}

static bool fail_shape(converter *c, const source_tensor *tensor) {
    char shape[SOURCE_RANK_LIMIT * 16] = "";
    for (int i = tensor->rank - 1; i >= 0; i--) {
        const size_t used = strlen(shape);
        snprintf(shape + used, sizeof shape - used, "%d%s", (int)tensor->shape[i], i ? ", " : "");
    }
    return convert_fail(c, "tensor %s has shape [%s], which does not fit config.json", tensor->name,
                        shape);
}

/* Views a tensor as it is stored. */
static bool view_whole(converter *c, const source_tensor *tensor, tensor_plan *plan) {
    if (tensor->rank > 3 || !tensor->size) return fail_shape(c, tensor);
    plan->rank = MAX_OF(tensor->rank, 1);
    int64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        plan->axes[i] = (tensor_axis){.size = tensor->shape[i], .stride = stride};
        stride *= tensor->shape[i];
    }
    return true;
}

/* NAME_blocks has the shape of NAME_scales, with 16 bytes for each scale. */
static bool view_mxfp4(converter *c, tensor_plan *plan) {
    const source_tensor *blocks = plan->source;
    char key[CONVERT_NAME_LIMIT];
    snprintf(key, sizeof key, "%.*sscales", (int)(strlen(blocks->key) - strlen("blocks")),
             blocks->key);
    const source_tensor *scales = plan->scales = convert_find_source(c, blocks->layer, key);
    if (!scales || scales->type != INGOT_I8 || blocks->type != INGOT_I8) {
        return convert_fail(c, "tensor %s and its scales must both be there, as U8", blocks->name);
    }
    if (blocks->rank != 4 || blocks->shape[0] != 16 || scales->rank != 3 ||
        memcmp(blocks->shape + 1, scales->shape, 3 * sizeof *scales->shape) != 0) {
        return fail_shape(c, blocks);
    }
    return view_whole(c, scales, plan);
}

/* Views `count` sources, one for each expert, as the planes of one tensor. */
static bool view_floats(converter *c, size_t count, tensor_plan *plan) {
    const source_tensor *first = plan->source;
    for (const source_tensor *tensor = first; tensor < first + count; tensor++) {
        if (tensor->type == INGOT_I8 || tensor->type == INGOT_TYPE_LIMIT) {
            return convert_fail(c, "tensor %s has type %s; only F32, F16 and BF16 are supported",
                                tensor->name, tensor->type_name);
        }
        if (memcmp(tensor->shape, first->shape, sizeof first->shape) != 0) {
            return fail_shape(c, tensor);
        }
    }
    if (!view_whole(c, first, plan)) return false;
    if (first->expert < 0) return true;
    if (plan->rank != 2) return fail_shape(c, first);
    const int experts = convert_size(c, EXPERT_COUNT);
    if (count != (size_t)experts || first[count - 1].expert != experts - 1) {
        return convert_fail(c, "tensors like %s are not numbered 0 to %d, as config.json asks",
                            first->name, experts - 1);
    }
    plan->source_per_plane = true;
    plan->axes[plan->rank++].size = experts;
    return true;
}

static ingot_type choose_type(const converter *c, const tensor_plan *plan, const char *target) {
    if (plan->values == VALUES_MXFP4) return INGOT_MXFP4;
    const char *ending = strrchr(plan->name, '.');
    if (plan->rank == 1 || !ending || strcmp(ending, ".weight") != 0 ||
        convert_is_one_of(target, ALWAYS_F32)) {
        return INGOT_F32;
    }
    const ingot_type type = c->options->type;
    return plan->axes[COLUMNS].size % ingot_type_describe(type)->block_weights ? INGOT_F16 : type;
}

static bool apply_rule(converter *c, const tensor_rule *rule, const char *ending,
                       const source_tensor *source, size_t count) {
    tensor_plan *plan = add_plan(c);
    if (!plan) return false;
    plan->source = source;
    plan->values = rule->values;
    if (source->layer < 0) {
        snprintf(plan->name, sizeof plan->name, "%s%s", rule->target, ending);
    } else {
        snprintf(plan->name, sizeof plan->name, "blk.%d.%s%s", source->layer, rule->target, ending);
    }
    if (!(rule->values == VALUES_MXFP4 ? view_mxfp4(c, plan) : view_floats(c, count, plan))) {
        return false;
    }
    if (rule->layout && !rule->layout(c, plan)) return fail_shape(c, source);
    plan->type = choose_type(c, plan, rule->target);
    return true;
}

/* The first table with a rule for the tensor decides. */
static bool apply_tables(converter *c, const source_tensor *source, size_t count) {
    bool is_known = false;
    for (const tensor_rule *const *table = c->family->tables; *table && !is_known; table++) {
        for (const tensor_rule *rule = *table; rule->source; rule++) {
            const size_t size = strlen(rule->source);
            if (strncmp(source->key, rule->source, size) != 0) continue;
            const char *ending = source->key + size;
            if (!convert_is_one_of(ending, "|.weight|.bias")) continue;
            is_known = true;
            if (rule->target && !apply_rule(c, rule, ending, source, count)) return false;
        }
    }
    return is_known || convert_fail(c, "tensor %s is unknown to the %s architecture", source->name,
                                    c->family->name);
}

/* Some checkpoints store the embeddings a second time, as the output matrix. */
static bool is_tied_copy(converter *c, const source_tensor *tensor) {
    if (strcmp(tensor->key, "lm_head.weight") != 0) return false;
    static const char *const keys[] = {"embed_tokens.weight", "embeddings.weight", "wte.weight"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const source_tensor *embeddings = convert_find_source(c, -1, keys[i]);
        if (!embeddings || embeddings->size != tensor->size) continue;
        return convert_number(c, "tie_word_embeddings", 1) != 0 &&
               !memcmp(embeddings->data, tensor->data, tensor->size);
    }
    return false;
}

static bool check_complete(converter *c, int layers_seen) {
    const tensor_plan *embeddings = convert_find_plan(c, "token_embd.weight");
    if (!embeddings) return convert_fail(c, "has no tensor of token embeddings");
    if (embeddings->rank != 2 || embeddings->axes[COLUMNS].size != convert_size(c, WIDTH)) {
        return fail_shape(c, embeddings->source);
    }
    if (layers_seen != c->layers) {
        return convert_fail(c, "has tensors for %d of its %d layers", layers_seen, c->layers);
    }
    if (!convert_find_plan(c, "output.weight") && !convert_number(c, "tie_word_embeddings", 1)) {
        return convert_fail(c, "tensor lm_head.weight is missing");
    }
    return !c->failed;
}

bool convert_plan_tensors(converter *c) {
    int layers_seen = 0, last_layer = -1;
    const source_tensor *end = c->sources + c->source_count;
    for (const source_tensor *first = c->sources, *next; first < end; first = next) {
        next = first + 1;
        while (next < end && next->layer == first->layer && !strcmp(next->key, first->key)) next++;
        layers_seen += first->layer != last_layer;
        last_layer = first->layer;
        if (!is_tied_copy(c, first) && !apply_tables(c, first, (size_t)(next - first)))
            return false;
    }
    return check_complete(c, layers_seen);
}
