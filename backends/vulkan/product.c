/* Choosing a product's kernel and the shape of its groups. */
#include "vulkan/product.h"

enum { FEW_TOKENS = 8, MOST_SPAN_TOKENS = 16, INPUT_OVERRUN_BYTES = 2 * TILE_DEPTH };
/* The shared memory that a kernel has besides the arrays that are sized here. */
enum { SMALL_ARRAY_BYTES = 2048 };
_Static_assert(sizeof(product_shape) <= PUSHED_ARGUMENT_BYTES, "a product's shape is pushed");

static bool is_loose(gpu_address start, uint stride) { return start % 16 || stride % 4; }

static uint power_above(uint value) {
    uint power = 1;
    while (power < value) power *= 2;
    return power;
}

static uint shared_limit(const gpu_lowering *lowering) {
    return MIN_OF(adapter_of(lowering)->properties.limits.maxComputeSharedMemorySize, 48 << 10);
}

bool vulkan_uses_tiles(const gpu_lowering *lowering, uint tokens) {
    return adapter_of(lowering)->matrix_side && tokens > FEW_TOKENS;
}

product_input vulkan_round_input(gpu_lowering *lowering, product_input input, operand rows,
                                 uint heads, uint width) {
    /* To whole spans: those longer than 64 are one block, and blocks divide the width. */
    const uint tokens = gpu_max_rows(lowering, rows), padded = ROUND_UP(width, 64);
    const size_t vectors = (size_t)tokens * heads;
    const gpu_address halves =
        gpu_take_scratch(lowering, 2 * vectors * padded + INPUT_OVERRUN_BYTES);
    const gpu_address scales = gpu_take_scratch(lowering, sizeof(float) * vectors);
    const halves_arguments arguments = {input.rows,
                                        input.gain,
                                        halves,
                                        scales,
                                        gpu_row_count(lowering, rows),
                                        width,
                                        padded,
                                        input.stride,
                                        input.head_stride,
                                        heads,
                                        input.epsilon};
    gpu_dispatch dispatch = portable_dispatch("round_to_halves", GPU_NO_TYPE, tokens, heads, 1);
    if (padded <= 1024) dispatch.threads = 64;
    if (input.gain) dispatch.variant |= PRODUCT_NORMED;
    if (is_loose(input.rows, input.stride | input.head_stride | width)) {
        dispatch.variant |= PRODUCT_RAGGED;
    }
    gpu_emit(lowering, dispatch, &arguments, sizeof arguments);
    return (product_input){halves, scales, .stride = padded};
}

void vulkan_emit_sum(gpu_lowering *lowering, sum_arguments sum) {
    gpu_dispatch dispatch =
        portable_dispatch("sum_parts", GPU_NO_TYPE, gpu_max_rows(lowering, lowering->node->out),
                          DIVIDE_UP(sum.width, 4 * GROUP_THREADS), 1);
    if (is_loose(sum.result | sum.residual, sum.width | sum.residual_stride)) {
        dispatch.variant = PRODUCT_RAGGED;
    }
    gpu_emit(lowering, dispatch, &sum, sizeof sum);
}

static uint slots_of(const product *job) {
    return ROUND_UP(job->parts[0].matrix->rows, STRIP_ROWS) * (job->parts[1].matrix ? 2 : 1);
}

/* Every group rounds the whole input, so groups are as tall as they can be while most
 * processors still get one. */
