#include "run/calibrate/sweep.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "base/memory.h"
#include "graph/layout.h"
#include "graph/split.h"
#include "ingot/divergence.h"

/* One chunk's step and memory. Buffers are made on first use. */
typedef struct {
    step_header *step;
    device_buffer **slots;
    value_binding *values;
    cache_binding *caches;
    state_binding *states;
} lane;

struct sweep {
    const graph *graph;
    device *host;
    const ingot_quantize_plan *plan;
    ingot_capacity capacity;
    value_layout layout;
    bool *every_value;
    int *last_reader; /* by cache */
    int lane_count;
    lane lanes[];
};

static ingot_capacity capacity_for(int length) {
    ingot_capacity capacity = ingot_default_capacity();
    capacity.context = capacity.batch = capacity.outputs = length;
    return capacity;
}

static bool expose_input(graph *g, const op *node, void *unused) {
    (void)unused;
    if (node->kind == OP_EXPERTS) graph_add_split(g, node);
    if (node->kind != OP_MATMUL) return node->kind == OP_EXPERTS;
    op product = *node;
    product.matmul.input = graph_add_input_norm(g, &node->matmul);
    product.matmul.norm = (norm_spec){0};
    graph_add(g, product);
    return true;
}

ingot_model *sweep_model(const ingot_quantize_plan *plan, int context, bool resident,
                         ingot_error *error) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "cpu";
    options.threads = plan->options.threads;
    options.capacity = capacity_for(context);
    options.plan_only = !resident;
    ingot_model *model = memory_new(1, sizeof *model, error);
    if (model && arch_compile(plan->input, &options, &model->graph, &model->info, error)) {
        graph_rewrite(&model->graph, expose_input, NULL);
        if (model_deploy(model, &options, error) &&
            model_resolve_capacity(model, &options.capacity, error)) {
            return model;
        }
    }
    ingot_model_free(model);
    return NULL;
}

ingot_planned_tensor *sweep_tensor_of(const ingot_quantize_plan *plan, const weight *record) {
    const ingot_gguf_tensor *source = ingot_gguf_find_tensor(plan->input, record->name);
    if (!source || record->role == WEIGHT_VECTOR) return NULL;
    return (ingot_planned_tensor *)&plan->tensors[source - ingot_gguf_tensor_at(plan->input, 0)];
}

/* One span, in which every token is an output and page i holds positions from PAGE_TOKENS × i. */
static step_header *create_step(const int32_t *ids, int length, ingot_error *error) {
    const int word = sizeof(int32_t), pages = DIVIDE_UP(length, PAGE_TOKENS);
    step_header header = {
        .token_count = length, .output_count = length, .span_count = 1, .longest = length};
    header.tokens_at = sizeof header / word;
    header.outputs_at = header.tokens_at + length * sizeof(step_token) / word;
    header.spans_at = header.outputs_at + length * sizeof(step_output) / word;
    const int table_at = header.spans_at + sizeof(step_span) / word;
    header.words = table_at + pages;
    step_header *step = memory_new(header.words, word, error);
    if (!step) return NULL;
    *step = header;
    for (int i = 0; i < length; i++) {
        ((step_token *)step_tokens(step))[i] = (step_token){ids[i], i, 0, {i, i}};
        ((step_output *)step_outputs(step))[i] = (step_output){i, -1};
    }
    *(step_span *)step_spans(step) = (step_span){0, length, 0, {table_at, table_at}};
    for (int page = 0; page < pages; page++) ((int32_t *)step)[table_at + page] = page;
    return step;
}

static bool create_lane(const sweep *self, lane *chunk, const int32_t *ids, ingot_error *error) {
    const graph *g = self->graph;
    *chunk = (lane){create_step(ids, self->capacity.context, error),
                    memory_new(self->layout.slot_count, sizeof *chunk->slots, error),
                    memory_new(g->value_count, sizeof *chunk->values, error),
                    memory_new(g->cache_count, sizeof *chunk->caches, error),
                    memory_new(g->state_count, sizeof *chunk->states, error)};
    if (!chunk->step || !chunk->slots || !chunk->values || !chunk->caches || !chunk->states)
        return false;
    for (size_t i = 0; i < g->value_count; i++)
        chunk->values[i] = (value_binding){NULL, g->values[i].width, g->values[i].per_output};
    for (size_t i = 0; i < g->cache_count; i++)
        chunk->caches[i] = layout_cache(&g->caches[i], &self->capacity);
    for (size_t i = 0; i < g->state_count; i++) chunk->states[i].slot_floats = g->states[i].floats;
    return true;
}

