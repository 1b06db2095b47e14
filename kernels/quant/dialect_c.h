/* The macros of the shared unpackers, in C. Another language defines the same names. */
#ifndef INGOT_KERNELS_DIALECT_C_H
#define INGOT_KERNELS_DIALECT_C_H

#include <stdint.h>
#include <string.h>

#include "base/half.h"

typedef unsigned int uint;
typedef struct piece piece;

#define UNPACKER static inline __attribute__((always_inline))
#define BLOCK const uint8_t *

/* Little-endian loads at a byte offset, giving a uint or a float. Offsets of 16 and 32 bits are
 * even, as are block sizes, except in MXFP4. Nothing is aligned further. */
#define LOAD_U8(block, offset) ((uint)(block)[offset])
#define LOAD_U16(block, offset) dialect_load_u16((block) + (offset))
#define LOAD_U32(block, offset) dialect_load_u32((block) + (offset))
#define LOAD_HALF(block, offset) HALF_FROM_BITS(LOAD_U16(block, offset))

#define TO_INT(value) ((int)(value))
#define TO_FLOAT(value) ((float)(value))
#define HALF_FROM_BITS(bits) half_to_float((uint16_t)(bits))
#define FLOAT_FROM_BITS(bits) float_from_bits(bits)

/* Declares and reads a constant array of uint. */
#define TABLE(name, count) static const uint name[count]
#define LOOKUP(name, index) ((name)[index])

static inline uint dialect_load_u16(const uint8_t *bytes) {
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint dialect_load_u32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

#endif