static void shape_spans(const gpu_lowering *lowering, const product *job,
                        multiply_arguments *arguments, gpu_dispatch *dispatch) {
    const vulkan_adapter *adapter = adapter_of(lowering);
    const bool is_general = ((const vulkan_device *)lowering->device)->is_general;
    product_shape *shape = &arguments->shape;
    const weight *matrix = job->parts[0].matrix;
    const strip_shape strips = vulkan_strips_of(matrix);
    const uint spans = strips.spans * (job->mode == BY_TOKEN ? job->used : 1);
    const uint most_tokens =
        job->tokens <= FEW_TOKENS && !is_general ? FEW_TOKENS : MOST_SPAN_TOKENS;
    const uint tokens = job->tokens == 1 ? 1 : most_tokens;
    const uint token_groups = DIVIDE_UP(job->tokens, tokens), slots = slots_of(job);
    const uint64_t all_slots = (uint64_t)(slots + job->rows_beside) * job->depth * token_groups;
    const uint wanted_groups = adapter->processors * 7 / 8;

    uint shift = job->parts[1].matrix ? 4 : 3;
    while (1U << shift < MIN_OF(slots, GROUP_THREADS) &&
           all_slots >> (shift + 1) >= wanted_groups) {
        shift++;
    }
    /* A group that has a processor to itself needs more threads to keep its memory busy. */
    const bool is_wide = tokens == 1 && !adapter->is_unified && !is_general &&
                         spans << shift > GROUP_THREADS &&
                         all_slots >> shift <= (uint)adapter->processors &&
                         adapter->most_threads >= 2 * GROUP_THREADS;
    const uint threads = is_wide ? 2 * GROUP_THREADS : GROUP_THREADS;

    const bool is_float = ingot_type_describe(matrix->type)->block_weights == 1;
    const uint planes = is_float ? 4 : 1 + (job->is_fine || is_general);
    const uint span_bytes = tokens * strips.span_weights / 16 * (16 * planes + 8);
    const uint sum_bytes = sizeof(float) * threads * (is_general ? most_tokens : tokens);
    const uint room = shared_limit(lowering) - sum_bytes - SMALL_ARRAY_BYTES;
    uint chunk = MIN_OF(spans, room / span_bytes);
    if (chunk < spans && chunk > threads >> shift) chunk -= chunk % (threads >> shift);

    shape->row_shift = shift;
    shape->chunk_spans = chunk;
    dispatch->kernel = "multiply_spans";
    dispatch->groups[0] = token_groups;
    dispatch->groups[1] = DIVIDE_UP(slots, 1U << shift);
    dispatch->threads = threads;
    /* In coarse steps, so that products share pipelines. */
    dispatch->shared_bytes = MIN_OF(power_above(MAX_OF(chunk * span_bytes, 8192)), room);
    dispatch->variant |= tokens << PRODUCT_TOKENS_SHIFT;
    if (job->is_fine && !is_float) dispatch->variant |= PRODUCT_FINE;
    if (job->input.gain) dispatch->variant |= PRODUCT_NORMED;
    if (is_loose(shape->source, shape->source_stride | job->input.head_stride) ||
        shape->columns % strips.span_weights) {
        dispatch->variant |= PRODUCT_RAGGED;
    }
    if (!is_general) return;
    arguments->extras.variant = dispatch->variant;
    dispatch->variant = PRODUCT_GENERAL | PRODUCT_FINE | most_tokens << PRODUCT_TOKENS_SHIFT;
    dispatch->shared_bytes = room;
}

typedef struct {
    uint slots, tokens;
} tile_size;

/* A thread keeps a sum for each token. Only NVIDIA's have the registers for 128. */
static tile_size tile_for(const gpu_lowering *lowering, const product *job) {
    enum { NVIDIA = 0x10de };
    const vulkan_adapter *adapter = adapter_of(lowering);
    const uint most = adapter->properties.vendorID == NVIDIA ? 128 : 64;
    return (tile_size){128, MAX_OF(MIN_OF(power_above(job->tokens), most), 32)};
}

static void shape_tiles(const gpu_lowering *lowering, const product *job, product_shape *shape,
                        gpu_dispatch *dispatch) {
    const vulkan_adapter *adapter = adapter_of(lowering);
    const tile_size tile = tile_for(lowering, job);
    const uint buffer_bytes = (tile.slots + tile.tokens) * TILE_ROW_BYTES;
    const uint sum_bytes =
        tile.slots / adapter->wave * adapter->matrix_side * (8 * adapter->wave + 16);
    const bool has_two = 2 * buffer_bytes + SMALL_ARRAY_BYTES <= shared_limit(lowering);
    shape->gain = job->input.scales;
    dispatch->kernel = "multiply_tiles";
    dispatch->groups[0] = DIVIDE_UP(job->tokens, tile.tokens);
    dispatch->groups[1] = DIVIDE_UP(slots_of(job), tile.slots);
    dispatch->threads = tile.slots;
    dispatch->shared_bytes = MAX_OF(buffer_bytes * (1 + has_two), sum_bytes);
    dispatch->variant |= tile.tokens << PRODUCT_TOKENS_SHIFT | (has_two ? PRODUCT_TWO_BUFFERS : 0);
    if (is_loose(shape->result | shape->residual,
                 shape->result_stride | shape->residual_stride | shape->rows)) {
        dispatch->variant |= PRODUCT_RAGGED;
    }
}

static bool has_extras(const product *job) {
    bool found = job->softcap != 0;
    for (const product_part *part = job->parts; part < job->parts + 2 && part->matrix; part++) {
        found |= part->bias || part->expert_scales || part->scale != 1;
    }
    return found;
}

