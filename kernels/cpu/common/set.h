/* Every kernel, written once. Include an instruction set's vector.h first. */
#include "cpu/common/blocks.h"
#include "cpu/common/floats.h"
#include "cpu/common/packing.h"
#include "cpu/common/recurrent.h"
#include "cpu/common/rounding.h"
#include "cpu/common/softmax.h"

#ifdef HAS_SHORT_DOT
#include "cpu/common/shorts.h"
#define SHORT_SET (&short_set)
#else
#define SHORT_SET NULL
#endif

static void multiply(const panel_product *product) {
    (product->format->coding == CODE_FLOAT ? multiply_float_panel : multiply_blocks)(product);
}

#ifndef SIGNED_LEVELS
#define SIGNED_LEVELS false
#endif

#define KERNEL_SET(set_name)                                                                   \
    {                                                                                          \
        .name = (set_name), .panel_rows = PANEL_ROWS, .signed_levels = SIGNED_LEVELS,          \
        .pairs_products = PAIRS_PRODUCTS, .round_input = round_input, .multiply = multiply,    \
        .multiply_floats = multiply_floats, .pack_blocks = pack_blocks,                        \
        .pack_halves = pack_halves, .read_row = read_row, .share = share, .merge = merge,      \
        .shorts = SHORT_SET, .transpose = transpose, .decode = decode, .to_halves = to_halves, \
        .dot = dot, .largest = largest, .normalise = normalise, .map = map, .blend = blend,    \
        .exponentials = exponentials, .rotate = rotate, .delta = delta, .scan = scan,          \
        .convolve = convolve, .stream = stream                                                 \
    }
