/* Products for many tokens. A warp decodes one row tile into registers, and multiplies it by up to
 * N staged rows that the whole group shares. Where that gives too few groups, the columns are
 * split among several, and the last adds their sums in a fixed order. */
#include "handover.h"
#include "input.h"
#include "output.h"
#include "ring.h"
#include "staged.h"

/* The group's staged rows, a stage of slabs at a time. */
template <int N>
struct input_ring {
    static constexpr uint SLABS = WIDE_STAGE_SLABS(N), PANEL_BYTES = N * SLAB_ROW_BYTES;
    static constexpr uint STAGE_BYTES = SLABS * PANEL_BYTES;
    const wide_arguments &a;
    address first;
    uint bytes; /* of a panel's live rows */
    uint stages, stage = 0;

    METHOD address panel_source(uint at_stage, uint slab) const {
        return bytes_on(first, at_stage * SLABS + slab, a.input_rows * SLAB_ROW_BYTES);
    }

#if IS_HOPPER
    uint slot = 0, previous = 0, phase = 0;

    static METHOD slot_barrier *barrier_of(uint slot) {
        __shared__ slot_barrier barriers[MAX_RING_SLOTS];
        return barriers + slot;
    }

    static METHOD uint *finishers_of(uint slot) {
        __shared__ uint finishers[MAX_RING_SLOTS];
        return finishers + slot;
    }

    METHOD void request(uint into, uint at_stage) const {
        expect_bytes(barrier_of(into), SLABS * bytes);
        EACH (slab, SLABS) {
            copy_bulk<false>(shared_memory + into * STAGE_BYTES + slab * PANEL_BYTES,
                             panel_source(at_stage, slab), bytes, barrier_of(into));
        }
    }

