/* Every kernel, written once. Include an instruction set's vector.h first. */
#include "cpu/common/blocks.h"
#include "cpu/common/floats.h"
#include "cpu/common/packing.h"
#include "cpu/common/recurrent.h"
#include "cpu/common/rounding.h"
#include "cpu/common/softmax.h"

#ifdef HAS_SHORT_DOT
#include "cpu/common/short_chunks.h"
#define SHORT_SET (&short_set)
#else
#define SHORT_SET NULL
#endif

static void multiply(const panel_product *product) {
    (product->format->coding == CODE_FLOAT ? multiply_float_panel : multiply_blocks)(product);
}

static void pack_halves(const panel_format *format, const uint8_t *rows, size_t row_bytes,
                        int columns, uint8_t *chunk) {
#ifdef HAS_SHORT_DOT
    if (format->coding == CODE_SHORT) pack_shorts(format, rows, row_bytes, columns, chunk);
#endif
    if (format->coding == CODE_FLOAT) pack_exact_halves(rows, row_bytes, columns, chunk);
}

static float round_input(const panel_format *format, const float *values, int columns, float *lost,
                         uint8_t *input, size_t input_stride) {
#ifdef HAS_SHORT_DOT
    if (format->coding == CODE_SHORT) {
        round_to_shorts(format, values, columns, input, input_stride);
        return 1;
    }
#endif
    return round_to_bytes(format, values, columns, lost, input, input_stride);
}

#ifndef HAS_AMX
#define WIDEN_INPUT NULL
#else
#define WIDEN_INPUT widen_input
#endif

#ifndef SIGNED_LEVELS
#define SIGNED_LEVELS false
#endif

#define KERNEL_SET(set_name)                                                                   \
    {                                                                                          \
        .name = (set_name), .panel_rows = PANEL_ROWS, .signed_levels = SIGNED_LEVELS,          \
        .pairs_products = PAIRS_PRODUCTS, .most_streams = MOST_STREAMS,                        \
        .round_input = round_input, .widen_input = WIDEN_INPUT, .multiply = multiply,          \
        .multiply_floats = multiply_floats, .pack_blocks = pack_blocks,                        \
        .pack_halves = pack_halves, .read_row = read_row, .share = share, .merge = merge,      \
        .shorts = SHORT_SET, .transpose = transpose, .decode = decode, .to_halves = to_halves, \
        .dot = dot, .largest = largest, .normalise = normalise, .map = map, .blend = blend,    \
        .exponentials = exponentials, .rotate = rotate, .delta = delta, .scan = scan,          \
        .convolve = convolve, .stream = stream                                                 \
    }
