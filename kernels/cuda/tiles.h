/* The formats of weights on the device, each with its packer and its decoder.
 *
 * Of a slab, lane 4g + t decodes piece t of rows g and g + 8, into 16 words: word 2u + r is weights
 * 2u and 2u + 1 of row g + 8r. The inputs are ordered to match.
 *
 * A code is used as it stands, as the F16 subnormal code × 2^-24, so a pair of weights costs one
 * mask and one multiply-add. To keep the products in F16's range, a matrix is multiplied by a
 * power of two, its `factor`, which brings the greatest piece_bound just under 2^15. */
#ifndef INGOT_KERNELS_CUDA_TILES_H
#define INGOT_KERNELS_CUDA_TILES_H

#include <cuda_fp8.h>

#include "tensor.h"

/* For the unpackers. A byte shuffle chooses among eight, by the low three bits of each nibble. */
FUNCTION uint shuffle_table(uint codes, uint a, uint b, uint c, uint d) {
    const uint nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(a, b, nibbles), __byte_perm(c, d, nibbles),
                       mask_or(nibbles >> 1, 0x4444, 0x3210));
}
#define MAP_NIBBLES shuffle_table

/* From the one or two aligned words that hold it. Where that is known to be one, so is the load. */
FUNCTION uint load_any_word(const byte *bytes) {
    const uint past = (address)bytes % 4;
    const uint *words = (const uint *)(bytes - past);
    return __funnelshift_r(words[0], words[past != 0], 8 * past);
}
#undef LOAD_U32
#define LOAD_U32(block, offset) load_any_word((block) + (offset))

#include "../gpu/weights.h"

#define SUBNORMAL 0x1p-24f
#define BOTH_HALVES(bits) ((bits)*0x00010001u)

template <class T>
FUNCTION T &element(const byte *array, uint index) {
    return ((T *)array)[index];
}

FUNCTION uint code_of(const piece &p, uint i, int bias) {
    return (int)(signed char)(p.values[i / 4] >> i % 4 * 8) + bias;
}

/* The greatest number that a piece's scaling holds, before the factor. */
FUNCTION float piece_bound(uint type, const piece &p) {
    const int reach = type == 12 || type == 13 ? 64 : type == 14 ? 128 : abs(p.scale);
    return fmaxf(fabsf(p.unit) * reach, fabsf(p.min_unit) / 16);
}

/* Four words of low nibbles for each lane, and then HIGH words of the bits above. Row g + 8 lies
 * four bits up from row g, and is left there: its codes are RAISED times too large. */
template <uint HIGH>
struct nibble_codes {
    static constexpr uint BYTES = 4 * WARP_THREADS * (4 + HIGH), RAISED = 16;
    static constexpr uint HIGH_MASK = BOTH_HALVES((1u << HIGH) - 1);

    static METHOD uint high_place(uint pair) { return pair * HIGH % 4 + pair * HIGH % 8 / 4 * 8; }

    static METHOD void pack(byte *slab, const piece (&rows)[2], int bias) {
        uint low[4] = {}, high[2] = {};
        EACH (i, SLAB_WORDS) {
            const uint pair = i / 2;
            const uint codes = code_of(rows[i % 2], 2 * pair, bias) |
                               code_of(rows[i % 2], 2 * pair + 1, bias) << 16;
            low[i / 4] |= (codes & BOTH_HALVES(15)) << i % 4 * 4;
            high[pair * HIGH / 8] |= (codes >> 4 & HIGH_MASK) << (high_place(pair) + i % 2 * 4);
        }
        element<uint4>(slab, lane_index()) = {low[0], low[1], low[2], low[3]};
        if (HIGH == 1) element<uint>(slab + 512, lane_index()) = high[0];
        if (HIGH == 2) element<uint2>(slab + 512, lane_index()) = {high[0], high[1]};
    }

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        const uint4 low = element<uint4>(slab, lane_index());
        uint2 high = {};
        if (HIGH == 1) high.x = element<uint>(slab + 512, lane_index());
        if (HIGH == 2) high = element<uint2>(slab + 512, lane_index());
        EACH (i, SLAB_WORDS) {
            const uint pair = i / 2, up = i % 2 * 4, place = high_place(pair);
            codes[i] = word_of_four(low, i / 4) >> pair % 2 * 8 & BOTH_HALVES(15) << up;
            const uint word = pair * HIGH / 8 ? high.y : high.x;
            const uint moved = place < 4 ? word << (4 - place) : word >> (place - 4);
            if (HIGH) codes[i] = mask_or(moved, HIGH_MASK << (4 + up), codes[i]);
        }
    }
};