    METHOD void start() {
        if (threadIdx.x < a.input_slots) {
            start_barrier(barrier_of(threadIdx.x));
            *finishers_of(threadIdx.x) = 0;
        }
        __syncthreads();
        AWAIT_INPUTS();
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

    METHOD void start() { request(0); }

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

/* Each slab is decoded while the one before it is multiplied. */
template <class Tile, int N>
FUNCTION void multiply_blocks(tile_ring<N <= 64> &ring, input_ring<N> &inputs,
                              const tiled_matrix &matrix, uint blocks, float (&sums)[N / 2]) {
    pin(sums);
#pragma unroll 1
    for (uint block = 0; block < blocks; block++) {
        ring.template take_block<Tile>(matrix, [&](const Tile &tile, uint slab, uint place) {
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
            group_product::wait<Tile::IS_INLINE>();
            if (!within) inputs.release_previous();
            if (within == inputs.SLABS - 1) inputs.advance();
        });
    }
    group_product::wait<0>();
    pin(sums);
}

/* Returns whether this group now holds the whole sums. */
template <int N>
FUNCTION bool join_splits(const wide_arguments &a, uint tokens, float (&sums)[N / 2]) {
    const uint tile = (blockIdx.z / a.splits * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const uint senders = a.splits - 1, split = blockIdx.z % a.splits;
    const address partials =
        bytes_on(a.partials, tile * senders * (N / 8) * blockDim.x + threadIdx.x, 16);
    const auto place_of = [&](uint sender, uint eight) {
        const bool is_sent = sender < senders && 8 * eight < tokens;
        return is_sent ? bytes_on(partials, sender * (N / 8) + eight, 16 * blockDim.x) : ABSENT;
    };
    if (split < senders) {
        EACH (i, N / 8) {
            const float4 four = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
            if (8 * i < tokens) hand_over(place_of(split, i), four);
        }
        return false;
    }
    /* Loads in flight: of so many eights of tokens, from so many senders. */
    constexpr uint EIGHTS = N == 16 ? 1 : N == 32 ? 2 : 4, SENDERS = (N == 128 ? 4 : 8) / EIGHTS;
    EACH (chunk, N / 8 / EIGHTS) {
#pragma unroll 1
        for (uint first = 0; first < senders && 8 * EIGHTS * chunk < tokens; first += SENDERS) {
            const auto place = [&](uint i) {
                return place_of(first + i / EIGHTS, chunk * EIGHTS + i % EIGHTS);
            };
            float4 parts[SENDERS * EIGHTS];
            receive(parts, place);
            EACH (i, SENDERS * EIGHTS) clear_received(place(i));
            EACH (i, 4 * SENDERS * EIGHTS)
                sums[4 * EIGHTS * chunk + i % (4 * EIGHTS)] += float_of_four(parts[i / 4], i % 4);
        }
    }
    return true;
}

/* Where one of a group's rows lies. A gated group holds gates and then their factors. In any other,
 * each WIDE_UNIT_ROWS may be of another part. */
struct row_place {
    uint part, row;

    METHOD row_place(const wide_arguments &a, uint own) {
        const uint rows = blockDim.x / WARP_THREADS * WARP_ROWS >> a.output.is_gated;
        row = blockIdx.y * rows + own % rows;
        part = a.output.is_gated ? own / rows
                                 : part_of_group(a.parts, a.part_count, row / WIDE_UNIT_ROWS);
        row -= a.parts[part].first_group * WIDE_UNIT_ROWS;
    }
};

/* Writes the results from sums in shared memory. A thread keeps to four columns. */
FUNCTION void finish_tile(const wide_arguments &a, const wide_job &job, uint head) {
    constexpr uint AT_ONCE = 4;
    const product_output &output = a.output;
    const uint rows = blockDim.x / WARP_THREADS * WARP_ROWS, pitch = rows + WIDE_SUM_PADDING;
    const uint fours = (output.is_gated ? rows / 2 : rows) / 4, step = blockDim.x / fours;
    const uint own = threadIdx.x % fours * 4;
    const auto [part, row] = row_place(a, own);
    const tiled_matrix &matrix = a.parts[part];
    if (row >= divide_up(matrix.rows, BLOCK_COLUMNS) * BLOCK_COLUMNS) return;
    const uint first_column = matrix.first_column + head * matrix.rows;
    const uint live = row < matrix.rows ? least(matrix.rows - row, 4) : 0;
    const address result = floats_on(output.result, first_column + row);
    const address residual = floats_on(output.residual, first_column + row);
    const bool is_aligned = live == 4 && (result | residual) % 16 == 0 &&
                            (output.stride | output.residual_stride) % 4 == 0;
    const tiled_matrix &factor = a.parts[1];
    const float scale = scale_of(matrix, job.matrix);
    const float factor_scale = output.is_gated ? scale_of(factor, job.matrix) : 0;
    float bias[4], factor_bias[4];
    EACH (j, 4) {
        bias[j] = bias_of(matrix, job.matrix, row + j);
        factor_bias[j] = output.is_gated ? bias_of(factor, job.matrix, row + j) : 0;
    }
    const bool is_plain = !output.act && !output.is_gated && output.softcap == 0;
    for (uint first = threadIdx.x / fours; first < job.count; first += AT_ONCE * step) {
        float4 addends[AT_ONCE];
        uint result_rows[AT_ONCE];
        EACH (i, AT_ONCE) {
            const uint staged_row = job.first + least(first + i * step, job.count - 1);
            result_rows[i] = a.result_rows ? LOAD_UINT(a.result_rows, staged_row) : staged_row;
            addends[i] = load_four(row_at(residual, staged_row, output.residual_stride), 0,
                                   output.residual ? live : 0, is_aligned);
        }
        EACH (i, AT_ONCE) {
            const uint token = first + i * step;
            if (token >= job.count) break;
            const float4 *sums = (const float4 *)shared_memory + (token * pitch + own) / 4;
            const float4 own_sums = sums[0], factors = output.is_gated ? sums[fours] : float4{};
            float y[4];
            EACH (j, 4) y[j] = fmaf(float_of_four(own_sums, j), scale, bias[j]);
            if (!is_plain)
                EACH (j, 4) {
                    y[j] = finished(output, y[j],
                                    fmaf(float_of_four(factors, j), factor_scale, factor_bias[j]));
                }
            EACH (j, 4) y[j] = j < live ? y[j] + float_of_four(addends[i], j) : 0;
            if (a.staged_result)
                store_staged(a.staged_result, a.input_rows, job.first + token, row, y);
            if (!output.result) continue;
            const address to = row_at(result, result_rows[i], output.stride);
            if (is_aligned) {
                STORE_FLOAT4(to, 0, (float4{y[0], y[1], y[2], y[3]}));
            } else {
                EACH (j, 4)
                    if (j < live) STORE_FLOAT(to, j, y[j]);
            }
        }
    }
}

template <int N>
FUNCTION void multiply_wide(const wide_arguments &a) {
    RELEASE_DEPENDENTS();
    const uint head = blockIdx.z / a.splits, split = blockIdx.z % a.splits;
    wide_job job = {head, blockIdx.x * N, 0};
    if (a.jobs) {
        AWAIT_INPUTS();
        job = GLOBAL(wide_job, a.jobs)[blockIdx.x];
    } else {
        const uint rows = LOAD_UINT(a.row_count, 0);
        job.count = job.first < rows ? least(rows - job.first, N) : 0;
    }
    if (!job.count) {
        AWAIT_INPUTS();
        return;
    }

    const uint warp = warp_index(), warps = blockDim.x / WARP_THREADS;
    const row_place place(a, warp * WARP_ROWS);
    const tiled_matrix &matrix = a.parts[place.part];
    /* Warps past the last row repeat it, since four must multiply together. */
    const uint tile = least(place.row, matrix.rows - 1) / WARP_ROWS;
    const uint first = split * a.blocks / a.splits,
               blocks = (split + 1) * a.blocks / a.splits - first;
    tile_ring<N <= 64> ring(matrix,
                            {block_address(matrix, job.matrix, tile, a.blocks, first), 0, 0,
                             blocks * matrix.block_bytes, 1},
                            a.rings_at, a.ring_bytes);
    const address panels = bytes_on(a.input, first * BLOCK_SLABS, a.input_rows * SLAB_ROW_BYTES);
    input_ring<N> inputs = {
        a, bytes_on(panels, head * a.head_rows + job.first, SLAB_ROW_BYTES),
        divide_up(job.count, STAGED_ROW_MULTIPLE) * STAGED_ROW_MULTIPLE * SLAB_ROW_BYTES,
        blocks * BLOCK_SLABS / input_ring<N>::SLABS};
    inputs.start();
    float sums[N / 2] = {};
    with_format(__shfl_sync(~0u, matrix.format, 0), [&](auto format) {
        multiply_blocks<typename decltype(format)::type, N>(ring, inputs, matrix, blocks, sums);
    });
    if (a.splits > 1 && !join_splits<N>(a, job.count, sums)) return;

    __syncthreads();
    const uint pitch = warps * WARP_ROWS + WIDE_SUM_PADDING, lane = lane_index();
    float *own = (float *)shared_memory + lane % 4 * 2 * pitch + warp * WARP_ROWS + lane / 4;
    EACH (i, N / 2) own[(i / 4 * 8 + i % 2) * pitch + i / 2 % 2 * 8] = sums[i];
    __syncthreads();
    finish_tile(a, job, head);
}

#define WIDE_KERNEL(tokens)                                                      \
    KERNEL(MAX_THREADS, 1) multiply_wide_##tokens(ARGUMENTS(wide_arguments) a) { \
        multiply_wide<tokens>(a);                                                \
    }
WIDE_KERNEL(16)
WIDE_KERNEL(32)
WIDE_KERNEL(64)
WIDE_KERNEL(128)
