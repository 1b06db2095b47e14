/* Tiles of the types whose weights have three levels, and so take no whole count of bits. */
#ifndef INGOT_KERNELS_CUDA_TERNARY_TILES_H
#define INGOT_KERNELS_CUDA_TERNARY_TILES_H

#include "tile_codes.h"
#include "tile_scales.h"

/* IQ1_S and IQ1_M. A lane's eights are those of grid_tile.h. Each is a point of the grid, moved up
 * or down, so its codes are 8 × level + 2 × up.
 *
 * The tile holds the indices' low bytes, then a nibble [spare:1 top of index:3] for each eight, any
 * scales, and the units. In IQ1_M the spare bit is the eight's `up`. In IQ1_S a slab's four are
 * [up:1 scale:3], for row g in an even lane and row g + 8 in its neighbour. */
template <bool IS_M>
struct iq1_tile {
    static constexpr uint SLABS = BLOCK_SLABS, REACH = 16, BIAS = 9, FIELD_BITS = IS_M ? 3 : 4;
    static constexpr uint SHARERS = IS_M ? 1 : 2, RAISED = 1, BYTES_RAISED = 1;
    static constexpr uint PLANE = 4 * WARP_THREADS, NIBBLES_AT = SLABS * PLANE,
                          SCALES_AT = NIBBLES_AT + 2 * PLANE,
                          UNITS_AT = SCALES_AT + (IS_M ? 3 * WARP_THREADS : 0),
                          BYTES = UNITS_AT + 8 * 4;
    const byte *tile;
    uint2 nibbles;
    uint fields; /* a half for each row, of FIELD_BITS for each slab */
    half2 unit;

    /* The grid is in rising order, with a point's last weight counting most. */
    static __device__ __noinline__ uint find_point(address levels) {
        uint index = 0;
#pragma unroll 1
        for (uint step = 1024; step; step /= 2) {
            const address point = grid_iq1[index + step];
            if (((point | point << 28) & 0x0303030303030303) <= levels) index += step;
        }
        return index;
    }

    static METHOD uint is_up(const piece &p, uint first) {
        return (value_of(p, first) + BIAS) / 2 % 2;
    }

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        uint nibbles[2] = {}, scales = 0;
        EACH (slab, SLABS) {
            const piece rows[] = {source.codes(slab, 0), source.codes(slab, 1)};
            const piece own = lane_index() % 2 ? rows[1] : rows[0];
            const uint field = is_up(own, 0) << 3 | own.scale / 2;
            EACH (eight, 4) {
                const piece &p = rows[eight % 2];
                address levels = 0;
                EACH (i, 8)
                    levels |= (address)((value_of(p, eight / 2 * 8 + i) + BIAS) / 8) << 8 * i;
                const uint index = find_point(levels);
                const uint spare = IS_M ? is_up(p, eight / 2 * 8) : field >> eight & 1;
                to[slab * PLANE + 4 * lane_index() + eight] = index;
                nibbles[slab / 2] |= (spare << 3 | index >> 8) << (8 * eight + slab % 2 * 4);
            }
            EACH (row, 2) scales |= rows[row].scale / 2 << (12 * row + 3 * slab);
            if (!slab)
                element<uint>(to + UNITS_AT, lane_index() / 4) = units_of(rows, {factor, factor});
        }
        element<uint2>(to + NIBBLES_AT, lane_index()) = {nibbles[0], nibbles[1]};
        if (IS_M)
            EACH (i, 3) to[SCALES_AT + 3 * lane_index() + i] = scales >> 8 * i;
    }

    METHOD iq1_tile(const byte *from)
        : tile(from),
          nibbles(element<uint2>(from + NIBBLES_AT, lane_index())),
          unit(element<half2>(from + UNITS_AT, lane_index() / 4)) {
        if (IS_M) {
            const uint scales = load_any_word(from + SCALES_AT + 3 * lane_index());
            fields = __byte_perm(scales, scales << 4, 0x7610);
            return;
        }
        /* The product gathers a word's spare bits in its top byte. */
        const auto gathered = [](uint word) { return (word >> 3 & 0x11111111) * 0x01020408; };
        const uint own = __byte_perm(gathered(nibbles.x), gathered(nibbles.y), 0x73);
        fields = halves_of_pair(own);
    }

    METHOD half2 scale(uint slab) const {
        return __hmul2(odd_scales(fields >> FIELD_BITS * slab << 1, 14), unit);
    }

    METHOD void read_bytes(uint slab, uint (&codes)[SLAB_QUADS]) const {
        const uint lows = element<uint>(tile + slab * PLANE, lane_index());
        const uint own = (slab / 2 ? nibbles.y : nibbles.x) >> slab % 2 * 4;
        const uint ups = (IS_M ? own : fields >> FIELD_BITS * slab) >> 2 & EACH_BYTE(2);
        EACH (eight, 4) {
            const uint index = shuffle_bytes(lows, own & EACH_BYTE(7), 0xcc40 + 0x11 * eight);
            const uint point = __byte_perm(__ldg(grid_iq1 + index), 0, 0x3120);
            const uint up = __byte_perm(ups, 0, 0x1111 * (IS_M ? eight : eight % 2 * 2));
            EACH (i, 2) {
                codes[eight / 2 * 4 + 2 * i + eight % 2] =
                    mask_or(i ? point >> 1 : point << 3, EACH_BYTE(24), up);
            }
        }
    }

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        uint bytes[SLAB_QUADS];
        read_bytes(slab, bytes);
        widen_codes(bytes, weights);
        scale_codes(weights, scale(slab), bias_offset(scale(slab), BIAS));
    }
};

