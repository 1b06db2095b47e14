/* One vector by a warp's tiles, in whole numbers. That takes about half the instructions of F16,
 * since codes are multiplied as bytes and only their sums are scaled.
 *
 * A block of the input is rounded to 16 bits, in steps that suit its largest number, and split
 * into planes of high and low bytes. The tensor cores' columns 2t and 2t + 1 take those planes for
 * the weights whose scale lane 4g + t holds, and zeros for the rest. */
#ifndef INGOT_KERNELS_CUDA_BYTE_PRODUCT_H
#define INGOT_KERNELS_CUDA_BYTE_PRODUCT_H

#include "ring.h"

#if __CUDA_ARCH__ >= 800
template <class Tile>
constexpr bool multiplies_bytes = Tile::BYTES_RAISED != 0;

struct alignas(16) byte_block {
    uint planes[BLOCK_SLABS][2][SLAB_COLUMNS / 4];
    float step;

    /* For a whole warp, of which each lane has four columns in each half of the block. */
    METHOD void fill(const float4 *halves) {
        /* Both bytes are signed. Adding ROUNDER leaves them in the low bits, but for one flip. */
        constexpr float LIMIT = 127 * 256, ROUNDER = 0x1.8p23f + 128;
        float largest = 1e-30f;
        EACH (i, 8) {
            const float size = fabsf(float_of_four(halves[i / 4], i % 4));
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(size));
        }
        largest = __uint_as_float(__reduce_max_sync(~0u, __float_as_uint(largest)));
        const float steps = LIMIT * reciprocal(largest);
        const uint lane = lane_index();
        EACH (half, 2) {
            uint bits[4];
            EACH (i, 4)
                bits[i] = __float_as_uint(fmaf(float_of_four(halves[half], i), steps, ROUNDER));
            const uint evens = __byte_perm(bits[0], bits[2], 0x5140),
                       odds = __byte_perm(bits[1], bits[3], 0x5140);
            const uint highs = __byte_perm(evens, odds, 0x7632),
                       lows = __byte_perm(evens, odds, 0x5410) ^ EACH_BYTE(128);
            auto &slab = planes[2 * half + lane / 16];
            slab[0][lane % 16] = highs, slab[1][lane % 16] = lows;
        }
        /* An input that is not finite makes this so too, and with it every result. */
        const float size = reciprocal(steps);
        if (!lane) step = size;
    }
};
static_assert(sizeof(byte_block) == NARROW_BLOCK_BYTES);

/* As multiply_eight, for a slab of unsigned codes. */
FUNCTION void multiply_bytes(int (&sums)[4], const uint (&codes)[SLAB_QUADS], uint4 x) {
    EACH (i, 2) {
        const uint *a = codes + 4 * i;
        asm volatile(
            "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
            "{%8, %9}, {%0, %1, %2, %3};"
            : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(i ? x.z : x.x), "r"(i ? x.w : x.y));
    }
}

/* Adds to both rows' sums. `inputs` are the products of codes that are all 1. */
template <class Tile>
FUNCTION void add_products(float (&sums)[2], const Tile &tile, uint slab, const int (&products)[4],
                           const int (&inputs)[4]) {
    const int input_sum = 256 * inputs[0] + inputs[1];
    EACH (row, 2) {
        const auto own = [&](half2 pair) { return row ? __high2float(pair) : __low2float(pair); };
        const int bias = Tile::BIAS * (row ? Tile::BYTES_RAISED : 1);
        const float product = 256 * products[2 * row] + products[2 * row + 1] - bias * input_sum;
        sums[row] +=
            own(tile.scale(slab)) * (product * (row ? Tile::RAISED / Tile::BYTES_RAISED : 1));
        if constexpr (!Tile::BIAS) sums[row] += own(tile.offset(slab)) * (input_sum / SUBNORMAL);
    }
}

/* Gives the sums of rows g and g + 8 in lane 4g, scaled as F16's are. `x` starts as zeros. Where
 * two lanes share their scales, each takes one of two slabs. */
template <class Tile>
FUNCTION float2 multiply_byte_run(tile_ring<true> &ring, const byte_block *input, uint blocks,
                                  uint4 (&x)[2]) {
    constexpr uint SHARERS = Tile::SHARERS;
    const uint lane = lane_index(), own_turn = lane % SHARERS, first_piece = lane % 4 - own_turn;
    uint ones[SLAB_QUADS];
    EACH (i, SLAB_QUADS) ones[i] = EACH_BYTE(1);
    float totals[2] = {};
#pragma unroll 1
    for (const byte_block *end = input + blocks; input < end; input++) {
        float sums[2] = {};
        int products[4], inputs[4];
        ring.take_block<Tile>([&](const Tile &tile, uint slab, uint place) {
            const uint turn = place % SHARERS;
            uint codes[SLAB_QUADS];
            tile.read_bytes(slab, codes);
            if (lane / 8 == first_piece + turn)
                x[place % 2] = element<uint4>((const byte *)input->planes[place], lane % 8);
            if (!turn)
                EACH (i, 4) products[i] = inputs[i] = 0;
            multiply_bytes(inputs, ones, x[place % 2]);
            multiply_bytes(products, codes, x[place % 2]);
            if (turn + 1 == SHARERS)
                add_products(sums, tile, slab - turn + own_turn, products, inputs);
        });
        EACH (row, 2) totals[row] += sums[row] * input->step;
    }
    EACH (i, 4) totals[i % 2] += __shfl_xor_sync(~0u, totals[i % 2], 1 << i / 2);
    return {totals[0] * (SUBNORMAL * INPUT_SCALE), totals[1] * (SUBNORMAL * INPUT_SCALE)};
}
#else
template <class Tile>
constexpr bool multiplies_bytes = false;
#endif

#endif
