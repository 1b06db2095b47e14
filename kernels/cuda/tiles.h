/* The formats of weights on the device, each with its packer and its decoder.
 *
 * Of a slab, lane 4g + t decodes piece t of rows g and g + 8, into 16 words: word 2u + r is weights
 * 2u and 2u + 1 of row g + 8r. The inputs are ordered to match.
 *
 * A code is used as it stands, as the F16 subnormal code × 2^-24, so a pair of weights costs one
 * mask and one multiply-add. To keep the products in F16's range, a matrix is multiplied by a
 * power of two, its `factor`, which brings the greatest piece_bound just under 2^15.
 *
 * A format whose BYTES_RAISED is not 0 can also give its codes as bytes, as in tile_codes.h, and
 * apart from their scales, which SHARERS lanes have in common. See byte_product.h. */
#ifndef INGOT_KERNELS_CUDA_TILES_H
#define INGOT_KERNELS_CUDA_TILES_H

#include <cuda_fp8.h>

#include "grid_tile.h"
#include "ternary_tiles.h"

/* The slabs' codes, which are values plus a bias, and then the scales. */
template <class Codes, class Scales, uint TILE_SLABS, int CODE_BIAS>
struct coded_tile {
    static constexpr uint SLABS = TILE_SLABS, BYTES = SLABS * Codes::BYTES + Scales::BYTES;
    static constexpr uint REACH = Scales::REACH, SHARERS = Scales::SHARERS, BIAS = CODE_BIAS;
    static constexpr uint RAISED = Codes::RAISED, BYTES_RAISED = Codes::BYTES_RAISED;
    const byte *tile;
    const Scales scales;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        piece pieces[SLABS][2];
        EACH (slab, SLABS) {
            EACH (row, 2) pieces[slab][row] = source.codes(slab, row);
            Codes::pack(to + slab * Codes::BYTES, pieces[slab], BIAS);
        }
        Scales::pack(to + SLABS * Codes::BYTES, pieces, {factor, factor / RAISED});
    }

    METHOD coded_tile(const byte *from) : tile(from), scales(from + SLABS * Codes::BYTES) {}

    METHOD half2 scale(uint slab) const { return scales.scale(slab); }

    METHOD half2 offset(uint slab) const {
        return BIAS ? bias_offset(scale(slab), BIAS, RAISED) : scales.offset(slab);
    }

    METHOD void read_bytes(uint slab, uint (&codes)[SLAB_QUADS]) const {
        Codes::read_bytes(tile + slab * Codes::BYTES, codes);
    }

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        const half2 own_scale = scale(slab), own_offset = offset(slab);
        Codes::read(tile + slab * Codes::BYTES, weights);
        scale_codes(weights, own_scale, own_offset);
    }
};

typedef coded_tile<sign_codes, unit_scales<4, 128>, 4, 1> q1_0_tile;
typedef coded_tile<plane_codes<2>, unit_scales<4, 64>, 4, 1> q2_0_tile;
typedef coded_tile<plane_codes<2>, unit_scales<4, 256>, 4, 1> tq2_0_tile;
typedef coded_tile<plane_codes<4>, offset_scales, 4, 0> q4_1_tile;
typedef coded_tile<plane_codes<4, 1>, offset_scales, 4, 0> q5_1_tile;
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
typedef coded_tile<fp4_codes, byte_scales<2, 0>, 4, 0> mxfp4_tile;
typedef coded_tile<fp4_codes, byte_scales<1, 3>, 4, 0> nvfp4_tile;

/* For each step, each lane's four words. */
struct f16_tile {
    static constexpr uint SLABS = 1, BYTES = WARP_ROWS * SLAB_ROW_BYTES, REACH = 1,
                          BYTES_RAISED = 0;
    const byte *tile;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float factor) {
        EACH (row, 2) {
            const float_piece weights = source.floats(0, row);
            EACH (pair, 8) {
                element<uint>(to,
                              4 * (pair / 2 * WARP_THREADS + lane_index()) + pair % 2 * 2 + row) =
                    round_pair(weights.at[2 * pair] * factor, weights.at[2 * pair + 1] * factor);
            }
        }
    }

    METHOD f16_tile(const byte *from) : tile(from) {}

    METHOD void decode(uint, uint (&weights)[SLAB_WORDS]) const {
        EACH (step, SLAB_STEPS) {
            const uint4 words = element<uint4>(tile, step * WARP_THREADS + lane_index());
            EACH (i, 4) weights[4 * step + i] = word_of_four(words, i);
        }
    }
};

/* For each slab and row, each lane's piece. These are exact in F16, so the factor is 1. */
struct f8_e4m3_tile {
    static constexpr uint SLABS = 2, BYTES = SLABS * WARP_ROWS * SLAB_COLUMNS, REACH = 1,
                          BYTES_RAISED = 0;
    const byte *tile;

    template <class Source>
    static METHOD void pack(byte *to, const Source &source, float) {
        EACH (i, 2 * SLABS) {
            const float_piece weights = source.floats(i / 2, i % 2);
            EACH (j, PIECE_WEIGHTS) {
                to[PIECE_WEIGHTS * (i * WARP_THREADS + lane_index()) + j] =
                    __nv_cvt_float_to_fp8(weights.at[j], __NV_SATFINITE, __NV_E4M3);
            }
        }
    }

    METHOD f8_e4m3_tile(const byte *from) : tile(from) {}

    METHOD void decode(uint slab, uint (&weights)[SLAB_WORDS]) const {
        EACH (row, 2) {
            const uint4 bytes =
                element<uint4>(tile, (2 * slab + row) * WARP_THREADS + lane_index());
            EACH (pair, 8) {
                const uint two = word_of_four(bytes, pair / 2) >> pair % 2 * 16;
                weights[2 * pair + row] = as_bits(__nv_cvt_fp8x2_to_halfraw2(two, __NV_E4M3));
            }
        }
    }
};

#define CHECK_FORMAT(name, type, slabs, bytes) \
    static_assert(name##_tile::SLABS == slabs && name##_tile::BYTES == bytes);
TILE_FORMATS(CHECK_FORMAT)

#define CHECK_TYPE(upper, lower, id, weights, bytes, has_minimums, is_paired) \
    static_assert(lower##_tile::BYTES * weights ==                            \
                  WARP_ROWS * lower##_tile::SLABS * SLAB_COLUMNS * bytes);
BLOCK_TYPES(CHECK_TYPE)

#define REACH_OF_FORMAT(name, id, slabs, bytes) type == id ? name##_tile::REACH:

/* The greatest number that a piece's scaling holds, before the factor. */
FUNCTION float piece_bound(uint type, const piece &p) {
    const uint reach = TILE_FORMATS(REACH_OF_FORMAT) 0;
    return fmaxf(fabsf(p.unit) * reach, fabsf(p.min_unit) / 16);
}

#endif
