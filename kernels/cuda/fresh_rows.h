/* ROPE_STORE within attention, for short spans. A group makes its own queries, and the keys and
 * values that the step adds to its span. All that can be is worked out before the inputs exist. */
#ifndef INGOT_KERNELS_CUDA_FRESH_ROWS_H
#define INGOT_KERNELS_CUDA_FRESH_ROWS_H

#include "pages.h"
#include "query_tile.h"
#include "relay.h"

#include "../gpu/rope_store.h"

/* One head of one token. By `index`, they are a tile's queries, and then a key and a value for each
 * token of the span so far. The first slice of the tile with a token's first query stores those. */
struct fresh_row {
    address source, gain, cached = ABSENT;
    uint index, width, rope_width, position, type = KERNEL_F16;
    float epsilon, scale = 1;
    bool is_query, is_value = false;

    METHOD fresh_row(const flash_arguments &a, const rope_store_arguments &store,
                     const query_tile &tile, uint own)
        : index(own),
          width(store.key_width),
          rope_width(store.rope_width),
          is_query(own < tile.rows) {
        if (is_query) {
            const address token = row_at(store.q, tile.token_of(a, index), store.q_stride);
            source = row_at(token, tile.head_of(a, index), store.q_head_stride);
            gain = store.q_gain, epsilon = store.q_epsilon, scale = a.scale;
            position = tile.position_of(a, index);
            return;
        }
        const uint in_span = (index - tile.rows) / 2, token = tile.span_first + in_span;
        is_value = (index - tile.rows) % 2;
        if (is_value) {
            source =
                row_at(row_at(store.v, token, store.v_stride), tile.kv_head, store.v_head_stride);
            gain = store.v_gain, epsilon = store.v_epsilon, rope_width = 0;
        } else {
            source =
                row_at(row_at(store.k, token, store.k_stride), tile.kv_head, store.k_head_stride);
            gain = store.k_gain, epsilon = store.k_epsilon;
        }
        const cached_rows rows = is_value ? a.values : a.keys;
        width = rows.width, type = rows.type, position = tile.span_position + in_span;
        if (!tile.first_column && in_span * a.sharers.value >= tile.first_row)
            cached = tile.head_at(a, position) +
                     (rows.at + position % KERNEL_PAGE_TOKENS * rows.row_bytes);
    }
};

/* Good to a millionth, which is plenty for F16. Whole turns come off in two steps, since hardware
 * sines lose the phase of a large angle. */
FUNCTION rotation quick_rotation_by(float angle) {
    const float turns = rintf(angle * 0.15915494f);
    const float rest = fmaf(turns, 1.7484555e-7f, fmaf(turns, -6.2831855f, angle));
    return {__cosf(rest), __sinf(rest)};
}

/* Four columns, each of which becomes own × itself + crossed × its partner. Partners are
 * neighbours, or else the four from `partner`. */
struct turned_four {
    uint column, partner;
    float own[4], crossed[4];

    METHOD bool has_neighbours() const { return partner == column; }

    METHOD float partner_of(uint i, float4 itself, float4 other) const {
        return has_neighbours() ? float_of_four(itself, i ^ 1) : float_of_four(other, i);
    }

    METHOD void prepare(const rope_store_arguments &a, const fresh_row &row, uint first) {
        const bool turns = first < row.rope_width, are_apart = turns && a.halves;
        const uint pairs = row.rope_width / 2;
        column = first, partner = !are_apart      ? first
                                  : first < pairs ? first + pairs
                                                  : first - pairs;
        const uint pair = are_apart ? least(column, partner) : column / 8 * 4;
        const float4 frequencies = load_if<true>(turns, floats_on(a.frequencies, pair));
        float4 gains[2];
        EACH (i, 2)
            gains[i] = load_if<true>(row.gain && column < row.width,
                                     floats_on(row.gain, i ? partner : column));
        if (!row.gain) gains[0] = gains[1] = {1, 1, 1, 1};
        const float scale = turns ? row.scale * a.magnitude : row.scale;
        EACH (i, 4) {
            const float shared = column % 8 ? float_of_four(frequencies, 2 + i / 2)
                                            : float_of_four(frequencies, i / 2);
            const rotation turn = quick_rotation_by(
                row.position * (are_apart ? float_of_four(frequencies, i) : shared));
            const bool is_second = are_apart ? partner < column : i % 2;
            own[i] = turn.cosine * scale * float_of_four(gains[0], i);
            crossed[i] =
                (is_second ? turn.sine : -turn.sine) * scale * partner_of(i, gains[0], gains[1]);
        }
    }
};

/* Eight columns of a row, as a cache of its type will give them back. */
struct fresh_unit {
    uint halves[4];
    uint scale, codes[2]; /* of a block, as stored */

