/* Portable C, in vectors that any 128-bit unit can hold. */
#define LANES 4
#define BLOCK_TILE_ROWS 2
#define FLOAT_TILE_ROWS 6

#include "base/half.h"
#include "cpu/common/types.h"

typedef int16_t signed_shorts __attribute__((vector_size(4 * LANES)));

INLINE floats multiply_add(floats a, floats b, floats c) { return a * b + c; }

INLINE floats larger(floats a, floats b) {
    return (floats)(((ints)a & (a > b)) | ((ints)b & ~(a > b)));
}

INLINE floats smaller(floats a, floats b) { return -larger(-a, -b); }
INLINE words zip_low(words a, words b) { return (words){a[0], b[0], a[1], b[1]}; }
INLINE words zip_high(words a, words b) { return (words){a[2], b[2], a[3], b[3]}; }

INLINE words load_shorts(const void *from) {
    uint16_t values[LANES];
    memcpy(values, from, sizeof values);
    return (words){values[0], values[1], values[2], values[3]};
}

/* Multiplying rebases the exponent, of subnormal halves too. */
INLINE floats load_halves(const void *from) {
    words halves = load_shorts(from), size = (halves & 0x7fff) << 13;
    words special = (words)((ints)size >= 0x7c00 << 13) & 0x7f800000;
    return (floats)((words)((floats)size * 0x1p112f) | special | (halves & 0x8000) << 16);
}

INLINE void store_halves(void *to, floats values) {
    uint16_t halves[LANES];
    for (int lane = 0; lane < LANES; lane++) halves[lane] = half_from_float(values[lane]);
    memcpy(to, halves, sizeof halves);
}

INLINE ints load_bytes(const void *from) {
    const int8_t *bytes = from;
    return (ints){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE void store_bytes(void *to, ints values) {
    for (int lane = 0; lane < LANES; lane++) ((int8_t *)to)[lane] = (int8_t)values[lane];
}

static words look_up(const uint8_t *table, words codes) {
    uint8_t bytes[sizeof codes];
    memcpy(bytes, &codes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = table[bytes[i]];
    memcpy(&codes, bytes, sizeof bytes);
    return codes;
}

INLINE shorts pair_products(words levels, words input) {
    shorts even = (shorts)((signed_shorts)((shorts)input << 8) >> 8);
    shorts odd = (shorts)((signed_shorts)input >> 8);
    return ((shorts)levels & 255) * even + ((shorts)levels >> 8) * odd;
}

INLINE words widen_pairs(shorts pairs, int factor) {
    return (words)(((ints)((words)pairs << 16) >> 16) + ((ints)pairs >> 16)) * (uint32_t)factor;
}
