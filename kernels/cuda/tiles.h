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

#include "grid_tile.h"

/* The slabs' codes, which are values plus BIAS, and then the scales. */
template <class Codes, class Scales, uint TILE_SLABS, int BIAS>
struct coded_tile {
    static constexpr uint SLABS = TILE_SLABS, BYTES = SLABS * Codes::BYTES + Scales::BYTES;
    static constexpr uint REACH = Scales::REACH;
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

typedef coded_tile<plane_codes<4>, unit_scales<4>, 4, 8> q4_0_tile;
typedef coded_tile<plane_codes<4, 1>, unit_scales<4>, 4, 16> q5_0_tile;
typedef coded_tile<byte_codes, unit_scales<2>, 2, 128> q8_0_tile;
typedef coded_tile<plane_codes<2>, nibble_scales, 4, 0> q2_k_tile;
typedef coded_tile<plane_codes<2, 1>, six_bit_scales<1>, 4, 4> q3_k_tile;
typedef coded_tile<plane_codes<4>, paired_scales, 4, 0> q4_k_tile;
typedef coded_tile<plane_codes<4, 1>, paired_scales, 4, 0> q5_k_tile;
typedef coded_tile<plane_codes<4, 2>, signed_scales, 4, 32> q6_k_tile;
typedef coded_tile<iq4_codes, unit_scales<4>, 4, 128> iq4_nl_tile;
typedef coded_tile<iq4_codes, six_bit_scales<2>, 4, 128> iq4_xs_tile;
typedef coded_tile<fp4_codes, power_scales, 4, 128> mxfp4_tile;

/* For each step, each lane's four words. */
struct f16_tile {
    static constexpr uint SLABS = 1, BYTES = WARP_ROWS * SLAB_ROW_BYTES, REACH = 1;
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

#define REACH_OF_FORMAT(name, id, slabs, bytes) type == id ? name##_tile::REACH:

/* The greatest number that a piece's scaling holds, before the factor. */
FUNCTION float piece_bound(uint type, const piece &p) {
    const uint reach = TILE_FORMATS(REACH_OF_FORMAT) abs(p.scale);
    return fmaxf(fabsf(p.unit) * reach, fabsf(p.min_unit) / 16);
}

#endif