typedef iq1_tile<false> iq1_s_tile;
typedef iq1_tile<true> iq1_m_tile;

/* TQ1_0. As in the file, a byte is a fraction of 256 whose first five digits in base 3 are codes.
 * Each pair of a lane's bytes gives five of its words. The units follow. */
struct tq1_0_tile {
    static constexpr uint SLABS = BLOCK_SLABS, REACH = 1, DIGITS = 5, PAIRS = 13, BYTES_RAISED = 0;
    static constexpr uint UNITS_AT = PAIRS * 2 * WARP_THREADS, BYTES = UNITS_AT + 8 * 4;
    const byte *tile;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        piece pieces[SLABS][2];
        EACH (i, 2 * SLABS) pieces[i / 2][i % 2] = source.codes(i / 2, i % 2);
        EACH (i, 2 * PAIRS) {
            uint number = 0;
            EACH (digit, DIGITS) {
                const uint word = (i / 2 * DIGITS + digit) % (SLABS * SLAB_WORDS);
                const piece &p = pieces[word / SLAB_WORDS][word % 2];
                number = 3 * number + value_of(p, word % SLAB_WORDS / 2 * 2 + i % 2) + 1;
            }
            to[2 * (i / 2 * WARP_THREADS + lane_index()) + i % 2] = divide_up(256 * number, 243);
        }
        element<uint>(to + UNITS_AT, lane_index() / 4) = units_of(pieces[0], {factor, factor});
    }

    METHOD tq1_0_tile(const byte *from) : tile(from) {}

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        EACH (i, SLAB_WORDS) {
            const uint word = slab * SLAB_WORDS + i;
            uint tripled =
                element<unsigned short>(tile, word / DIGITS * WARP_THREADS + lane_index());
            tripled = 3 * __byte_perm(tripled, 0, 0x4140);
            EACH (digit, DIGITS - 1)
                if (digit < word % DIGITS) tripled = 3 * (tripled & BOTH_HALVES(255));
            weights[i] = __byte_perm(tripled, 0, 0x4341);
        }
        const half2 unit = element<half2>(tile + UNITS_AT, lane_index() / 4);
        scale_codes(weights, unit, bias_offset(unit, 1));
    }
};

#endif
