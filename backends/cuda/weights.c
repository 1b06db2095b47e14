/* Loading a matrix as tiles. kernels/cuda/tiles.h has the formats and the reason for the factor. */
#include <math.h>
#include <string.h>

#include "cuda/products.h"

enum { BOUND_GROUPS = 1024, BOUND_THREADS = 256, PACK_WARPS = 4, MOST_SHIFT = 96 };

/* The fields that the type settles. */
static tiled_matrix format_of(ingot_type type) {
    if (type == INGOT_F32 || type == INGOT_BF16) type = INGOT_F16;
#define TILE_BYTES(name, id, slabs, bytes) [id] = (bytes),
    static const uint tile_bytes[INGOT_TYPE_LIMIT] = {TILE_FORMATS(TILE_BYTES)};
    return (tiled_matrix){.format = type,
                          .block_bytes = WARP_ROWS * ingot_type_bytes(type, BLOCK_COLUMNS),
                          .tile_bytes = tile_bytes[type]};
}

tiled_matrix cuda_tiled_matrix(const weight *matrix, float scale, const weight *bias,
                               const weight *scales) {
    const gpu_weight *resident = matrix->resident;
    tiled_matrix tiled = format_of(matrix->type);
    const bool is_coded = ingot_type_describe(matrix->type)->block_weights > 1;
    tiled.tiles = gpu_address_of(resident->buffer);
    tiled.bias = gpu_weight_address(bias);
    tiled.scales = gpu_weight_address(scales);
    tiled.rows = matrix->rows;
    tiled.scale = scale * resident->scale / INPUT_SCALE * (is_coded ? 0x1p24F : 1);
    if (matrix->type == INGOT_MXFP4 || matrix->type == INGOT_NVFP4) tiled.scale /= FP4_GAIN;
    return tiled;
}

static bool launch(stream_device *self, const char *kernel, size_t groups, uint threads,
                   const pack_arguments *a, ingot_error *error) {
    gpu_dispatch dispatch = {
        kernel, GPU_NO_TYPE, {groups}, .threads = threads, .argument_bytes = sizeof *a};
    memcpy(dispatch.arguments, a, sizeof *a);
    return stream_launch(self, &dispatch, error);
}

/* The tiles' first word holds the bound until they are packed. */
static bool choose_factor(stream_device *self, device_buffer *tiles, pack_arguments *a,
                          ingot_error *error) {
    float bound = 0;
    if (a->type != INGOT_F8_E4M3 &&
        !(stream_write(&self->gpu.base, tiles, 0, &bound, sizeof bound, error) &&
          launch(self, "bound_weights", BOUND_GROUPS, BOUND_THREADS, a, error) &&
          stream_read(&self->gpu.base, tiles, 0, &bound, sizeof bound, error))) {
        return false;
    }
    a->factor = bound > 0 ? ldexpf(1, MIN_OF(14 - ilogbf(bound), MOST_SHIFT)) : 1;
    return true;
}

bool cuda_load_matrix(gpu_device *self, const weight *source, gpu_weight *to, ingot_error *error) {
    const tiled_matrix format = format_of(source->type);
    const size_t blocks =
        (size_t)source->count * DIVIDE_UP(source->rows, WARP_ROWS) * blocks_of(source->columns);
    gpu_weight original;
    to->buffer = stream_allocate(&self->base, blocks * format.block_bytes, error);
    if (!to->buffer || !gpu_upload_weight(self, source, &original, error)) return false;
    pack_arguments a = {gpu_address_of(original.buffer),
                        gpu_address_of(to->buffer),
                        source->type,
                        format.format,
                        source->rows,
                        source->columns,
                        source->count,
                        source->row_bytes,
                        format.block_bytes,
                        1};
    stream_device *stream = (stream_device *)self;
    const bool ok = choose_factor(stream, to->buffer, &a, error) &&
                    launch(stream, "pack_weights", DIVIDE_UP(blocks, PACK_WARPS),
                           PACK_WARPS * WARP_THREADS, &a, error) &&
                    stream_wait(&self->base, error);
    stream_release(&self->base, original.buffer);
    to->layout = 1;
    to->scale = 1 / a.factor;
    return ok;
}
