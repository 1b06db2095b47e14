/* The codes of a slab, in each layout. `read` gives the 16 words of tiles.h, with a code, which is
 * a value plus the format's bias, in each half. Those of row g + 8 are RAISED times too large.
 *
 * `read_bytes` gives 8 words: word 2q + r is codes 4q, 4q + 2, 4q + 1 and 4q + 3 of row g + 8r.
 * There the second row's are BYTES_RAISED times too large. */
#ifndef INGOT_KERNELS_CUDA_TILE_CODES_H
#define INGOT_KERNELS_CUDA_TILE_CODES_H

#include "pieces.h"

FUNCTION int value_of(const piece &p, uint i) {
    return (signed char)(p.values[i / 4] >> i % 4 * 8);
}

/* From the form of read_bytes to that of `read`. */
FUNCTION void widen_codes(const uint (&bytes)[SLAB_QUADS], uint (&codes)[SLAB_WORDS]) {
    EACH (i, SLAB_WORDS)
        codes[i] = __byte_perm(bytes[i / 4 * 2 + i % 2], 0, i / 2 % 2 ? 0x4341 : 0x4240);
}

/* WIDTH bits of each code, from bit FIRST on, in as many words for each lane. Row g + 8 lies four
 * bits up from row g, and is left there. */
template <uint FIRST, uint WIDTH>
struct bit_plane {
    static constexpr uint BYTES = 4 * WARP_THREADS * WIDTH, MASK = BOTH_HALVES((1u << WIDTH) - 1);
    struct alignas(4 * WIDTH) lane_words {
        uint at[WIDTH];
    };

    static METHOD uint place_of(uint pair) { return pair / 2 * WIDTH % 4 + pair % 2 * 8; }

    static METHOD void pack(byte *to, const piece (&rows)[2], int bias) {
        lane_words words = {};
        EACH (i, SLAB_WORDS) {
            const uint pair = i / 2, codes = (value_of(rows[i % 2], 2 * pair) + bias) |
                                             (value_of(rows[i % 2], 2 * pair + 1) + bias) << 16;
            words.at[pair * WIDTH / 8] |= (codes >> FIRST & MASK) << (place_of(pair) + i % 2 * 4);
        }
        element<lane_words>(to, lane_index()) = words;
    }

    static METHOD void read(const byte *from, uint (&codes)[SLAB_WORDS]) {
        const lane_words words = element<lane_words>(from, lane_index());
        EACH (i, SLAB_WORDS) {
            const uint word = words.at[i / 2 * WIDTH / 8], mask = MASK << (FIRST + i % 2 * 4);
            const int down = place_of(i / 2) - FIRST;
            const uint moved = down < 0 ? word << -down : word >> down;
            codes[i] = FIRST ? mask_or(moved, mask, codes[i]) : moved & mask;
        }
    }

    template <bool IS_RAISED>
    static METHOD void read_bytes(const byte *from, uint (&codes)[SLAB_QUADS]) {
        const lane_words words = element<lane_words>(from, lane_index());
        EACH (i, SLAB_QUADS) {
            const uint word = words.at[i / 2 * WIDTH / 4], to = FIRST + (IS_RAISED ? i % 2 * 4 : 0);
            const uint mask = EACH_BYTE((1u << WIDTH) - 1) << to;
            const int down = place_of(i / 2 * 2) + i % 2 * 4 - to;
            const uint moved = down < 0 ? word << -down : word >> down;
            codes[i] = FIRST ? mask_or(moved, mask, codes[i]) : moved & mask;
        }
    }
};

/* A plane of LOW bits, and then one of any HIGH bits above them. */
template <uint LOW, uint HIGH = 0>
struct plane_codes {
    typedef bit_plane<0, LOW> low;
    static constexpr uint BYTES = low::BYTES / LOW * (LOW + HIGH), RAISED = 16;
    static constexpr uint BYTES_RAISED = LOW + HIGH <= 4 ? 16 : 1;

    static METHOD void pack(byte *slab, const piece (&rows)[2], int bias) {
        low::pack(slab, rows, bias);
        if constexpr (HIGH) bit_plane<LOW, HIGH>::pack(slab + low::BYTES, rows, bias);
    }

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        low::read(slab, codes);
        if constexpr (HIGH) bit_plane<LOW, HIGH>::read(slab + low::BYTES, codes);
    }

    static METHOD void read_bytes(const byte *slab, uint (&codes)[SLAB_QUADS]) {
        low::template read_bytes<BYTES_RAISED != 1>(slab, codes);
        if constexpr (HIGH)
            bit_plane<LOW, HIGH>::template read_bytes<BYTES_RAISED != 1>(slab + low::BYTES, codes);
    }
};

/* Q1_0's, which are 0 or 2. */
struct sign_codes : bit_plane<1, 1> {
    static constexpr uint RAISED = 16, BYTES_RAISED = 16;

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        EACH (i, SLAB_WORDS) codes[i] = 0;
        bit_plane::read(slab, codes);
    }

    static METHOD void read_bytes(const byte *slab, uint (&codes)[SLAB_QUADS]) {
        EACH (i, SLAB_QUADS) codes[i] = 0;
        bit_plane::read_bytes<true>(slab, codes);
    }
};

