/* Laying matrices out in strips, straight into the memory that they travel or stay in. */
#include <string.h>

#include "vulkan/lower.h"

enum { LAYOUT_STRIPS = 1, MOST_SPAN_BYTES = 256 };

strip_shape vulkan_strips_of(const weight *matrix) {
    const ingot_type_info *type = ingot_type_describe(matrix->type);
    const uint weights = type->block_weights, bytes = type->block_bytes;
    const uint span_weights = SPAN_WEIGHTS_OF(weights, bytes);
    return (strip_shape){span_weights, SPAN_WORDS_OF(weights, bytes),
                         DIVIDE_UP(matrix->columns, span_weights),
                         DIVIDE_UP(matrix->rows, STRIP_ROWS)};
}

/* Writes in order, because the memory may be write-combined. */
static uint8_t *interleave(uint8_t *to, const uint8_t *const rows[STRIP_ROWS], size_t words) {
    const size_t whole = words / 4 * 16;
    for (size_t at = 0; at < whole; at += 16) {
        for (uint row = 0; row < STRIP_ROWS; row++, to += 16) memcpy(to, rows[row] + at, 16);
    }
    for (size_t at = whole; at < 4 * words; at += 4) {
        for (uint row = 0; row < STRIP_ROWS; row++, to += 4) memcpy(to, rows[row] + at, 4);
    }
    return to;
}

/* A cell is one span of a strip. Those from `first` go to `room`. */
typedef struct {
    const weight *source;
    strip_shape shape;
    size_t first, cell_bytes;
    uint8_t *room;
} cell_job;

static void fill_cells(void *context, size_t skipped, size_t count) {
    const cell_job *job = context;
    const weight *source = job->source;
    const strip_shape shape = job->shape;
    const size_t first = job->first + skipped;
    uint8_t *to = job->room + skipped * job->cell_bytes;
    const size_t span_bytes = ingot_type_bytes(source->type, shape.span_weights);
    size_t strip = first / shape.spans, span = first % shape.spans;
    uint8_t padded[STRIP_ROWS][MOST_SPAN_BYTES];
    for (; count; strip++, span = 0) {
        const uint8_t *matrix = source->data + strip / shape.strips * source->stride;
        const size_t first_row = strip % shape.strips * STRIP_ROWS;
        for (; count && span < shape.spans; span++, count--) {
            const size_t left = source->row_bytes - span * span_bytes;
            const uint8_t *rows[STRIP_ROWS];
            for (uint i = 0; i < STRIP_ROWS; i++) {
                const bool is_there = first_row + i < (size_t)source->rows;
                rows[i] =
                    matrix + (is_there ? first_row + i : 0) * source->row_bytes + span * span_bytes;
                if (is_there && left >= 4 * shape.span_words) continue;
                memset(padded[i], 0, 4 * shape.span_words);
                rows[i] = memcpy(padded[i], rows[i], is_there ? MIN_OF(left, span_bytes) : 0);
            }
            to = interleave(to, rows, shape.span_words);
        }
    }
}

bool vulkan_load_matrix(gpu_device *base, const weight *source, gpu_weight *to,
                        ingot_error *error) {
    vulkan_device *self = (vulkan_device *)base;
    const strip_shape shape = vulkan_strips_of(source);
    const size_t cell_bytes = 4 * STRIP_ROWS * shape.span_words;
    const size_t cells = (size_t)source->count * shape.strips * shape.spans;
    *to = (gpu_weight){vulkan_allocate(&base->base, cells * cell_bytes, error), LAYOUT_STRIPS, 1};
    if (!to->buffer) return false;
    for (size_t done = 0, part; done < cells; done += part) {
        part = MIN_OF(cells - done, LANE_BYTES / cell_bytes);
        uint8_t *room = vulkan_stage(self, to->buffer, done * cell_bytes, part * cell_bytes, error);
        if (!room) return false;
        cell_job job = {source, shape, done, cell_bytes, room};
        gpu_share_runs(base, part, GPU_RUN_BYTES / cell_bytes, fill_cells, &job);
    }
    return true;
}
