/* Experts' products on Hopper, where each has few tokens and so is soon done. Groups that came and
 * went with their jobs would all start and end together, and leave memory idle meanwhile. Here a
 * group stays for many tasks, and its rings fetch straight on from one to the next.
 *
 * A task is some rows of one job. A warp sweeps its row tile of any factor and then that of the
 * gate, so sums never leave its registers. There is room to keep the factors only as F16. */
#include "output.h"
#include "wide_group.h"

#if IS_HOPPER
struct sweep_task {
    wide_job job;
    uint first_row;
};

/* The group's own, and then some with no tokens. */
FUNCTION sweep_task &task_at(uint index) {
    __shared__ sweep_task tasks[MOST_SWEEP_TASKS];
    return tasks[index];
}

/* For the whole group. Returns the count of its tasks. */
FUNCTION uint read_tasks(const sweep_arguments &a) {
    static_assert(MOST_SWEEP_TASKS <= WARP_THREADS);
    wide_job job = {};
    if (threadIdx.x < MOST_SWEEP_TASKS) {
        const uint task = threadIdx.x * gridDim.x + blockIdx.x, index = task / a.job_tasks;
        const wide_job *from = GLOBAL(wide_job, a.product.jobs) + index;
        if (index < a.job_count)
            job = {__ldcg(&from->matrix), __ldcg(&from->first), __ldcg(&from->count)};
        task_at(threadIdx.x) = {job, task % a.job_tasks * SWEEP_ROWS};
    }
    return __shfl_sync(~0u, __syncthreads_count(job.count), 0);
}

/* What a warp does in one sweep. The shuffles tell the compiler that its lanes agree. */
struct sweep_place {
    const tiled_matrix &matrix;
    uint stacked, first_token, tokens, row;

    METHOD sweep_place(const wide_arguments &a, uint sweep)
        : matrix(a.parts[~sweep & a.output.is_gated]) {
        const sweep_task task = task_at(sweep >> a.output.is_gated);
        stacked = __shfl_sync(~0u, task.job.matrix, 0);
        first_token = __shfl_sync(~0u, task.job.first, 0);
        tokens = __shfl_sync(~0u, task.job.count, 0);
        row = __shfl_sync(~0u, task.first_row + threadIdx.x / WARP_THREADS * WARP_ROWS, 0);
    }
};

/* As run_cursor, with a run for each sweep. */
struct sweep_cursor {
    const wide_arguments &a;
    address next;
    uint runs, taken = 0, sweep = 0;

    METHOD sweep_cursor(const wide_arguments &arguments, uint sweeps) : a(arguments), runs(sweeps) {
        find_run();
    }

    METHOD void find_run() {
        const sweep_place place(a, sweep++);
        const uint tile = tile_at_row(place.matrix, place.row);
        next = block_address(place.matrix, place.stacked, tile, a.blocks, 0);
    }

    METHOD void advance(uint bytes) {
        taken += bytes;
        if (taken < a.blocks * a.parts[0].block_bytes) return;
        taken = 0;
        if (--runs) find_run();
    }
};

/* As fixed_rows, for each sweep in turn. The warp that fetches is the slowest, so all keep track of
 * the sweep, and leave it little to work out. */
template <int N>
struct swept_rows {
    static constexpr uint SLABS = WIDE_STAGE_SLABS(N), panel_bytes = N * SLAB_ROW_BYTES;
    staged_run run;
    uint stages, sweep = 0, first_stage = 0;

    static METHOD uint sweep_stages(const wide_arguments &a) {
        return a.blocks * (BLOCK_SLABS / SLABS);
    }

    static METHOD staged_run run_in(const wide_arguments &a, uint sweep) {
        const sweep_place place(a, sweep);
        return staged_run(a, 0, place.first_token, place.tokens);
    }

    METHOD swept_rows(const wide_arguments &a, uint sweeps)
        : run(run_in(a, 0)), stages(sweeps * sweep_stages(a)) {}

    METHOD staged_run reach(const wide_arguments &a, uint stage) {
#pragma unroll 1
        while (stage - first_stage >= sweep_stages(a))
            first_stage += sweep_stages(a), run = run_in(a, ++sweep);
        return run.later(a, (stage - first_stage) * SLABS);
    }
};

/* Takes the narrower product if that holds the tokens. Their sums are the same in each. */
template <class Tile, int N, class Inputs>
FUNCTION void multiply_sweep(tile_ring<true, sweep_cursor> &ring, Inputs &inputs, uint blocks,
                             uint tokens, float (&sums)[N / 2]) {
    if constexpr (N > FEWEST_WIDE_TOKENS) {
        if (tokens <= N / 2)
            return multiply_blocks<Tile, N / 2>(ring, inputs, blocks, (float(&)[N / 4]) sums);
    }
    multiply_blocks<Tile, N>(ring, inputs, blocks, sums);
}

