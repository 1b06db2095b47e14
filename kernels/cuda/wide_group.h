/* What the warps of a product for several tokens have in common: their inputs, and a run of rows.
 */
#ifndef INGOT_KERNELS_CUDA_WIDE_GROUP_H
#define INGOT_KERNELS_CUDA_WIDE_GROUP_H

#include "ring.h"
#include "staged.h"

#if IS_HOPPER
/* Of the inputs' slots, and then one for few.cu's lengths. */
FUNCTION slot_barrier *barrier_of(uint slot) {
    __shared__ slot_barrier barriers[MAX_RING_SLOTS + 1];
    return barriers + slot;
}

FUNCTION uint *finishers_of(uint slot) {
    __shared__ uint finishers[MAX_RING_SLOTS];
    return finishers + slot;
}
#endif

/* Some staged rows of one slab. */
struct staged_run {
    address first;
    uint bytes;

    METHOD staged_run(const wide_arguments &a, uint slab, uint first_row, uint rows)
        : first(bytes_on(a.input, slab * a.input_rows + first_row, SLAB_ROW_BYTES)),
          bytes(divide_up(rows, STAGED_ROW_MULTIPLE) * STAGED_ROW_MULTIPLE * SLAB_ROW_BYTES) {}

    METHOD staged_run later(const wide_arguments &a, uint slabs) const {
        staged_run run = *this;
        run.first = bytes_on(first, slabs, a.input_rows * SLAB_ROW_BYTES);
        return run;
    }
};

/* Up to N rows, in `stages` of SLABS each. */
template <int N>
struct fixed_rows {
    static constexpr uint SLABS = WIDE_STAGE_SLABS(N), panel_bytes = N * SLAB_ROW_BYTES;
    staged_run run;
    uint stages;

    METHOD fixed_rows(const wide_arguments &a, uint first_block, uint blocks, uint first_row,
                      uint rows)
        : run(a, first_block * BLOCK_SLABS, first_row, rows),
          stages(blocks * BLOCK_SLABS / SLABS) {}

    /* For a whole warp, and for stages in rising order. */
    METHOD staged_run reach(const wide_arguments &a, uint stage) const {
        return run.later(a, stage * SLABS);
    }
};

/* The group's staged rows in shared memory, a stage at a time. */
template <class Rows>
struct input_ring {
    static constexpr uint SLABS = Rows::SLABS;
    const wide_arguments &a;
    Rows rows;
    uint stage = 0;

    /* For the whole group, which meets here. */
    METHOD input_ring(const wide_arguments &arguments, Rows source) : a(arguments), rows(source) {
#if IS_HOPPER
        if (threadIdx.x < MAX_RING_SLOTS) *finishers_of(threadIdx.x) = 0;
        if (!threadIdx.x) start_barriers<MAX_RING_SLOTS + 1>(barrier_of(0));
        __syncthreads();
#endif
    }

    METHOD byte *panel_in(uint slot, uint slab) const {
        return shared_memory + (slot * SLABS + slab) * rows.panel_bytes;
    }

#if IS_HOPPER
    uint slot = 0, previous = 0, phase = 0;

    METHOD void request(uint into, staged_run run) const {
        expect_bytes(barrier_of(into), SLABS * run.bytes);
        EACH (slab, SLABS)
            copy_bulk<false>(panel_in(into, slab), run.later(a, slab).first, run.bytes,
                             barrier_of(into));
    }

    /* Once the inputs exist. */
    METHOD void start() {
        const uint warp = warp_index();
        if (warp >= least(a.input_slots, rows.stages)) return;
        const staged_run run = rows.reach(a, warp);
        if (is_elected()) request(warp, run);
    }

    /* Waiting again within a stage only divides the code, without which ptxas makes every product
     * wait for the one before. */
    METHOD uint acquire(uint slab) {
        if (slab % 2 == 0) await_phase(barrier_of(slot), phase);
        return shared_address(panel_in(slot, slab));
    }

    /* Call once in each stage, when the products of the one before are done. The last warp to say
     * so refills that slot, so none waits and no warp is set aside to fetch. */
    METHOD void release_previous() {
        const uint refill = stage + a.input_slots - 1, others = blockDim.x / WARP_THREADS - 1;
        if (!stage || refill >= rows.stages) return;
        const staged_run run = rows.reach(a, refill);
        if (is_elected() && atomicInc(finishers_of(previous), others) == others)
            request(previous, run);
    }

    METHOD void advance() {
        stage++;
        previous = slot;
        if (++slot == a.input_slots) slot = 0, phase ^= 1;
    }
#else
    METHOD void request(uint at_stage) const {
        for (uint slab = 0; slab < SLABS && at_stage < rows.stages; slab++) {
            const staged_run run = rows.reach(a, at_stage).later(a, slab);
            for (uint at = 16 * threadIdx.x; at < run.bytes; at += 16 * blockDim.x)
                copy_soon(panel_in(at_stage % 2, slab) + at, GLOBAL(byte, run.first + at), true);
        }
        end_copy_batch();
    }

    METHOD void start() const { request(0); }

    /* A gate and its factor may differ in format, and so come from different places in the code. */
    METHOD uint acquire(uint slab) {
        if (!slab) {
            await_copies<0>();
            asm volatile("barrier.sync 0;" ::: "memory");
            request(stage + 1);
        }
        return shared_address(panel_in(stage % 2, slab));
    }

    METHOD void release_previous() {}

    METHOD void advance() { stage++; }
#endif
};

/* Each slab is decoded while the one before it is multiplied. */
template <class Tile, int N, class Ring, class Inputs>
FUNCTION void multiply_blocks(Ring &ring, Inputs &inputs, uint blocks, float (&sums)[N / 2]) {
    pin(sums);
#pragma unroll 1
    for (uint block = 0; block < blocks; block++) {
        ring.template take_block<Tile>([&](const Tile &tile, uint slab, uint place) {
            const uint within = place % inputs.SLABS;
            uint weights[SLAB_WORDS];
            tile.decode(slab, weights);
            const uint panel = inputs.acquire(within);
            pin(weights);
            group_product::begin();
            EACH (step, SLAB_STEPS) {
                group_product::by_rows<N>(sums, weights + 4 * step, panel, step);
            }
            group_product::end();
            group_product::wait<1>();
            if (!within) inputs.release_previous();
            if (within == inputs.SLABS - 1) inputs.advance();
        });
    }
    group_product::wait<0>();
    pin(sums);
}

/* Where one of a group's rows lies. A gated group holds gates and then their factors. In any other,
 * each WIDE_UNIT_ROWS may be of another part. */
struct row_place {
    uint part, row;

    METHOD row_place(const wide_arguments &a, uint group, uint group_rows, uint own) {
        const uint rows = group_rows >> a.output.is_gated;
        row = group * rows + own % rows;
        part = a.output.is_gated ? own / rows
                                 : part_of_group(a.parts, a.part_count, row / WIDE_UNIT_ROWS);
        row -= a.parts[part].first_group * WIDE_UNIT_ROWS;
    }
};

#endif
