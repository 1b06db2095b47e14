/* Writing the planned tensors, a row at a time. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "convert/tensors.h"

enum { MXFP4_WEIGHTS = 32, MXFP4_PACKED = 16 };

typedef struct {
    uint8_t *gathered, *encoded; /* each has room for the widest row in F32 */
    float *values;
} row_buffers;

static int64_t row_width(const tensor_plan *plan) {
    return plan->axes[COLUMNS].size * (plan->values == VALUES_MXFP4 ? MXFP4_WEIGHTS : 1);
}

/* The distance in the source, in items, that belongs to an index of the output. */
static int64_t locate(const tensor_axis *axis, int64_t index) {
    const axis_order order = axis->order;
    if (order.groups && index >= order.first) {
        const int64_t place = (index - order.first) / order.unit % (order.groups * order.members);
        const int64_t origin = place % order.groups * order.members + place / order.groups;
        index += (origin - place) * order.unit;
    }
    return index * axis->stride;
}

/* safetensors has neighbours in the halves of a byte; GGUF has weights i and i + 16 there. */
static void repack_mxfp4(const tensor_plan *plan, int64_t start, uint8_t *out) {
    for (int64_t block = start; block < start + plan->axes[COLUMNS].size; block++) {
        const uint8_t *in = plan->source->data + block * MXFP4_PACKED;
        *out++ = plan->scales->data[block];
        for (int i = 0; i < MXFP4_PACKED / 2; i++) {
            const uint8_t low = in[i], high = in[i + MXFP4_PACKED / 2];
            *out++ = (uint8_t)((low & 0x0f) | high << 4);
            *out++ = (uint8_t)(low >> 4 | (high & 0xf0));
        }
    }
}

/* Copies before it decodes, because a safetensors file need not align its tensors. */
static void read_row(const tensor_axis *columns, const source_tensor *source, int64_t start,
                     row_buffers row) {
    const int64_t item = (int64_t)ingot_type_bytes(source->type, 1);
    const uint8_t *in = source->data + start * item;
    if (columns->stride == 1 && !columns->order.groups) {
        memcpy(row.gathered, in, (size_t)(columns->size * item));
    } else if (item == 2) {
        for (int64_t i = 0; i < columns->size; i++) {
            memcpy(row.gathered + i * 2, in + locate(columns, i) * 2, 2);
        }
    } else {
        for (int64_t i = 0; i < columns->size; i++) {
            memcpy(row.gathered + i * 4, in + locate(columns, i) * 4, 4);
        }
    }
    ingot_dequantize(source->type, row.gathered, row.values, (size_t)columns->size);
}

static float largest_value(ingot_type type) {
    switch (type) {
    case INGOT_F16: return HALF_LARGEST;
    case INGOT_Q8_0: return HALF_LARGEST * INT8_MAX;
    case INGOT_BF16: return 0x1.fep127f;
    default: return FLT_MAX;
    }
}

static bool check_range(converter *c, const tensor_plan *plan, const char *name,
                        const float *values) {
    const float limit = largest_value(plan->type);
    for (int64_t i = 0; i < plan->axes[COLUMNS].size; i++) {
        if (fabsf(values[i]) <= limit) continue;
        if (!isfinite(values[i])) return convert_fail(c, "tensor %s holds NaN or infinity", name);
        return convert_fail(c, "tensor %s holds %g, too large for %s; convert to bf16 or f32", name,
                            values[i], ingot_type_describe(plan->type)->name);
    }
    return true;
}

static bool encode_row(converter *c, const tensor_plan *plan, int64_t plane, int64_t index,
                       row_buffers row) {
    const size_t width = (size_t)plan->axes[COLUMNS].size;
    const int64_t start =
        plan->offset + locate(&plan->axes[PLANES], plane) + locate(&plan->axes[ROWS], index);
    if (plan->values == VALUES_MXFP4) {
        repack_mxfp4(plan, start, row.encoded);
        return true;
    }
    const char *name = plan->name;
    if (plan->computed) {
        memcpy(row.values, plan->computed, width * sizeof(float));
    } else {
        const source_tensor *source = plan->source + (plan->source_per_plane ? plane : 0);
        read_row(&plan->axes[COLUMNS], source, start, row);
        name = source->name;
    }
    for (size_t i = 0; plan->values != VALUES_KEPT && i < width; i++) {
        row.values[i] = plan->values == VALUES_PLUS_ONE ? row.values[i] + 1 : -expf(row.values[i]);
    }
    if (!check_range(c, plan, name, row.values)) return false;
    ingot_quantize(plan->type, row.values, NULL, row.encoded, width);
    return true;
}

/* Unmaps the pages that a tensor has touched, so that the process never holds the whole model. */
static void release_pages(const source_tensor *source) {
    file_drop_pages(source->data, source->data + source->size);
}

static bool write_tensor(converter *c, const tensor_plan *plan, row_buffers row) {
    const size_t row_bytes = ingot_type_bytes(plan->type, (size_t)row_width(plan));
    for (int64_t plane = 0; plane < plan->axes[PLANES].size; plane++) {
        for (int64_t index = 0; index < plan->axes[ROWS].size; index++) {
            if (!encode_row(c, plan, plane, index, row) ||
                !ingot_gguf_write(c->writer, row.encoded, row_bytes, c->error)) {
                return false;
            }
        }
        if (plan->source_per_plane) release_pages(plan->source + plane);
    }
    if (plan->source) release_pages(plan->source);
    return true;
}

static uint64_t weight_count(const tensor_plan *plan) {
    return (uint64_t)(row_width(plan) * plan->axes[ROWS].size * plan->axes[PLANES].size);
}

static bool write_tensors(converter *c, row_buffers row) {
    const ingot_progress progress = c->options->progress;
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < c->plan_count; i++) total += weight_count(&c->plans[i]);
    for (size_t i = 0; i < c->plan_count; i++) {
        if (!write_tensor(c, &c->plans[i], row)) return false;
        done += weight_count(&c->plans[i]);
        if (progress.function) progress.function(progress.context, done, total);
    }
    return true;
}

bool convert_write(converter *c) {
    size_t widest = 0, fallbacks = 0;
    for (const tensor_plan *plan = c->plans; plan < c->plans + c->plan_count; plan++) {
        const int64_t shape[] = {row_width(plan), plan->axes[ROWS].size, plan->axes[PLANES].size};
        ingot_gguf_declare(c->writer, ingot_text_of(plan->name), plan->type, plan->rank, shape);
        widest = MAX_OF(widest, (size_t)shape[0]);
        fallbacks += plan->type == INGOT_F16 && c->options->type != INGOT_F16;
    }
    if (fallbacks) {
        convert_warn(c, "%zu tensors have rows that are not multiples of 32, and are kept as F16",
                     fallbacks);
    }
    float *memory = convert_new(c, widest, 3 * sizeof(float));
    if (!memory) return false;
    const row_buffers row = {(uint8_t *)memory, (uint8_t *)(memory + widest), memory + 2 * widest};
    const bool ok = ingot_gguf_begin(c->writer, c->output, NULL, c->error) &&
                    write_tensors(c, row) && ingot_gguf_finish(c->writer, c->error);
    free(memory);
    return ok;
}