/* Each lane's piece of row g, and then each lane's of row g + 8. */
struct byte_codes {
    static constexpr uint BYTES = 2 * 16 * WARP_THREADS, RAISED = 1;

    static METHOD void pack(byte *slab, const piece (&rows)[2], int bias) {
        EACH (row, 2) {
            const uint *v = rows[row].values, flip = EACH_BYTE(bias);
            element<uint4>(slab, row * WARP_THREADS + lane_index()) = {v[0] ^ flip, v[1] ^ flip,
                                                                       v[2] ^ flip, v[3] ^ flip};
        }
    }

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        EACH (row, 2) {
            const uint4 bytes = element<uint4>(slab, row * WARP_THREADS + lane_index());
            EACH (pair, 8) {
                codes[2 * pair + row] =
                    __byte_perm(word_of_four(bytes, pair / 2), 0, pair % 2 ? 0x4342 : 0x4140);
            }
        }
    }
};

/* Scales are pairs of halves, for rows g and g + 8. `factors` has the RAISED taken out. */

/* A pair for each 32 columns. */
template <uint SLABS>
struct unit_scales {
    static constexpr uint BYTES = SLABS * 16 * 4;
    const byte *units;

    static METHOD void pack(byte *to, const piece (&pieces)[SLABS][2], float2 factors) {
        EACH (slab, SLABS) {
            element<uint>(to, 16 * slab + lane_index() / 2) =
                round_pair(pieces[slab][0].unit * factors.x, pieces[slab][1].unit * factors.y);
        }
    }

    METHOD unit_scales(const byte *from) : units(from) {}
    METHOD half2 scale(uint slab) const {
        return element<half2>(units, 16 * slab + lane_index() / 2);
    }
    METHOD half2 offset(uint) const { return {}; }
};

/* Q4_K's and Q5_K's. Each half of a slab's word is [min:6 scale:6 spare:4], and the fourth slab's
 * bits lie in the spare ones of the other three. The units follow. */
struct paired_scales {
    static constexpr uint UNITS_AT = 3 * 16 * 4, BYTES = UNITS_AT + 8 * 8;
    uint words[BLOCK_SLABS];
    half2 unit, min_unit;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        uint fields[BLOCK_SLABS] = {};
        EACH (i, 2 * BLOCK_SLABS) {
            const piece &p = pieces[i / 2][i % 2];
            fields[i / 2] |= (uint)(p.scale << 4 | p.min << 10) << i % 2 * 16;
        }
        EACH (slab, 3) {
            element<uint>(to, 16 * slab + lane_index() / 2) =
                fields[slab] | (fields[3] >> (4 + 4 * slab) & BOTH_HALVES(15));
        }
        const piece *first = pieces[0];
        element<uint2>(to + UNITS_AT, lane_index() / 4) = {
            round_pair(first[0].unit * factors.x, first[1].unit * factors.y),
            round_pair(first[0].min_unit * factors.x / -16, first[1].min_unit * factors.x / -16)};
    }

    METHOD paired_scales(const byte *from) {
        words[3] = 0;
        EACH (slab, 3) {
            words[slab] = element<uint>(from, 16 * slab + lane_index() / 2);
            words[3] =
                mask_or(words[slab] << (4 + 4 * slab), BOTH_HALVES(0xf0) << 4 * slab, words[3]);
        }
        const uint2 units = element<uint2>(from + UNITS_AT, lane_index() / 4);
        unit = as_halves(units.x);
        min_unit = as_halves(units.y);
    }

    /* The bits of 64 make the field 64 + scale. */
    METHOD half2 scale(uint slab) const {
        const uint raised = mask_or(words[slab], BOTH_HALVES(0x3f0), BOTH_HALVES(0x5400));
        return __hfma2(as_halves(raised), unit, __hmul2(unit, __float2half2_rn(-64)));
    }

    METHOD half2 offset(uint slab) const {
        return __hmul2(as_halves(words[slab] >> 6 & BOTH_HALVES(0x3f0)), min_unit);
    }
};