static void emit(gpu_lowering *lowering, const product *job, gpu_address gate) {
    const weight *matrix = job->parts[0].matrix;
    const bool is_by_head = job->mode == BY_HEAD;
    multiply_arguments arguments = {
        {.source = job->input.rows,
         .result = job->result,
         .residual = job->residual,
         .choices = job->choices,
         .row_count = job->row_count,
         .gain = job->input.gain,
         .rows = matrix->rows,
         .columns = matrix->columns,
         .source_stride = job->input.stride,
         .result_stride = job->result_stride,
         .residual_stride = job->residual_stride,
         .depth_stride = is_by_head ? job->input.head_stride : job->choice_stride,
         .used = is_by_head ? job->depth : job->used,
         .epsilon = job->input.epsilon},
        {.gate = gate, .softcap = job->softcap}};
    for (int i = 0; i < 2; i++) {
        arguments.shape.matrices[i] = gpu_weight_address(job->parts[i].matrix);
        arguments.extras.biases[i] = gpu_weight_address(job->parts[i].bias);
        arguments.extras.expert_scales[i] = gpu_weight_address(job->parts[i].expert_scales);
        arguments.extras.scales[i] = job->parts[i].scale;
    }
    gpu_dispatch dispatch = {.type = matrix->type,
                             .groups[2] = job->depth,
                             .variant = job->mode | job->act << PRODUCT_ACT_SHIFT,
                             .overlaps = job->overlaps};
    if (job->parts[1].matrix) dispatch.variant |= PRODUCT_GATED;
    if (gate || has_extras(job)) dispatch.variant |= PRODUCT_EXTRAS;
    if (job->input.scales) {
        shape_tiles(lowering, job, &arguments.shape, &dispatch);
    } else {
        shape_spans(lowering, job, &arguments, &dispatch);
    }
    arguments.extras.token_groups = dispatch.groups[0];
    gpu_emit(lowering, dispatch, &arguments, sizeof arguments);
}

/* Where there are too few tiles to fill the device, each sum is cut into parts. */
static uint splits_for(const gpu_lowering *lowering, const product *job) {
    enum { MOST_SPLITS = 8, LEAST_SPLIT_COLUMNS = 512 };
    const weight *matrix = job->parts[0].matrix;
    if (!job->input.scales || job->mode != BY_HEAD || job->depth > 1 || job->parts[1].matrix ||
        job->act || has_extras(job) || job->result_stride != (uint)matrix->rows) {
        return 1;
    }
    const tile_size tile = tile_for(lowering, job);
    const uint tiles = DIVIDE_UP(job->tokens, tile.tokens) * DIVIDE_UP(slots_of(job), tile.slots);
    const uint fitting = 2 * adapter_of(lowering)->processors / tiles;
    return MIN_OF(MIN_OF(fitting, MOST_SPLITS), (uint)matrix->columns / LEAST_SPLIT_COLUMNS);
}

static void emit_split(gpu_lowering *lowering, product job, uint splits) {
    const uint width = job.result_stride;
    const sum_arguments sum = {
        gpu_take_scratch(lowering, sizeof(float) * job.tokens * splits * width),
        .residual = job.residual,
        .result = job.result,
        .row_count = job.row_count,
        .width = width,
        .used = splits,
        .residual_stride = job.residual_stride};
    job.mode = BY_SPLIT;
    job.depth = job.used = splits;
    job.result = sum.source;
    job.result_stride = splits * width;
    job.residual = job.residual_stride = 0;
    emit(lowering, &job, 0);
    vulkan_emit_sum(lowering, sum);
}

/* A kernel knows one type, so the gate's sums wait in the result for the other matrix. */
static void emit_mixed(gpu_lowering *lowering, product job) {
    product gate = job;
    gate.parts[1] = (product_part){0};
    gate.act = ACT_NONE;
    gate.softcap = 0;
    gate.residual = 0;
    emit(lowering, &gate, 0);
    job.parts[0] = job.parts[1];
    job.parts[1] = (product_part){0};
    job.overlaps = false;
    emit(lowering, &job, job.result);
}

void vulkan_emit_product(gpu_lowering *lowering, product job) {
    const uint splits = splits_for(lowering, &job);
    if (splits > 1) {
        emit_split(lowering, job, splits);
    } else if (job.parts[1].matrix && job.parts[1].matrix->type != job.parts[0].matrix->type) {
        emit_mixed(lowering, job);
    } else {
        emit(lowering, &job, 0);
    }
}
