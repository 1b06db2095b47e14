/* The instructions of kernels/cpu/amx/unit.h in portable C, for one thread. Like the processor, it
 * stops at shapes that do not fit and at a load or store while there are none. */
#include <assert.h>
#include <string.h>

#include "base/half.h"

static struct {
    amx_shapes shapes;
    uint32_t words[8][16][16];
} amx;

static inline void emulated_move(int index, const void *from, void *to, size_t stride) {
    assert(amx.shapes.palette == 1);
    for (size_t row = 0; row < amx.shapes.rows[index]; row++) {
        uint32_t *held = amx.words[index][row];
        memcpy(to ? (char *)to + row * stride : (char *)held,
               from ? (const char *)from + row * stride : (char *)held,
               amx.shapes.row_bytes[index]);
    }
}

static inline void emulated_multiply(int sums, int a, int b) {
    const amx_shapes *shapes = &amx.shapes;
    assert(shapes->rows[sums] == shapes->rows[a] && shapes->row_bytes[a] == 4 * shapes->rows[b] &&
           shapes->row_bytes[sums] == shapes->row_bytes[b]);
    for (int m = 0; m < shapes->rows[sums]; m++) {
        for (int n = 0; n < shapes->row_bytes[sums] / 4; n++) {
            float sum = float_from_bits(amx.words[sums][m][n]);
            for (int k = 0; k < shapes->rows[b]; k++) {
                const uint32_t x = amx.words[a][m][k], y = amx.words[b][k][n];
                sum += float_from_bits(x << 16) * float_from_bits(y << 16) +
                       float_from_bits(x & 0xffff0000) * float_from_bits(y & 0xffff0000);
            }
            amx.words[sums][m][n] = float_to_bits(sum);
        }
    }
}

#define AMX_CONFIGURE(given) (amx.shapes = (given))
#define AMX_RELEASE() memset(&amx, 0, sizeof amx)
#define AMX_ZERO(to) memset(amx.words[to], 0, sizeof amx.words[to])
#define AMX_LOAD(to, at, stride) emulated_move(to, at, NULL, stride)
#define AMX_STREAM AMX_LOAD
#define AMX_STORE(from, at, stride) emulated_move(from, NULL, at, stride)
#define AMX_MULTIPLY emulated_multiply