sweep *sweep_create(const ingot_model *model, const ingot_quantize_plan *plan, ingot_chunks chunks,
                    ingot_error *error) {
    if (chunks.count < 1) {
        error_set(error, "there are no tokens to evaluate");
        return NULL;
    }
    if (!model_check_ids(model, chunks.tokens, (size_t)chunks.count * chunks.length, error))
        return NULL;
    const graph *g = &model->graph;
    sweep *self = memory_new(1, sizeof *self + chunks.count * sizeof(lane), error);
    if (!self) return NULL;
    *self = (sweep){g,
                    model->devices.items[0],
                    plan,
                    capacity_for(chunks.length),
                    .every_value = memory_new(g->value_count, sizeof(bool), error),
                    .last_reader = memory_new(g->cache_count, sizeof(int), error)};
    bool ok = self->every_value && self->last_reader &&
              layout_values(g, &self->capacity, &self->layout, error);
    for (int i = 0; ok && i < chunks.count; i++, self->lane_count++)
        ok = create_lane(self, &self->lanes[i], chunks.tokens + (size_t)i * chunks.length, error);
    if (!ok) {
        sweep_free(self);
        return NULL;
    }
    memset(self->every_value, true, g->value_count);
    for (size_t i = 0; i < g->op_count; i++)
        if (op_cache(&g->ops[i]) >= 0) self->last_reader[op_cache(&g->ops[i])] = (int)i;
    return self;
}

static bool ensure(const sweep *self, device_buffer **buffer, size_t size, ingot_error *error) {
    if (!*buffer) *buffer = self->host->backend->allocate(self->host, size, error);
    return *buffer != NULL;
}

static void drop(const sweep *self, device_buffer **buffer) {
    if (*buffer) self->host->backend->release(self->host, *buffer);
    *buffer = NULL;
}

void sweep_free(sweep *self) {
    if (!self) return;
    for (lane *chunk = self->lanes; chunk < self->lanes + self->lane_count; chunk++) {
        for (int i = 0; chunk->slots && i < self->layout.slot_count; i++)
            drop(self, &chunk->slots[i]);
        for (size_t i = 0; chunk->caches && i < self->graph->cache_count; i++)
            drop(self, &chunk->caches[i].buffer);
        free(chunk->step);
        free(chunk->slots);
        free(chunk->values);
        free(chunk->caches);
        free(chunk->states);
    }
    layout_free(&self->layout);
    free(self->every_value);
    free(self->last_reader);
    free(self);
}

static bool bind(const sweep *self, lane *chunk, int value, ingot_error *error) {
    const int slot = self->layout.slot_of_value[value];
    if (!ensure(self, &chunk->slots[slot], self->layout.slot_bytes[slot], error)) return false;
    chunk->values[value].buffer = chunk->slots[slot];
    return true;
}

static bool bind_op(const sweep *self, lane *chunk, const op *node, ingot_error *error) {
    const operand *inputs[OP_MAX_INPUTS];
    for (int n = op_inputs(node, inputs); n--;)
        if (!bind(self, chunk, inputs[n]->value, error)) return false;
    if (!bind(self, chunk, node->out.value, error)) return false;
    if (node->kind == OP_EXPERTS) return bind(self, chunk, node->experts.hidden.value, error);
    if (op_state(node) >= 0) {
        state_binding *state = &chunk->states[op_state(node)];
        return ensure(self, &state->buffer, sizeof(float) * state->slot_floats, error);
    }
    if (op_cache(node) < 0) return true;
    cache_binding *cache = &chunk->caches[op_cache(node)];
    return ensure(self, &cache->buffer,
                  cache->page_bytes * DIVIDE_UP(self->capacity.context, PAGE_TOKENS), error);
}

static bool run_lane(const sweep *self, lane *chunk, const op *node, int index,
                     ingot_error *error) {
    const backend *driver = self->host->backend;
    const int length = self->capacity.context;
    const program work = {.ops = node,
                          .op_count = 1,
                          .values = chunk->values,
                          .caches = chunk->caches,
                          .states = chunk->states,
                          .escapes = self->every_value,
                          .step = chunk->step,
                          .max_tokens = length,
                          .max_outputs = length,
                          .max_spans = 1,
                          .context = length};
    if (!bind_op(self, chunk, node, error)) return false;
    void *plan = driver->prepare(self->host, &work, error);
    const bool ok = plan && driver->run(self->host, plan, error) && driver->wait(self->host, error);
    if (plan) driver->free_plan(self->host, plan);
    if (op_state(node) >= 0) drop(self, &chunk->states[op_state(node)].buffer);
    if (op_cache(node) >= 0 && self->last_reader[op_cache(node)] == index)
        drop(self, &chunk->caches[op_cache(node)].buffer);
    return ok;
}

