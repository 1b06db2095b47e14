#include "ingot/quant.h"
#include "quant/dialect_c.h"
#include "quant/unpack.h"
#include "quant/vector.h"

INLINED void expand_piece(piece p, float *weights) {
    float step = p.unit * (float)p.scale, minimum = p.min_unit * (float)p.min;
    int8_t values[16];
    memcpy(values, p.values, sizeof values);
    FOR_LANES(i) weights[i] = step * (float)values[i] - minimum;
}

#define DEFINE_DECODER(NAME, name, id, block_weights, block_bytes, has_min, wide_scale)          \
    VECTORISED static void decode_##name(const uint8_t *restrict block, float *restrict weights, \
                                         size_t count) {                                         \
        for (size_t done = 0; done < count; done += (block_weights), block += (block_bytes))     \
            for (uint index = 0; index < (block_weights) / 16; index++)                          \
                expand_piece(unpack_##name(block, index), weights + done + 16 * index);          \
    }
BLOCK_TYPES(DEFINE_DECODER)

static void decode_f32(const uint8_t *bytes, float *weights, size_t count) {
    memcpy(weights, bytes, count * sizeof *weights);
}

VECTORISED static void decode_f16(const uint8_t *restrict bytes, float *restrict weights,
                                  size_t count) {
    for (size_t i = 0; i < count; i++) weights[i] = LOAD_HALF(bytes, 2 * i);
}

VECTORISED static void decode_bf16(const uint8_t *restrict bytes, float *restrict weights,
                                   size_t count) {
    for (size_t i = 0; i < count; i++) weights[i] = bf16_to_float(LOAD_U16(bytes, 2 * i));
}

static void decode_f8_e4m3(const uint8_t *restrict bytes, float *restrict weights, size_t count) {
    for (size_t i = 0; i < count; i++) weights[i] = unpack_f8_e4m3(bytes[i]);
}

#define LIST_DECODER(NAME, name, ...) [INGOT_##NAME] = decode_##name,
static void (*const decoders[INGOT_TYPE_LIMIT])(const uint8_t *, float *, size_t) = {
    [INGOT_F32] = decode_f32,
    [INGOT_F16] = decode_f16,
    [INGOT_BF16] = decode_bf16,
    [INGOT_F8_E4M3] = decode_f8_e4m3,
    BLOCK_TYPES(LIST_DECODER)};

void ingot_dequantize(ingot_type type, const void *blocks, float *weights, size_t count) {
    decoders[type](blocks, weights, count);
}
