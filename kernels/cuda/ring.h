/* A warp's stream of tiles. On Hopper they are fetched ahead into a ring of its own in
 * shared memory, so that no warp waits for another, and fetching starts before the inputs exist. */
#ifndef INGOT_KERNELS_CUDA_RING_H
#define INGOT_KERNELS_CUDA_RING_H

#include "relay.h"
#include "tiles.h"

/* Runs of bytes, from two sequences in turn. */
struct run_cursor {
    address next, following;
    uint stride, run_bytes; /* within a sequence */
    uint runs, taken = 0;

    METHOD void skip(address bytes) { next += bytes, following += bytes; }

    METHOD void advance(uint bytes) {
        taken += bytes;
        if (taken < run_bytes) return;
        const address later = next + stride;
        next = following, following = later, taken = 0, runs--;
    }
};

#if IS_HOPPER
/* One for each slot, and then one that says when the kernel's inputs exist. */
FUNCTION slot_barrier *barriers_of(uint warp) {
    __shared__ slot_barrier barriers[MAX_WARPS][MAX_RING_SLOTS + 1];
    return barriers[warp];
}
#endif

template <bool IS_READ_ONCE, class Cursor = run_cursor>
struct tile_ring {
    Cursor cursor;

#if IS_HOPPER
    uint memory_at, slots, requested = 0, slot = 0, phase = 0;
    slot_barrier *barriers;

    static METHOD uint slot_bytes(uint bytes) {
        return divide_up(bytes, RING_ALIGNMENT) * RING_ALIGNMENT;
    }

    METHOD tile_ring(const tiled_matrix &matrix, Cursor runs, uint rings_at, uint ring_bytes)
        : cursor(runs), slots(matrix.slots) {
        const uint warp = warp_index();
        barriers = barriers_of(warp);
        memory_at = rings_at + warp * ring_bytes;
        if (is_elected()) start_barriers<MAX_RING_SLOTS + 1>(barriers);
        __syncwarp();
    }

    METHOD void start(uint bytes) { request(requested++, bytes); }

    METHOD void fill(uint bytes) {
#pragma unroll 1
        while (requested < slots) request(requested++, bytes);
    }

    /* Fills the ring a tile at a time until the kernel's inputs exist. If every warp asked for all
     * at once, the kernel before would wait several microseconds for each of its last loads. The
     * first warp does ask for all, so as to wait for the inputs and tell the others. The group must
     * have met since the rings were made. A ring that has not started stays empty.
     *
     * With a row of a `relay`, the wait is only for that to begin. */
    METHOD void await_inputs(uint bytes, address relay = ABSENT, uint width = 0) {
        slot_barrier *inputs = barriers_of(0) + MAX_RING_SLOTS;
        const bool is_first = barriers == barriers_of(0);
#pragma unroll 1
        while (requested && requested < slots && cursor.runs) {
            if (is_first || has_flipped(inputs) || flips_soon(barriers + requested - 1))
                request(requested++, bytes);
        }
        if (relay == ABSENT) {
            AWAIT_INPUTS();
        } else {
            is_first ? await_first_words(relay, width) : await_phase(inputs, 0);
        }
        if (!threadIdx.x) arrive(inputs);
    }

    METHOD void request(uint into, uint bytes) {
        if (!cursor.runs) return;
        if (is_elected()) {
            expect_bytes(barriers + into, bytes);
            copy_bulk<IS_READ_ONCE>(shared_memory + memory_at + into * slot_bytes(bytes),
                                    cursor.next + cursor.taken, bytes, barriers + into);
        }
        cursor.advance(bytes);
    }

    METHOD const byte *acquire(uint bytes) {
        await_phase(barriers + slot, phase);
        return shared_memory + memory_at + slot * slot_bytes(bytes);
    }

    /* A load from the slot may still be waiting its turn, and the copy engine can overtake it. */
    METHOD void release(uint bytes) {
        if (cursor.runs) order_before_engines();
        __syncwarp();
        request(slot, bytes);
        if (++slot == slots) slot = 0, phase ^= 1;
    }
#else
    METHOD tile_ring(const tiled_matrix &, Cursor runs, uint, uint) : cursor(runs) {}
    METHOD void start(uint) {}
    METHOD void fill(uint) {}
    METHOD void await_inputs(uint, address = ABSENT, uint = 0) {}

    /* A line for each lane covers the tile after this one. */
    METHOD const byte *acquire(uint bytes) {
        const address tile = cursor.next + cursor.taken;
        const uint line = 128 * lane_index();
        cursor.advance(bytes);
        if (cursor.runs && line < bytes) prefetch_line(cursor.next + cursor.taken + line);
        return GLOBAL(byte, tile);
    }

    METHOD void release(uint) {}
#endif

    /* Calls use(tile, its slab, the block's slab) for each slab of the next block. */
    template <class Tile, class Use>
    METHOD void take_block(Use use) {
        EACH (i, BLOCK_SLABS / Tile::SLABS) {
            const Tile tile(acquire(Tile::BYTES));
            EACH (slab, Tile::SLABS) use(tile, slab, i * Tile::SLABS + slab);
            release(Tile::BYTES);
        }
    }
};

template <class Tile>
struct tile_tag {
    typedef Tile type;
};

#define USE_FORMAT(name, id, slabs, bytes)                                    \
    case id:                                                                  \
        if constexpr (FORMATS & FORMAT_BIT(id)) use(tile_tag<name##_tile>()); \
        break;

template <address FORMATS = ALL_FORMATS, class Use>
FUNCTION void with_format(uint format, Use use) {
    switch (format) { TILE_FORMATS(USE_FORMAT) }
}

FUNCTION address block_address(const tiled_matrix &matrix, uint stacked, uint row_tile, uint blocks,
                               uint block) {
    const uint row_tiles = divide_up(matrix.rows, WARP_ROWS);
    return bytes_on(matrix.tiles, (stacked * row_tiles + row_tile) * blocks + block,
                    matrix.block_bytes);
}

/* Warps past the last row repeat it, so that all of a group take the same steps. */
FUNCTION uint tile_at_row(const tiled_matrix &matrix, uint row) {
    return least(row, matrix.rows - 1) / WARP_ROWS;
}

/* The part that a group of an ungated product works on. */
FUNCTION uint part_of_group(const tiled_matrix *parts, uint count, uint group) {
    uint part = 0;
    while (part + 1 < count && parts[part + 1].first_group <= group) part++;
    return part;
}

#endif
