/* A span of weights in a thread's registers. Loops over its pieces are unrolled, so every offset
 * that an unpacker asks for is a constant, and unpacking costs only its shifts and masks.
 *
 * The build makes a module for each type, and defines its fields in WEIGHT_TYPES: TYPE, UNPACK,
 * BLOCK_WEIGHTS, BLOCK_BYTES, BLOCK_MINIMUMS and BLOCK_PAIRED. */
#define BLOCK uint
#define BLOCK_AT(base) uint(base)
#define LOAD_U8(block, offset) (span_bytes((block) + (offset), 1u) & 0xffu)
#define LOAD_U16(block, offset) (span_bytes((block) + (offset), 2u) & 0xffffu)
#define LOAD_U32(block, offset) span_bytes((block) + (offset), 4u)
#include "dialect.glsl"

#define SPAN_WEIGHTS SPAN_WEIGHTS_OF(uint(BLOCK_WEIGHTS), uint(BLOCK_BYTES))
#define SPAN_SIZE SPAN_WORDS_OF(uint(BLOCK_WEIGHTS), uint(BLOCK_BYTES))
#define SPAN_PIECES (SPAN_WEIGHTS / 16u)
#define IS_FLOAT (BLOCK_WEIGHTS == 1)
#define HAS_MINIMUMS (BLOCK_MINIMUMS == 1)
#define IS_PAIRED (BLOCK_PAIRED == 1)

uint span[SPAN_SIZE];

uint span_bytes(uint offset, uint count) {
    uint skipped = 8u * (offset % 4u), bits = span[offset / 4u] >> skipped;
    uint rest = span[(offset + count - 1u) / 4u] << 1u << (31u - skipped);
    return count == 1u ? bits : bits | rest;
}

#include "gpu/common.h"
#define for UNROLL for
#include "quant/unpack.h"
#undef for
#include "gpu/weights.h"

/* Loads span `index`, counted through all strips, of a strip's row `row`. */
void load_span(address matrices, uint index, uint row) {
    address cell = bytes_on(matrices, index, 4u * STRIP_ROWS * SPAN_SIZE);
    address fours = cell + 16u * row, rest = cell + 4u * row;
    EACH (i, SPAN_SIZE / 4u) {
        uvec4 words = LOAD_UINT4(fours, i * STRIP_ROWS);
        EACH (j, 4u) span[4u * i + j] = words[j];
    }
    EACH (i, SPAN_SIZE % 4u) {
        uint word = SPAN_SIZE / 4u * 4u + i;
        span[word] = LOAD_UINT(rest, word * STRIP_ROWS);
    }
}

#if IS_FLOAT
/* Weights 4i to 4i + 3. */
vec4 span_floats(uint i) {
    if (TYPE == KERNEL_F16) {
        return vec4(unpackHalf2x16(span[2u * i]), unpackHalf2x16(span[2u * i + 1u]));
    }
    const uint SIZE = BLOCK_BYTES;
    vec4 four;
    EACH (j, 4u) four[j] = element_value(TYPE, span_bytes(SIZE * (4u * i + j), SIZE));
    return four;
}
#else
piece span_piece(uint index) {
    const uint PIECES = BLOCK_WEIGHTS / 16;
    return UNPACK(index / PIECES * BLOCK_BYTES, index % PIECES);
}
#endif
