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

/* The group's staged rows, a stage of slabs at a time. */
template <int N>
struct input_ring {
    static constexpr uint SLABS = WIDE_STAGE_SLABS(N), PANEL_BYTES = N * SLAB_ROW_BYTES;
    static constexpr uint STAGE_BYTES = SLABS * PANEL_BYTES;
    const wide_arguments &a;
    address first;
    uint bytes; /* of a panel's live rows */
    uint sweep_stages, stages, stage = 0;

    /* For the whole group, which meets here. */
    METHOD input_ring(const wide_arguments &arguments, uint first_block, uint blocks,
                      uint first_row, uint rows, uint sweeps)
        : a(arguments), sweep_stages(blocks * BLOCK_SLABS / SLABS), stages(sweeps * sweep_stages) {
        const address panels =
            bytes_on(a.input, first_block * BLOCK_SLABS, a.input_rows * SLAB_ROW_BYTES);
        first = bytes_on(panels, first_row, SLAB_ROW_BYTES);
        bytes = divide_up(rows, STAGED_ROW_MULTIPLE) * STAGED_ROW_MULTIPLE * SLAB_ROW_BYTES;
#if IS_HOPPER
        if (threadIdx.x < MAX_RING_SLOTS) *finishers_of(threadIdx.x) = 0;
        if (!threadIdx.x) start_barriers<MAX_RING_SLOTS + 1>(barrier_of(0));
        __syncthreads();
#endif
    }

    METHOD address panel_source(uint at_stage, uint slab) const {
        if (N <= MOST_SWEEPING_TOKENS && at_stage >= sweep_stages) at_stage %= sweep_stages;
        return bytes_on(first, at_stage * SLABS + slab, a.input_rows * SLAB_ROW_BYTES);
    }

#if IS_HOPPER
    uint slot = 0, previous = 0, phase = 0;

    METHOD void request(uint into, uint at_stage) const {
        expect_bytes(barrier_of(into), SLABS * bytes);
        EACH (slab, SLABS) {
            copy_bulk<false>(shared_memory + into * STAGE_BYTES + slab * PANEL_BYTES,
                             panel_source(at_stage, slab), bytes, barrier_of(into));
        }
    }

    /* Once the inputs exist. */
    METHOD void start() const {
        const uint warp = warp_index();
        if (!lane_index() && warp < least(a.input_slots, stages)) request(warp, warp);
    }

    /* Waiting again within a stage only divides the code, without which ptxas makes every product
     * wait for the one before. */
    METHOD uint acquire(uint slab) {
        if (slab % 2 == 0) await_phase(barrier_of(slot), phase);
        return shared_address(shared_memory) + slot * STAGE_BYTES + slab * PANEL_BYTES;
    }

    /* Call once in each stage, when the products of the one before are done. The last warp to say
     * so refills that slot, so none waits and no warp is set aside to fetch. */
    METHOD void release_previous() {
        const uint refill = stage + a.input_slots - 1, others = blockDim.x / WARP_THREADS - 1;
        if (stage && refill < stages && !lane_index() &&
            atomicInc(finishers_of(previous), others) == others) {
            request(previous, refill);
        }
    }

    METHOD void advance() {
        stage++;
        previous = slot;
        if (++slot == a.input_slots) slot = 0, phase ^= 1;
    }
#else
    METHOD void request(uint at_stage) const {
        for (uint slab = 0; slab < SLABS && at_stage < stages; slab++) {
            byte *panel = shared_memory + at_stage % 2 * STAGE_BYTES + slab * PANEL_BYTES;
            for (uint at = 16 * threadIdx.x; at < bytes; at += 16 * blockDim.x) {
                copy_soon(panel + at, GLOBAL(byte, panel_source(at_stage, slab) + at), true);
            }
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
        return shared_address(shared_memory) + stage % 2 * STAGE_BYTES + slab * PANEL_BYTES;
    }

    METHOD void release_previous() {}

    METHOD void advance() { stage++; }
#endif
};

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
