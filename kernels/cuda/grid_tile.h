/* Tiles of the IQ2 and IQ3 types, whose weights are signs and the points of a grid. They take as
 * many bytes as the file's blocks.
 *
 * A lane has four eights of weights in a slab: eight e is half e / 2 of its piece of row
 * g + 8 (e % 2). An eight's magnitudes are looked up as two words of bytes. Their signs are bit
 * 3 - e of each nibble of the slab's signs.
 *
 * Where every eight has an even count of negatives, the top four signs follow from the rest. Those
 * spare bits hold the indices' ninth bits or, if there are none, half of two lanes' scales. */
#ifndef INGOT_KERNELS_CUDA_GRID_TILE_H
#define INGOT_KERNELS_CUDA_GRID_TILE_H

#include "tile_codes.h"
#include "tile_scales.h"

/* `look_up` gives the magnitudes of POINTS points. Weight i is byte place_of(i) of an eight, and a
 * byte's sign is in nibble sign_of(place). */
template <const uint *GRID>
struct iq2_grid {
    static constexpr uint POINTS = 1, BIAS = 128, MAGNITUDES = 8 | 25 << 8 | 43 << 16;
    static METHOD uint place_of(uint i) { return i % 2 * 2 + i / 2 % 2 * 4 + i / 4; }
    static METHOD uint sign_of(uint place) { return place; }

    static METHOD uint2 choose(uint low, uint high, uint nibbles) {
        return {shuffle_bytes(low, high, nibbles), shuffle_bytes(low, high, nibbles >> 16)};
    }

    static METHOD uint2 look_up(const uint *indices) {
        return choose(MAGNITUDES, 0, __ldg(GRID + indices[0]));
    }

    /* With so few magnitudes, one shuffle applies the signs too, and adds the bias. */
    static METHOD uint2 codes_of(const uint *indices, uint signs, uint eight) {
        const uint lowered = eight ? signs << (eight - 1) : signs >> 1;
        return choose(in_register(EACH_BYTE(BIAS) + MAGNITUDES), EACH_BYTE(BIAS) - MAGNITUDES,
                      mask_or(lowered, 0x44444444, __ldg(GRID + indices[0])));
    }
};

template <const uint *GRID>
struct iq3_grid {
    static constexpr uint POINTS = 2, BIAS = 0;
    static METHOD uint place_of(uint i) { return i; }
    static METHOD uint sign_of(uint place) { return place % 4 * 2 + 1 - place / 4; }

    static METHOD uint2 look_up(const uint *indices) {
        return {__ldg(GRID + indices[0]), __ldg(GRID + indices[1])};
    }
};

/* The indices' low bytes, the signs, the indices' TOP_BITS, a word of scales for each so many
 * LANES, and the units. */
template <class Grid, uint TOP_BITS, uint LANES, bool IS_EVEN>
struct grid_tile {
    static constexpr uint SLABS = BLOCK_SLABS, REACH = 32, POINTS = Grid::POINTS, SHARERS = LANES;
    static constexpr uint BIAS = Grid::BIAS, RAISED = 1, BYTES_RAISED = BIAS != 0;
    static constexpr bool SPARES_TOPS = IS_EVEN && TOP_BITS, SPARES_SCALES = IS_EVEN && !TOP_BITS;
    static constexpr uint PLANE = 4 * WARP_THREADS, SIGNS_AT = SLABS * POINTS * PLANE,
                          TOPS_AT = SIGNS_AT + SLABS * PLANE,
                          SCALES_AT = TOPS_AT + (IS_EVEN ? 0 : PLANE),
                          UNITS_AT = SCALES_AT + (SPARES_SCALES ? 0 : PLANE / SHARERS),
                          BYTES = UNITS_AT + 8 * 4;
    const byte *tile;
    uint tops = 0, scales = 0;
    half2 unit;

    /* Grids are in rising order, with a point's last weight counting most. */
    static __device__ __noinline__ uint find_point(address wanted) {
        uint index = 0;
#pragma unroll 1
        for (uint step = 128 << TOP_BITS; step; step /= 2) {
            const uint tried[] = {index + step, index + step};
            const uint2 words = Grid::look_up(tried);
            address point = 0;
            EACH (i, 8 / POINTS) {
                const uint place = Grid::place_of(i);
                point |= (address)((place < 4 ? words.x : words.y) >> place % 4 * 8 & 255) << 8 * i;
            }
            if (point <= wanted) index += step;
        }
        return index;
    }