/* For codes that are first read as bytes. */
template <class Codes>
struct widened_codes {
    static constexpr uint RAISED = 1, BYTES_RAISED = 1;

    /* The value of byte i of read_bytes. */
    static METHOD int value_at(const piece (&rows)[2], uint i) {
        return value_of(rows[i / 4 % 2], i / 8 * 4 + i % 2 * 2 + i / 2 % 2);
    }

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        uint bytes[SLAB_QUADS];
        Codes::read_bytes(slab, bytes);
        widen_codes(bytes, codes);
    }
};

/* Each lane's first four words, and then each lane's last four. */
struct byte_codes : widened_codes<byte_codes> {
    static constexpr uint BYTES = 2 * 16 * WARP_THREADS;

    static METHOD void pack(byte *slab, const piece (&rows)[2], int bias) {
        EACH (i, 4 * SLAB_QUADS)
            slab[16 * (i / 16 * WARP_THREADS + lane_index()) + i % 16] = value_at(rows, i) + bias;
    }

    static METHOD void read_bytes(const byte *slab, uint (&codes)[SLAB_QUADS]) {
        EACH (half, 2) {
            const uint4 words = element<uint4>(slab, half * WARP_THREADS + lane_index());
            EACH (i, 4) codes[4 * half + i] = word_of_four(words, i);
        }
    }
};

/* Nibbles that choose among eight values to add, the bytes of ADDED, and eight to take away. All
 * are below 128, so a shuffle whose selector has its top bit set, and repeats the sign, gives zero.
 * The bias is 128. */
struct iq4_codes : widened_codes<iq4_codes> {
    static constexpr address ADDED = 0x7159453526190d01, TAKEN = 0x0a1623314153687f;
    static constexpr uint BYTES = 16 * WARP_THREADS;

    static METHOD uint look_up(address table, uint nibbles) {
        return shuffle_bytes(in_register(table), table >> 32, nibbles);
    }

    static METHOD void pack(byte *slab, const piece (&rows)[2], int) {
        uint words[4] = {};
        EACH (i, 4 * SLAB_QUADS) {
            const int value = value_at(rows, i);
            const address found = value < 0 ? TAKEN : ADDED;
            uint nibble = value < 0 ? 8 : 0;
            for (address rest = found; rest && (rest & 255) != abs(value); rest >>= 8) nibble++;
            /* Padding may have no nibble, but its scale is zero. */
            words[i / 8] |= nibble % 16 << i % 8 * 4;
        }
        element<uint4>(slab, lane_index()) = {words[0], words[1], words[2], words[3]};
    }

    static METHOD void read_bytes(const byte *slab, uint (&codes)[SLAB_QUADS]) {
        const uint4 words = element<uint4>(slab, lane_index());
        EACH (i, SLAB_QUADS) {
            const uint word = word_of_four(words, i / 2), shift = i % 2 * 16;
            codes[i] = look_up(ADDED, word >> shift) + EACH_BYTE(128) -
                       look_up(TAKEN, (word ^ 0x88888888) >> shift);
        }
    }
};

/* Twice an E2M1 number. Its bits stand where a half has its sign and the ends of its exponent and
 * fraction, which makes it FP4_GAIN times a subnormal code, with no bias. A half has room for a
 * second three bits down. The other two lie in the gaps, and a product moves their parts up. */
struct fp4_codes {
    static constexpr uint BYTES = 16 * WARP_THREADS, RAISED = 1, BYTES_RAISED = 0,
                          MASK = BOTH_HALVES(0x8e00);

    static METHOD void pack(byte *slab, const piece (&rows)[2], int) {
        uint words[4] = {};
        EACH (i, SLAB_WORDS) {
            const auto code = [&](uint j) {
                return value_of(rows[i % 2], i / 2 * 2 + j) * FP4_GAIN * SUBNORMAL;
            };
            const uint pair = round_pair(code(0), code(1)), signs = pair & BOTH_HALVES(0x8000),
                       place = i % 4;
            words[i / 4] |=
                (pair ^ signs) >> 3 * place | signs >> (place < 2 ? 3 * place : place - 1);
        }
        element<uint4>(slab, lane_index()) = {words[0], words[1], words[2], words[3]};
    }

    static METHOD void read(const byte *slab, uint (&codes)[SLAB_WORDS]) {
        const uint4 words = element<uint4>(slab, lane_index());
        EACH (i, 4) {
            const uint word = word_of_four(words, i);
            codes[4 * i] = word & MASK;
            codes[4 * i + 1] = word << 3 & MASK;
            codes[4 * i + 2] = (word & BOTH_HALVES(0x4038)) * (1 << 1 | 1 << 6) & MASK;
            codes[4 * i + 3] = (word & BOTH_HALVES(0x2007)) * (1 << 2 | 1 << 9) & MASK;
        }
    }
};

#endif