/* Q6_K's: each lane's eight scales, plus 128, and then the units. */
struct signed_scales {
    static constexpr uint UNITS_AT = 8 * WARP_THREADS, BYTES = UNITS_AT + 8 * 4;
    uint2 bytes;
    half2 unit;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        EACH (i, 2 * BLOCK_SLABS) to[8 * lane_index() + i] = pieces[i / 2][i % 2].scale + 128;
        element<uint>(to + UNITS_AT, lane_index() / 4) =
            round_pair(pieces[0][0].unit * factors.x, pieces[0][1].unit * factors.y);
    }

    METHOD signed_scales(const byte *from)
        : bytes(element<uint2>(from, lane_index())),
          unit(element<half2>(from + UNITS_AT, lane_index() / 4)) {}

    METHOD half2 scale(uint slab) const {
        return __hmul2(signed_pair(slab / 2 ? bytes.y : bytes.x, slab % 2), unit);
    }

    METHOD half2 offset(uint) const { return {}; }
};

/* The slabs' codes, which are values plus BIAS, and then the scales. */
template <class Codes, class Scales, uint TILE_SLABS, int BIAS>
struct coded_tile {
    static constexpr uint SLABS = TILE_SLABS, BYTES = SLABS * Codes::BYTES + Scales::BYTES;
    static constexpr bool IS_INLINE = true;
    const byte *tile;
    const Scales scales;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        piece pieces[SLABS][2];
        EACH (slab, SLABS) {
            EACH (row, 2) pieces[slab][row] = source.codes(slab, row);
            Codes::pack(to + slab * Codes::BYTES, pieces[slab], BIAS);
        }
        Scales::pack(to + SLABS * Codes::BYTES, pieces, {factor, factor / Codes::RAISED});
    }

    METHOD coded_tile(const byte *from, const tiled_matrix &)
        : tile(from), scales(from + SLABS * Codes::BYTES) {}

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        const half2 scale = scales.scale(slab);
        const half2 bias = as_halves(BOTH_HALVES(0x8000) | BIAS | BIAS * Codes::RAISED << 16);
        const half2 offset = BIAS ? __hmul2(scale, bias) : scales.offset(slab);
        Codes::read(tile + slab * Codes::BYTES, weights);
        EACH (i, SLAB_WORDS) {
            const half2 code = as_halves(weights[i]);
            weights[i] = as_bits(i % 2 ? __hfma2(code, __high2half2(scale), __high2half2(offset))
                                       : __hfma2(code, __low2half2(scale), __low2half2(offset)));
        }
    }
};

typedef coded_tile<nibble_codes<0>, unit_scales<4>, 4, 8> q4_0_tile;
typedef coded_tile<nibble_codes<1>, unit_scales<4>, 4, 16> q5_0_tile;
typedef coded_tile<byte_codes, unit_scales<2>, 2, 128> q8_0_tile;
typedef coded_tile<nibble_codes<0>, paired_scales, 4, 0> q4_k_tile;
typedef coded_tile<nibble_codes<1>, paired_scales, 4, 0> q5_k_tile;
typedef coded_tile<nibble_codes<2>, signed_scales, 4, 32> q6_k_tile;

/* For each step, each lane's four words. */
struct f16_tile {
    static constexpr uint SLABS = 1, BYTES = WARP_ROWS * SLAB_ROW_BYTES;
    static constexpr bool IS_INLINE = true;
    const byte *tile;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        EACH (row, 2) {
            const float_piece weights = source.floats(row);
            EACH (pair, 8) {
                element<uint>(to,
                              4 * (pair / 2 * WARP_THREADS + lane_index()) + pair % 2 * 2 + row) =
                    round_pair(weights.at[2 * pair] * factor, weights.at[2 * pair + 1] * factor);
            }
        }
    }

    METHOD f16_tile(const byte *from, const tiled_matrix &) : tile(from) {}

    METHOD void decode(uint, uint (&weights)[SLAB_WORDS]) const {
        EACH (step, SLAB_STEPS) {
            const uint4 words = element<uint4>(tile, step * WARP_THREADS + lane_index());
            EACH (i, 4) weights[4 * step + i] = word_of_four(words, i);
        }
    }
};

#define CHECK_FORMAT(name, type, slabs, bytes) \
    static_assert(name##_tile::SLABS == slabs && name##_tile::BYTES == bytes);
TILE_FORMATS(CHECK_FORMAT)

#endif
