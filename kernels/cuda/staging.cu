/* What comes before and after a wide product. */
#include "choices.h"
#include "input.h"
#include "staged.h"

KERNEL(STAGE_THREADS, 4) stage_rows(ARGUMENTS(stage_arguments) a) {
    RELEASE_DEPENDENTS();
    const uint row = blockIdx.x, head = blockIdx.y;
    const bool is_live = row < LOAD_UINT(a.row_count, 0);
    const address source =
        floats_on(row_at(a.input.source, row, a.input.stride), head * a.input.head_stride);
    convert_vector(
        a.input, source, is_live ? a.blocks * BLOCK_COLUMNS : 0, [&](uint column, uint2 halves) {
#pragma unroll 1
            for (uint i = 0; i < a.copies; i++) {
                const uint place =
                    a.places ? LOAD_UINT(a.places, row * a.copies + i) : head * a.head_rows + row;
                store_staged(a.staged, a.staged_rows, place, column, halves);
            }
        });
}

#if IS_HOPPER
KERNEL(WARP_THREADS, 1) route_in_warp(ARGUMENTS(route_arguments) a) {
    RELEASE_DEPENDENTS();
    const bool is_live = blockIdx.x < LOAD_UINT(a.row_count, 0);
    AWAIT_INPUTS();
    if (!is_live) return;
    choose_experts(a, blockIdx.x, a.used, true);
    for (uint i = lane_index(); lane_index() < a.used && i < 2 * a.used; i += a.used)
        STORE_FLOAT(row_at(a.result, blockIdx.x, 2 * a.used), i, chosen_routing()[i]);
}
#endif

/* The sum of `value` over the threads before this one. */
FUNCTION uint sum_before(uint value) {
    __shared__ uint of_warp[SORT_THREADS / WARP_THREADS];
    uint sum = value;
    for (uint gap = 1; gap < WARP_THREADS; gap *= 2) {
        const uint other = __shfl_up_sync(~0u, sum, gap);
        if (lane_index() >= gap) sum += other;
    }
    __syncthreads();
    if (lane_index() == WARP_THREADS - 1) of_warp[threadIdx.x / WARP_THREADS] = sum;
    __syncthreads();
    uint earlier = lane_index() < threadIdx.x / WARP_THREADS ? of_warp[lane_index()] : 0;
    EACH (i, 5) earlier += __shfl_xor_sync(~0u, earlier, 1 << i);
    return earlier + sum - value;
}

/* Gives each expert's choices consecutive staged rows. Their order varies from run to run, but no
 * row's result depends on its place. */
KERNEL(SORT_THREADS, 1) sort_choices(ARGUMENTS(sort_arguments) a) {
    static_assert(SORT_THREADS >= KERNEL_MAX_EXPERTS);
    __shared__ uint of_expert[SORT_THREADS];
    RELEASE_DEPENDENTS();
    const uint choices = LOAD_UINT(a.row_count, 0) * a.used, expert = threadIdx.x;
    /* Calls use(choice, its expert's count before it) as it counts each. */
    const auto count_all = [&](auto use) {
        constexpr uint AT_ONCE = 4;
        for (uint first = threadIdx.x; first < choices; first += AT_ONCE * SORT_THREADS) {
            uint ids[AT_ONCE];
            EACH (i, AT_ONCE) {
                const uint choice = least(first + i * SORT_THREADS, choices - 1);
                ids[i] =
                    LOAD_FLOAT(a.routing, choice / a.used * a.routing_stride + choice % a.used);
            }
            EACH (i, AT_ONCE) {
                const uint choice = first + i * SORT_THREADS;
                if (choice < choices) use(choice, atomicAdd(of_expert + ids[i], 1));
            }
        }
    };
    wide_job *jobs = GLOBAL(wide_job, a.jobs);
    of_expert[expert] = 0;
    __syncthreads();
    AWAIT_INPUTS();
    for (uint i = threadIdx.x; i < a.job_count; i += SORT_THREADS) jobs[i] = {};
    count_all([](uint, uint) {});
    __syncthreads();
    const uint count = of_expert[expert];
    const uint first = sum_before(divide_up(count, STAGED_ROW_MULTIPLE) * STAGED_ROW_MULTIPLE);
    const uint job_count = divide_up(count, a.job_rows), first_job = sum_before(job_count);
    for (uint i = 0; i < job_count; i++) {
        const uint done = i * a.job_rows;
        jobs[first_job + i] = {expert, first + done, least(count - done, a.job_rows)};
    }
    of_expert[expert] = first;
    __syncthreads();
    count_all([&](uint choice, uint place) {
        STORE_UINT(a.places, choice, place);
        if (a.choices) STORE_UINT(a.choices, place, choice);
    });
}

KERNEL(STAGE_THREADS, 4) combine_choices(ARGUMENTS(combine_arguments) a) {
    constexpr uint AT_ONCE = 8;
    RELEASE_DEPENDENTS();
    const uint row = blockIdx.x, column = 4 * (blockIdx.y * STAGE_THREADS + threadIdx.x);
    const bool is_live = row < LOAD_UINT(a.row_count, 0) && column < a.width;
    AWAIT_INPUTS();
    if (!is_live) return;
    const address residuals = row_at(a.residual, row, a.residual_stride),
                  result = row_at(a.result, row, a.width);
    const float4 residual = load_four(residuals, column, a.residual ? a.width : 0, false);
    float4 sum = {};
#pragma unroll 1
    for (uint first = 0; first < a.used; first += AT_ONCE) {
        float4 parts[AT_ONCE];
        float shares[AT_ONCE];
        uint places[AT_ONCE];
        EACH (i, AT_ONCE) {
            const uint rank = least(first + i, a.used - 1);
            places[i] = LOAD_UINT(a.places, row * a.used + rank);
            shares[i] = LOAD_FLOAT(a.routing, row * a.routing_stride + a.used + rank);
        }
        EACH (i, AT_ONCE)
            parts[i] = load_if(first + i < a.used,
                               floats_on(row_at(a.parts, places[i], a.part_stride), column));
        EACH (i, AT_ONCE) sum = add_scaled(sum, parts[i], shares[i]);
    }
    store_four(result, column, a.width, a.width % 4 == 0, add_scaled(residual, sum, 1));
}