    /* Stores the low bytes of a slab's indices, and returns its signs. */
    static METHOD uint pack_points(byte *to, uint slab, const piece (&rows)[2], uint &tops) {
        uint signs = 0;
        EACH (n, 4 * POINTS) {
            const uint eight = n / POINTS, word = slab * POINTS + n / 4;
            address magnitudes = 0;
            EACH (i, 8 / POINTS) {
                const uint within = n % POINTS * 4 + i, place = Grid::place_of(within);
                const int value = value_of(rows[eight % 2], eight / 2 * 8 + within);
                magnitudes |= (address)abs(value) << 8 * i;
                signs |= (uint)(value < 0) << (4 * Grid::sign_of(place) + 3 - eight);
            }
            const uint index = find_point(magnitudes);
            to[word * PLANE + 4 * lane_index() + n % 4] = index;
            tops |= index >> 8 << (SPARES_TOPS ? 4 * slab + n : 8 * (n % 4) + word * TOP_BITS);
        }
        return signs;
    }

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        uint signs[SLABS], tops = 0, scales = 0;
        EACH (slab, SLABS) {
            const piece rows[] = {source.codes(slab, 0), source.codes(slab, 1)};
            signs[slab] = pack_points(to, slab, rows, tops);
            EACH (row, 2) scales |= (uint)rows[row].scale / 2 << (16 * row + 4 * slab);
            if (!slab)
                element<uint>(to + UNITS_AT, lane_index() / 4) = units_of(rows, {factor, factor});
        }
        const uint spare = SPARES_TOPS ? tops : scales >> lane_index() % 2 * 16;
        EACH (slab, SLABS) {
            element<uint>(to + SIGNS_AT + slab * PLANE, lane_index()) =
                IS_EVEN ? with_top_nibble(signs[slab], spare << (28 - 4 * slab)) : signs[slab];
        }
        if (!IS_EVEN) element<uint>(to + TOPS_AT, lane_index()) = tops;
        if (!SPARES_SCALES) element<uint>(to + SCALES_AT, lane_index() / SHARERS) = scales;
    }

    static METHOD uint with_top_nibble(uint word, uint other) {
        return (word & 0x0fffffff) | (other & 0xf0000000);
    }

    METHOD uint stored_signs(uint slab) const {
        return element<uint>(tile + SIGNS_AT + slab * PLANE, lane_index());
    }

    METHOD grid_tile(const byte *from)
        : tile(from), unit(element<half2>(from + UNITS_AT, lane_index() / 4)) {
        if (!IS_EVEN) tops = element<uint>(from + TOPS_AT, lane_index());
        if (SPARES_SCALES) {
            EACH (slab, SLABS) scales = __funnelshift_l(stored_signs(SLABS - 1 - slab), scales, 4);
            scales = halves_of_pair(scales);
        } else {
            scales = element<uint>(from + SCALES_AT, lane_index() / SHARERS);
        }
    }

    METHOD void read_indices(uint slab, uint (&indices)[4 * POINTS]) const {
        EACH (i, POINTS) {
            const uint word = slab * POINTS + i;
            const uint lows = element<uint>(tile + word * PLANE, lane_index());
            const uint highs = SPARES_TOPS
                                   ? bits_to_bytes(stored_signs(slab) >> 28)
                                   : tops >> word * TOP_BITS & EACH_BYTE((1 << TOP_BITS) - 1);
            EACH (n, 4) indices[4 * i + n] = shuffle_bytes(lows, highs, 0xcc40 + 0x11 * n);
        }
    }

    METHOD uint signs_of(uint slab) const {
        const uint signs = stored_signs(slab);
        uint parities = signs << 4;
        EACH (i, 3) parities ^= parities << (4 << i);
        return IS_EVEN ? with_top_nibble(signs, parities) : signs;
    }

    METHOD half2 scale(uint slab) const {
        return __hmul2(odd_scales(__funnelshift_r(scales, scales, 4 * slab - 1), 30), unit);
    }

    METHOD void read_bytes(uint slab, uint (&codes)[SLAB_QUADS]) const {
        uint indices[4 * POINTS];
        read_indices(slab, indices);
        EACH (eight, 4) {
            const uint2 words = Grid::codes_of(indices + eight, signs_of(slab), eight);
            EACH (i, 2)
                codes[eight / 2 * 4 + 2 * i + eight % 2] =
                    __byte_perm(words.x, words.y, 0x6240 + 0x1111 * i);
        }
    }

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        uint indices[4 * POINTS];
        read_indices(slab, indices);
        const uint signs = signs_of(slab);
        EACH (i, SLAB_WORDS) {
            const uint eight = i / 8 * 2 + i % 2, pair = i / 2 % 4;
            const uint first = Grid::place_of(2 * pair), second = Grid::place_of(2 * pair + 1);
            const uint places = first % 4 | second % 4 << 8;
            if constexpr (BIAS) {
                const uint2 words = Grid::codes_of(indices + eight, signs, eight);
                weights[i] = __byte_perm(first < 4 ? words.x : words.y, 0, 0x4040 + places);
            } else {
                const uint2 words = Grid::look_up(indices + eight * POINTS);
                weights[i] = __byte_perm(first < 4 ? words.x : words.y,
                                         signs << (eight + first / 4 * 4) & EACH_BYTE(128),
                                         0x4040 + places * 0x11);
            }
        }
        scale_codes(weights, scale(slab), BIAS ? bias_offset(scale(slab), BIAS) : half2{});
    }
};

typedef grid_tile<iq2_grid<grid_iq2_xxs>, 0, 2, true> iq2_xxs_tile;
typedef grid_tile<iq2_grid<grid_iq2_xs>, 1, 1, true> iq2_xs_tile;
typedef grid_tile<iq2_grid<grid_iq2_s>, 2, 1, false> iq2_s_tile;
typedef grid_tile<iq3_grid<grid_iq3_xxs>, 0, 2, true> iq3_xxs_tile;
typedef grid_tile<iq3_grid<grid_iq3_s>, 1, 2, false> iq3_s_tile;

#endif