/* The record may be a range of its tensor's rows. */
static weight replaced(const sweep *self, weight record) {
    const ingot_planned_tensor *tensor = self->plan ? sweep_tensor_of(self->plan, &record) : NULL;
    if (!tensor || !tensor->encoded) return record;
    const size_t row_bytes = ingot_type_bytes(tensor->type, record.columns);
    const size_t first_row =
        (record.data - (const uint8_t *)tensor->source->data) / record.row_bytes;
    record.type = tensor->type;
    record.data = (const uint8_t *)tensor->encoded + first_row * row_bytes;
    record.stride = record.stride / record.row_bytes * row_bytes;
    record.row_bytes = row_bytes;
    record.is_mapped = false;
    record.resident = NULL;
    return record;
}

static bool run_op(sweep *self, int index, ingot_error *error) {
    const backend *driver = self->host->backend;
    op node = self->graph->ops[index];
    const weight **fields[OP_MAX_WEIGHTS];
    weight records[OP_MAX_WEIGHTS];
    void *loaded[OP_MAX_WEIGHTS] = {0};
    const int count = op_weight_fields(&node, fields);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        records[i] = replaced(self, **fields[i]);
        *fields[i] = &records[i];
        if (records[i].resident) continue;
        records[i].resident = loaded[i] = driver->load_weight(self->host, &records[i], error);
        ok = loaded[i] != NULL;
    }
    for (int i = 0; ok && i < self->lane_count; i++)
        ok = run_lane(self, &self->lanes[i], &node, index, error);
    for (int i = 0; i < count; i++)
        if (loaded[i]) driver->free_weight(self->host, loaded[i]);
    return ok;
}

bool sweep_run(sweep *self, int first, int end, ingot_error *error) {
    for (int index = first; index < end; index++)
        if (!run_op(self, index, error)) return false;
    return true;
}

static bool copy_buffer(const sweep *self, device_buffer **to, const device_buffer *from,
                        ingot_error *error) {
    if (!from) return true;
    if (!ensure(self, to, from->size, error)) return false;
    memcpy((*to)->host, from->host, from->size);
    return true;
}

bool sweep_copy(sweep *to, const sweep *from, ingot_error *error) {
    bool ok = true;
    for (int i = 0; i < to->lane_count; i++) {
        const lane *target = &to->lanes[i], *source = &from->lanes[i];
        for (int slot = 0; ok && slot < to->layout.slot_count; slot++)
            ok = copy_buffer(to, &target->slots[slot], source->slots[slot], error);
        for (size_t cache = 0; ok && cache < to->graph->cache_count; cache++)
            ok =
                copy_buffer(to, &target->caches[cache].buffer, source->caches[cache].buffer, error);
    }
    return ok;
}

const float *sweep_row(const sweep *self, int chunk, int token, operand columns) {
    const value_binding *value = &self->lanes[chunk].values[columns.value];
    return (const float *)value->buffer->host + (size_t)token * value->width + columns.offset;
}

static bool distribution_at(const sweep *self, int chunk, int token, ingot_distribution *result,
                            ingot_error *error) {
    const operand logits = self->graph->ops[self->graph->op_count - 1].pick.logits;
    const float *row = sweep_row(self, chunk, token, logits);
    bool is_finite = true;
    for (int i = 0; i < logits.width; i++) is_finite &= isfinite(row[i]) != 0;
    if (!is_finite) return FAIL(error, "the logits at position %d are NaN or infinite", token);
    *result = ingot_distribution_of(row, logits.width);
    return true;
}

bool sweep_divergence(const sweep *base, const sweep *other, double *mean, ingot_error *error) {
    const int length = base->capacity.context;
    double sum = 0;
    for (int i = 0; i < base->lane_count * length; i++) {
        ingot_distribution expected, found;
        if (!distribution_at(base, i / length, i % length, &expected, error) ||
            !distribution_at(other, i / length, i % length, &found, error)) {
            return false;
        }
        sum += ingot_divergence(&expected, &found);
    }
    *mean = fmax(0, sum / (base->lane_count * length));
    return true;
}
