/* The scales of a tile, in each layout. They are read as pairs of halves, for rows g and g + 8, and
 * packed with a factor for each. REACH is the greatest multiple of a unit that decoding holds. */
#ifndef INGOT_KERNELS_CUDA_TILE_SCALES_H
#define INGOT_KERNELS_CUDA_TILE_SCALES_H

#include "pieces.h"

FUNCTION uint units_of(const piece (&rows)[2], float2 factors) {
    return round_pair(rows[0].unit * factors.x, rows[1].unit * factors.y);
}

/* What takes `bias` from codes with this scale. Those of row g + 8 are `raised` times too large. */
FUNCTION half2 bias_offset(half2 scale, uint bias, uint raised = 1) {
    return __hmul2(scale, as_halves(BOTH_HALVES(0x8000) | bias | bias * raised << 16));
}

/* Turns a slab's codes into weights. */
FUNCTION void scale_codes(uint (&words)[SLAB_WORDS], half2 scale, half2 offset) {
    EACH (i, SLAB_WORDS) {
        const half2 code = as_halves(words[i]);
        words[i] = as_bits(i % 2 ? __hfma2(code, __high2half2(scale), __high2half2(offset))
                                 : __hfma2(code, __low2half2(scale), __low2half2(offset)));
    }
}

/* One more than each half's bits in the even `mask`. The bits of 1025 make that 1024 + itself. */
FUNCTION half2 odd_scales(uint bits, uint mask) {
    const uint raised = mask_or(bits, BOTH_HALVES(mask), BOTH_HALVES(0x6401));
    return __hsub2(as_halves(raised), __float2half2_rn(1024));
}

/* The low half of an even lane's word, and above it that of its neighbour's. */
FUNCTION uint halves_of_pair(uint word) {
    return __byte_perm(__shfl_sync(~0u, word, 0, 2), __shfl_sync(~0u, word, 1, 2), 0x5410);
}

/* A minimum is read four bits up, and neither row's is raised. */
FUNCTION void pack_both_units(byte *to, const piece (&rows)[2], float2 factors) {
    element<uint2>(to, lane_index() / 4) = {
        units_of(rows, factors),
        round_pair(rows[0].min_unit * factors.x / -16, rows[1].min_unit * factors.x / -16)};
}

/* A pair for each so many COLUMNS. */
template <uint SLABS, uint COLUMNS = 32>
struct unit_scales {
    static constexpr uint BYTES = SLABS * SLAB_COLUMNS / COLUMNS * 8 * 4, REACH = 1, SHARERS = 2;
    const byte *units;

    static METHOD uint place_of(uint slab) {
        return COLUMNS == 32 ? 16 * slab + lane_index() / 2
                             : slab * SLAB_COLUMNS / COLUMNS * 8 + lane_index() / 4;
    }

    static METHOD void pack(byte *to, const piece (&pieces)[SLABS][2], float2 factors) {
        EACH (slab, SLABS) element<uint>(to, place_of(slab)) = units_of(pieces[slab], factors);
    }

    METHOD unit_scales(const byte *from) : units(from) {}
    METHOD half2 scale(uint slab) const { return element<half2>(units, place_of(slab)); }
    METHOD half2 offset(uint) const { return {}; }
};

/* Q4_1's and Q5_1's: for each 32 columns, a pair of units and one of offsets. */
struct offset_scales {
    static constexpr uint BYTES = BLOCK_SLABS * 16 * 8, REACH = 1, SHARERS = 2;
    const byte *pairs;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        const float factor = factors.x * SUBNORMAL;
        EACH (slab, BLOCK_SLABS) {
            const piece(&rows)[2] = pieces[slab];
            element<uint2>(to, 16 * slab + lane_index() / 2) = {
                units_of(rows, factors),
                round_pair(rows[0].min_unit * factor, rows[1].min_unit * factor)};
        }
    }

    METHOD offset_scales(const byte *from) : pairs(from) {}
    METHOD uint2 words(uint slab) const {
        return element<uint2>(pairs, 16 * slab + lane_index() / 2);
    }
    METHOD half2 scale(uint slab) const { return as_halves(words(slab).x); }
    METHOD half2 offset(uint slab) const { return as_halves(words(slab).y); }
};

/* Q4_K's and Q5_K's. Each half of a slab's word is [min:6 scale:6 spare:4], and the fourth slab's
 * bits lie in the spare ones of the other three. The units follow. */
struct paired_scales {
    static constexpr uint UNITS_AT = 3 * 16 * 4, BYTES = UNITS_AT + 8 * 8, REACH = 64, SHARERS = 2;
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
        pack_both_units(to + UNITS_AT, pieces[0], factors);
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

    /* Lanes may ask for different slabs, and an index would move the words to memory. */
    METHOD uint fields(uint slab) const {
        return slab / 2 ? (slab % 2 ? words[3] : words[2]) : (slab % 2 ? words[1] : words[0]);
    }

    /* The bits of 64 make the field 64 + scale. */
    METHOD half2 scale(uint slab) const {
        const uint raised = mask_or(fields(slab), BOTH_HALVES(0x3f0), BOTH_HALVES(0x5400));
        return __hfma2(as_halves(raised), unit, __hmul2(unit, __float2half2_rn(-64)));
    }

    METHOD half2 offset(uint slab) const {
        return __hmul2(as_halves(fields(slab) >> 6 & BOTH_HALVES(0x3f0)), min_unit);
    }
};

