/* Writing a block's fields. */
#ifndef INGOT_QUANT_BITS_H
#define INGOT_QUANT_BITS_H

#include "base/half.h"

static inline void store_u16(uint8_t *bytes, uint16_t value) {
    memcpy(bytes, &value, sizeof value);
}
static inline void store_u32(uint8_t *bytes, uint32_t value) {
    memcpy(bytes, &value, sizeof value);
}
static inline void store_half(uint8_t *bytes, float value) {
    store_u16(bytes, half_from_float(value));
}

/* Stores `width` bits of each code, from bit `shift` up, in runs of `run` bytes. A run's bytes take
 * the next `run` codes in their lowest field, the `run` after those in the next, and so on. */
static inline __attribute__((always_inline)) void store_fields(uint8_t *restrict bytes,
                                                               const uint8_t *restrict codes,
                                                               int count, int shift, int width,
                                                               int run) {
    int fields = 8 / width, mask = (1 << width) - 1;
    for (int start = 0; start < count / fields; start += run) {
        for (int i = 0; i < run; i++) {
            uint8_t byte = 0;
            for (int field = 0; field < fields; field++)
                byte |= (codes[start * fields + field * run + i] >> shift & mask) << field * width;
            bytes[start + i] = byte;
        }
    }
}

#endif
