/* The columns that one warp of a narrow product takes, and their way into shared memory. */
#ifndef INGOT_KERNELS_CUDA_INPUT_RUN_H
#define INGOT_KERNELS_CUDA_INPUT_RUN_H

#include "byte_product.h"
#include "relay.h"

/* A warp's place in the product. */
struct narrow_place {
    uint part, first_tile, row_tiles; /* the group's */
    uint member;                      /* of the team that shares a row tile */
    uint head;                        /* or its expert's rank among the token's */
    uint first_block, blocks;
    uint own_tile; /* the first, after which each team skips the others' */

    METHOD narrow_place(const narrow_arguments &a) {
        part = a.output.is_gated ? 0 : part_of_group(a.parts, a.part_count, blockIdx.x);
        first_tile = (blockIdx.x - a.parts[part].first_group) * a.row_tiles;
        row_tiles = least(a.row_tiles, divide_up(a.parts[part].rows, WARP_ROWS) - first_tile);
        const uint warp = warp_index();
        own_tile = quotient(warp, a.team);
        member = warp - own_tile * a.team.value;
        const uint rank = quotient(member, a.runs);
        head = blockIdx.y + rank;
        first_block = (member - rank * a.runs.value) * a.run_blocks;
        blocks = least(a.run_blocks, a.blocks - first_block);
    }
};

#define IF_IT_TAKES_BYTES(name, id, slabs, bytes) \
    (multiplies_bytes<name##_tile> ? FORMAT_BIT(id) : 0) |
constexpr address BYTE_FORMATS = TILE_FORMATS(IF_IT_TAKES_BYTES) 0;

/* The warp's run of the input in shared memory, as halves or as byte_blocks. */
struct input_run {
    static constexpr int STEP = 4 * WARP_THREADS, HELD = NORMED_RUN_BLOCKS * BLOCK_COLUMNS / STEP;
    address source;
    byte *memory;
    int width; /* from this lane's first column */
    uint blocks;
    bool as_bytes, is_relayed;

    METHOD input_run(const narrow_arguments &a, const narrow_place &place) {
        const uint column = place.first_block * BLOCK_COLUMNS + 4 * lane_index();
        source = floats_on(row_at(a.input.source, blockIdx.z, a.input.stride),
                           place.head * a.input.head_stride + column);
        memory = shared_memory + a.inputs_at + warp_index() * a.run_blocks * NARROW_BLOCK_BYTES;
        width = least(a.input.width, (place.first_block + place.blocks) * BLOCK_COLUMNS) - column;
        blocks = place.blocks;
        as_bytes = BYTE_FORMATS >> a.parts[place.part].format & 1;
        is_relayed = IS_HOPPER && a.has_relayed_input;
    }

    /* These three are of the lane's four i, counting from a block. */
    METHOD bool has(int block, int i) const { return block * BLOCK_COLUMNS + i * STEP < width; }

    static METHOD address place_in(address from, int block, int i) {
        return floats_on(from, block * BLOCK_COLUMNS) + 4 * i * STEP;
    }

    METHOD float4 load(address from, int block, int i) const {
        return load_if<true>(has(block, i), place_in(from, block, i));
    }

    template <uint COUNT>
    METHOD void read(int block, float4 (&x)[COUNT]) const {
        EACH (i, COUNT) x[i] = load(source, block, i);
        if (!is_relayed) return;
        await_rest(
            x, [&](int i) { return has(block, i); },
            [&](int i) { return place_in(source, block, i); });
    }

    /* Block `first`, and up to NORMED_RUN_BLOCKS in all. Only halves are scaled. */
    METHOD void put(uint first, const float4 *x, float scale) const {
#if __CUDA_ARCH__ >= 800
        if (as_bytes) {
            EACH (i, NORMED_RUN_BLOCKS) {
                if (!i || first + i < blocks) ((byte_block *)memory)[first + i].fill(x + 2 * i);
            }
            return;
        }
#endif
        EACH (i, HELD) {
            const uint2 four = {round_pair(x[i].x * scale, x[i].y * scale),
                                round_pair(x[i].z * scale, x[i].w * scale)};
            if (first + i / 2 < blocks)
                element<uint2>(memory + 2 * (first * BLOCK_COLUMNS + i * STEP), lane_index()) =
                    four;
        }
    }

    /* These two call await() for the input, and return what undoes any scaling but INPUT_SCALE. */
    template <class Await>
    METHOD float convert_plain(Await await) const {
        await();
#pragma unroll 1
        for (uint first = 0; first < blocks; first += 2 * NORMED_RUN_BLOCKS) {
            float4 x[2 * HELD];
            read(first, x);
            put(first, x, INPUT_SCALE);
            if (first + NORMED_RUN_BLOCKS >= blocks) break;
            put(first + NORMED_RUN_BLOCKS, x + HELD, INPUT_SCALE);
        }
        return 1;
    }

    template <class Await>
    METHOD float convert_normed(const narrow_arguments &a, const narrow_place &place,
                                Await await) const {
        const address gains =
            floats_on(a.input.gain, place.first_block * BLOCK_COLUMNS + 4 * lane_index());
        float4 x[HELD], gain[HELD];
        float parts[HELD];
        EACH (i, HELD) gain[i] = a.input.gain ? load(gains, 0, i) : float4{1, 1, 1, 1};
        await();
        read(0, x);
        EACH (i, HELD) {
            parts[i] = x[i].x * x[i].x + x[i].y * x[i].y + x[i].z * x[i].z + x[i].w * x[i].w;
            x[i] = {x[i].x * gain[i].x, x[i].y * gain[i].y, x[i].z * gain[i].z, x[i].w * gain[i].w};
        }
        const float squares = warp_sum((parts[0] + parts[1]) + (parts[2] + parts[3]));
        const float scale = as_bytes ? INPUT_SCALE : NORMED_RUN_LENGTH * rsqrtf(squares + 1e-30f);
        put(0, x, scale);
        if (!lane_index() && !place.own_tile) element<float>(shared_memory, place.member) = squares;
        return __fdividef(INPUT_SCALE, scale);
    }
};

#endif