/* Q6_K's: each lane's eight scales, plus 128, and then the units. */
struct signed_scales {
    static constexpr uint UNITS_AT = 8 * WARP_THREADS, BYTES = UNITS_AT + 8 * 4, REACH = 128,
                          SHARERS = 1;
    uint2 bytes;
    half2 unit;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        EACH (i, 2 * BLOCK_SLABS) to[8 * lane_index() + i] = pieces[i / 2][i % 2].scale + 128;
        element<uint>(to + UNITS_AT, lane_index() / 4) = units_of(pieces[0], factors);
    }

    METHOD signed_scales(const byte *from)
        : bytes(element<uint2>(from, lane_index())),
          unit(element<half2>(from + UNITS_AT, lane_index() / 4)) {}

    METHOD half2 scale(uint slab) const {
        return __hmul2(signed_pair(slab / 2 ? bytes.y : bytes.x, slab % 2), unit);
    }

    METHOD half2 offset(uint) const { return {}; }
};

/* Scales with FRACTION_BITS, that SHARERS lanes have in common, keep a byte of each half: MXFP4's
 * the top one, and NVFP4's the one after the sign. */
template <uint LANES, uint FRACTION_BITS>
struct byte_scales {
    static constexpr uint SHARERS = LANES;
    static constexpr uint BYTES = 8 * WARP_THREADS / SHARERS, REACH = 1, SHIFT = FRACTION_BITS > 2;
    uint2 bytes;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        EACH (slab, BLOCK_SLABS) {
            element<unsigned short>(to, lane_index() / SHARERS * BLOCK_SLABS + slab) =
                __byte_perm(units_of(pieces[slab], factors) << SHIFT, 0, 0x31);
        }
    }

    METHOD byte_scales(const byte *from) : bytes(element<uint2>(from, lane_index() / SHARERS)) {}

    METHOD half2 scale(uint slab) const {
        const uint word = slab / 2 ? bytes.y : bytes.x;
        return as_halves(__byte_perm(word, 0, slab % 2 ? 0x3424 : 0x1404) >> SHIFT);
    }

    METHOD half2 offset(uint) const { return {}; }
};

/* Q2_K's. Each half of a lane's two words is [min:4 scale:4] for two slabs. The units follow. */
struct nibble_scales {
    static constexpr uint UNITS_AT = 8 * WARP_THREADS, BYTES = UNITS_AT + 8 * 8, REACH = 16,
                          SHARERS = 1;
    uint2 words, units;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        EACH (i, 2 * BLOCK_SLABS) {
            const piece &p = pieces[i / 4 * 2 + i % 2][i / 2 % 2];
            to[8 * lane_index() + i] = p.min << 4 | p.scale;
        }
        pack_both_units(to + UNITS_AT, pieces[0], factors);
    }

    METHOD nibble_scales(const byte *from)
        : words(element<uint2>(from, lane_index())),
          units(element<uint2>(from + UNITS_AT, lane_index() / 4)) {}

    METHOD uint fields(uint slab) const { return (slab / 2 ? words.y : words.x) >> slab % 2 * 8; }

    /* The bits of 16 make the field 16 + scale. */
    METHOD half2 scale(uint slab) const {
        const uint raised = mask_or(fields(slab) << 6, BOTH_HALVES(0x3c0), BOTH_HALVES(0x4c00));
        const half2 unit = as_halves(units.x);
        return __hfma2(as_halves(raised), unit, __hmul2(unit, __float2half2_rn(-16)));
    }

    METHOD half2 offset(uint slab) const {
        return __hmul2(as_halves(fields(slab) & BOTH_HALVES(0xf0)), as_halves(units.y));
    }
};

/* Scales from -32 to 31, plus 32, that SHARERS lanes have in common: a word of low nibbles for each
 * such team, then 16 bits of their tops, then the units. */
template <uint LANES>
struct six_bit_scales {
    static constexpr uint SHARERS = LANES;
    static constexpr uint TOPS_AT = 4 * WARP_THREADS / SHARERS, UNITS_AT = TOPS_AT / 2 * 3;
    static constexpr uint BYTES = UNITS_AT + 8 * 4, REACH = 32;
    uint lows, tops;
    half2 unit;

    static METHOD void pack(byte *to, const piece (&pieces)[BLOCK_SLABS][2], float2 factors) {
        uint lows = 0, tops = 0;
        EACH (i, 2 * BLOCK_SLABS) {
            const uint field = pieces[i % BLOCK_SLABS][i / BLOCK_SLABS].scale + 32;
            lows |= field % 16 << 4 * i;
            tops |= field / 16 << 2 * i;
        }
        element<uint>(to, lane_index() / SHARERS) = lows;
        element<unsigned short>(to + TOPS_AT, lane_index() / SHARERS) = tops;
        element<uint>(to + UNITS_AT, lane_index() / 4) = units_of(pieces[0], factors);
    }

    METHOD six_bit_scales(const byte *from)
        : lows(element<uint>(from, lane_index() / SHARERS)),
          tops(__byte_perm(element<unsigned short>(from + TOPS_AT, lane_index() / SHARERS), 0,
                           0x4140)
               << 4),
          unit(element<half2>(from + UNITS_AT, lane_index() / 4)) {}

    /* The bits of 1024 make the field 1024 + itself. */
    METHOD half2 scale(uint slab) const {
        const uint low = mask_or(lows >> 4 * slab, BOTH_HALVES(15), BOTH_HALVES(0x6400));
        const uint raised = mask_or(tops >> 2 * slab, BOTH_HALVES(0x30), low);
        return __hmul2(__hsub2(as_halves(raised), __float2half2_rn(1024 + 32)), unit);
    }

    METHOD half2 offset(uint) const { return {}; }
};

#endif