    /* For a whole warp, in which each four lanes have a block. */
    METHOD void round_to_block(const float (&x)[8], bool is_bytes) {
        uint extreme = 0;
        EACH (i, 8) extreme = max(extreme, extreme_of(x[i]));
        EACH (i, 2) extreme = max(extreme, __shfl_xor_sync(~0u, extreme, 1 << i));
        const block_rounding rounding = rounding_for(extreme, is_bytes);
        scale = rounding.scale;
        int whole[8];
        EACH (i, 8) whole[i] = code_of(rounding, x[i]);
        EACH (i, 2) {
            const int *four = whole + 4 * i;
            codes[i] = __byte_perm(__byte_perm(four[0], four[1], 0x40),
                                   __byte_perm(four[2], four[3], 0x40), 0x5410);
            const uint biased = is_bytes ? codes[i] ^ 0x80808080 : codes[i] + 0x78787878;
            EACH (j, 2)
                halves[2 * i + j] =
                    as_bits(__hmul2(signed_pair(biased, j), __low2half2(as_halves(scale))));
            const uint later = __shfl_xor_sync(~0u, codes[i], 2);
            if (!is_bytes) codes[i] |= later << 4;
        }
    }

    /* For a whole warp. */
    METHOD fresh_unit(const float (&x)[8], uint type, bool any_is_block) {
        if (any_is_block) round_to_block(x, type == KERNEL_Q8_0);
        if (type == KERNEL_F16)
            EACH (i, 4) halves[i] = round_pair(x[2 * i], x[2 * i + 1]);
    }

    METHOD uint4 all_halves() const { return {halves[0], halves[1], halves[2], halves[3]}; }

    METHOD void store(address row, uint unit, uint type) const {
        if (type == KERNEL_F16) {
            GLOBAL(uint4, row)[unit] = all_halves();
            return;
        }
        const bool is_bytes = type == KERNEL_Q8_0;
        const address block =
            bytes_on(row, unit / 4,
                     is_bytes ? block_pair<true>::BLOCK_BYTES : block_pair<false>::BLOCK_BYTES);
        if (unit % 4 == 0) STORE_U16(block, 0, scale);
        if (!is_bytes && unit % 4 >= 2) return;
        EACH (i, 4) STORE_U16(block, 1 + unit % 4 * 4 + i, codes[i / 2] >> i % 2 * 16);
    }
};

/* A lane's units of a fresh row of up to SLABS slabs, whose columns past its width become zeros. */
template <uint SLABS>
struct fresh_part {
    static constexpr uint TEAM = SLABS == 1 ? 8 : 16, UNITS = 8 * SLABS / TEAM, NOWHERE = ~0u;
    turned_four fours[2 * UNITS];
    uint places[UNITS]; /* in shared memory, or NOWHERE */
    bool is_wanted;

    static METHOD uint unit_of(uint i) { return i * TEAM + threadIdx.x % TEAM; }

    /* place_of(unit) may be null. */
    template <class Place>
    METHOD void prepare(const rope_store_arguments &store, const fresh_row &row, bool wanted,
                        Place place_of) {
        is_wanted = wanted;
        EACH (i, 2 * UNITS) {
            fours[i].prepare(store, row, 8 * unit_of(i / 2) + i % 2 * 4);
            pin(fours[i].own), pin(fours[i].crossed);
        }
        EACH (i, UNITS) {
            const byte *place = place_of(unit_of(i));
            places[i] = is_wanted && place ? place - shared_memory : NOWHERE;
        }
        pin(places);
    }

    /* For a whole warp. Awaits the kernel's inputs, or their relay. */
    METHOD void finish(const flash_arguments &a, const fresh_row &row) const {
        const bool any_is_block = __any_sync(~0u, row.type != KERNEL_F16);
        const bool any_is_normed = __any_sync(~0u, row.epsilon >= 0);
        const float share = reciprocal(row.width);
        float4 x[4 * UNITS]; /* each four, and then its partners */
        const auto is_present = [&](uint i) {
            return fours[i / 2].column < row.width && !(i % 2 && fours[i / 2].has_neighbours());
        };
        const auto place = [&](uint i) {
            return floats_on(row.source, i % 2 ? fours[i / 2].partner : fours[i / 2].column);
        };
        if (!a.has_relayed_input) AWAIT_INPUTS();
        EACH (i, 4 * UNITS) x[i] = load_if(is_present(i), place(i));
        if (a.has_relayed_input) await_rest(x, is_present, place);
        float norm = 1;
        if (any_is_normed) {
            float squares = 0;
            EACH (i, 2 * UNITS) squares = add_dot(squares, x[2 * i], x[2 * i]);
            UNROLL for (uint gap = 1; gap < TEAM; gap *= 2) squares +=
                __shfl_xor_sync(~0u, squares, gap);
            if (row.epsilon >= 0) norm = norm_factor(squares * share + row.epsilon);
        }
        EACH (unit, UNITS) {
            float y[8];
            EACH (i, 8) {
                const uint four = 2 * unit + i / 4;
                const turned_four &turned = fours[four];
                y[i] = norm * (turned.own[i % 4] * float_of_four(x[2 * four], i % 4) +
                               turned.crossed[i % 4] *
                                   turned.partner_of(i % 4, x[2 * four], x[2 * four + 1]));
            }
            const fresh_unit rounded(y, row.type, any_is_block);
            if (places[unit] != NOWHERE)
                *(uint4 *)(shared_memory + places[unit]) = rounded.all_halves();
            if (is_wanted && row.cached && 8 * unit_of(unit) < row.width)
                rounded.store(row.cached, unit_of(unit), row.type);
        }
    }
};

#endif