/* Eight tokens at a time. Every format has a copy, so the loop moves the sums down, and is not
 * unrolled. */
template <int N>
FUNCTION void finish_task(const wide_arguments &a, const sweep_place &place, uint (&factors)[N / 4],
                          float (&sums)[N / 2]) {
    const uint row = place.row + lane_index() / 4;
#pragma unroll 1
    for (uint first = 0; first < place.tokens; first += 8) {
        const uint token = place.first_token + first;
        if (a.output.is_gated) {
            const product_output gated = {.act = a.output.act, .is_gated = true};
            float y[4], own_factors[4];
            EACH (i, 4) {
                const half2 pair = as_halves(factors[i / 2]);
                own_factors[i] = (i % 2 ? __high2float(pair) : __low2float(pair)) / INPUT_SCALE;
                y[i] = sums[i];
            }
            finish_all(gated, y, own_factors);
            EACH (i, 4) y[i] = row + i / 2 * 8 < a.parts[0].rows ? y[i] : 0;
            store_staged_tile(a.staged_result, a.input_rows, token, place.row, y);
        } else {
            EACH (i, 4) {
                const uint own = lane_index() % 4 * 2 + i % 2, column = row + i / 2 * 8;
                if (first + own < place.tokens && column < a.parts[0].rows)
                    STORE_FLOAT(row_at(a.output.result, token + own, a.output.stride), column,
                                sums[i]);
            }
        }
        EACH (i, N / 2 - 4) sums[i] = sums[i + 4];
        EACH (i, N / 4 - 2) factors[i] = factors[i + 2];
    }
}

template <class Tile, int N>
FUNCTION void sweep_all(const wide_arguments &a, tile_ring<true, sweep_cursor> &ring,
                        input_ring<swept_rows<N>> &inputs, uint sweeps) {
    uint factors[N / 4] = {};
#pragma unroll 1
    for (uint sweep = 0; sweep < sweeps; sweep++) {
        float sums[N / 2] = {};
        multiply_sweep<Tile, N>(ring, inputs, a.blocks, sweep_place(a, sweep).tokens, sums);
        const sweep_place place(a, sweep);
        const float scale = scale_of(place.matrix, place.stacked);
        EACH (half, 2) {
            const uint row = place.row + lane_index() / 4 + 8 * half;
            const float bias = bias_of(place.matrix, place.stacked, row);
            EACH (i, N / 4) {
                float &sum = sums[i / 2 * 4 + 2 * half + i % 2];
                sum = fmaf(sum, scale, bias);
            }
        }
        if (~sweep & a.output.is_gated) {
            EACH (i, N / 4)
                factors[i] = round_pair(sums[2 * i] * INPUT_SCALE, sums[2 * i + 1] * INPUT_SCALE);
        } else {
            finish_task<N>(a, place, factors, sums);
        }
    }
}

template <int N>
FUNCTION void multiply_sweeps(const sweep_arguments &sweeping) {
    const wide_arguments &a = sweeping.product;
    /* The gated product holds back the one after it until the jobs exist. */
    if (a.output.is_gated) AWAIT_INPUTS();
    RELEASE_DEPENDENTS();
    const uint sweeps = read_tasks(sweeping) << a.output.is_gated;
    if (!sweeps) {
        AWAIT_INPUTS();
        return;
    }
    const tiled_matrix &matrix = a.parts[0];
    tile_ring<true, sweep_cursor> ring(matrix, {a, sweeps}, a.rings_at, a.ring_bytes);
    ring.start(matrix.tile_bytes);
    input_ring<swept_rows<N>> inputs(a, {a, sweeps});
    if (a.output.is_gated) inputs.start();
    ring.await_inputs(matrix.tile_bytes);
    if (!a.output.is_gated) inputs.start();
    /* Around the choice of format, the loop would keep every format's constants in registers. A
     * call would make each product wait for the one before. */
    const auto sweep_in = [&](auto format) __attribute__((always_inline)) {
        sweep_all<typename decltype(format)::type, N>(a, ring, inputs, sweeps);
    };
    with_format(matrix.format, sweep_in);
}

#define SWEEP_KERNEL(tokens)                                                          \
    KERNEL(SWEEP_THREADS, 2) multiply_sweeps_##tokens(ARGUMENTS(sweep_arguments) a) { \
        multiply_sweeps<tokens>(a);                                                   \
    }
SWEEP_KERNEL(16)
SWEEP_KERNEL(32)
SWEEP_KERNEL(64)
#endif
