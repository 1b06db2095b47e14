/* Products for many tokens. A warp decodes one row tile into registers, and multiplies it by up to
 * N staged rows that the whole group shares. Where that gives too few groups, the columns are
 * split among several, whose sums join.cu adds up. */
#include "result_columns.h"

FUNCTION uint rows_of_group() { return blockDim.x / WARP_THREADS * WARP_ROWS; }

/* Where a thread's sums of a token lie in shared memory. It keeps to one four of columns. */
struct shared_sums {
    uint rows = rows_of_group(), own, first_token, token_step;

    METHOD shared_sums(uint fours)
        : own(threadIdx.x % fours * 4),
          first_token(threadIdx.x / fours),
          token_step(blockDim.x / fours) {}

    METHOD float4 of(uint token, uint offset = 0) const {
        return element<float4>(shared_memory,
                               (token * (rows + WIDE_SUM_PADDING) + own + offset) / 4);
    }
};

FUNCTION void store_partials(const wide_arguments &a, const wide_job &job, uint head, uint split) {
    const shared_sums sums(rows_of_group() / 4);
#pragma unroll 4
    for (uint token = sums.first_token; token < job.count; token += sums.token_step) {
        STORE_FLOAT4(partial_row(a, head, job.first + token, split),
                     (blockIdx.y * sums.rows + sums.own) / 4, sums.of(token));
    }
}

FUNCTION void finish_tile(const wide_arguments &a, const wide_job &job, uint head) {
    constexpr uint AT_ONCE = 8;
    const shared_sums sums(fours_of(a, rows_of_group()));
    const uint step = sums.token_step;
    const result_columns columns(a, row_place(a, blockIdx.y, sums.rows, sums.own), head,
                                 job.matrix);
    if (!columns.is_wanted) return;
    if (!columns.is_simple()) {
#pragma unroll 2
        for (uint token = sums.first_token; token < job.count; token += step) {
            columns.write(job.first + token, sums.of(token),
                          sums.of(token, a.output.is_gated ? sums.rows / 2 : 0),
                          columns.residual_of(job.first + token));
        }
        return;
    }
#pragma unroll 1
    for (uint first = sums.first_token; first < job.count; first += AT_ONCE * step) {
        float4 addends[AT_ONCE];
        EACH (i, AT_ONCE) {
            const uint token = first + i * step;
            addends[i] =
                load_if(a.output.residual && token < job.count,
                        row_at(columns.residual, job.first + token, a.output.residual_stride));
        }
        EACH (i, AT_ONCE) {
            const uint token = first + i * step;
            if (token < job.count)
                columns.write_simply(job.first + token, sums.of(token), addends[i]);
        }
    }
}

/* Leaves its sums in shared memory. */
template <int N>
FUNCTION void multiply_job(const wide_arguments &a, const wide_job &job) {
    const uint head = blockIdx.z, split = blockIdx.x % a.splits;
    const uint warp = warp_index();
    const row_place place(a, blockIdx.y, rows_of_group(), warp * WARP_ROWS);
    const tiled_matrix &matrix = a.parts[place.part];
    const uint tile = tile_at_row(matrix, place.row);
    const uint first = split * a.blocks / a.splits,
               blocks = (split + 1) * a.blocks / a.splits - first;
    const address tiles = block_address(matrix, job.matrix, tile, a.blocks, first);
    tile_ring<N <= 64> ring(matrix, {tiles, 0, 0, blocks * matrix.block_bytes, 1}, a.rings_at,
                            a.ring_bytes);
    ring.start(matrix.tile_bytes);
    /* With several jobs, most groups start after their inputs exist. */
    if (gridDim.x > a.splits) ring.fill(matrix.tile_bytes);
    input_ring<fixed_rows<N>> inputs(a,
                                     {a, first, blocks, head * a.head_rows + job.first, job.count});
    ring.await_inputs(matrix.tile_bytes);
    inputs.start();
    float sums[N / 2] = {};
    with_format(__shfl_sync(~0u, matrix.format, 0), [&](auto format) {
        multiply_blocks<typename decltype(format)::type, N>(ring, inputs, blocks, sums);
    });
    __syncthreads();
    const uint pitch = rows_of_group() + WIDE_SUM_PADDING, lane = lane_index();
    float *own = (float *)shared_memory + lane % 4 * 2 * pitch + warp * WARP_ROWS + lane / 4;
    EACH (i, N / 2) own[(i / 4 * 8 + i % 2) * pitch + i / 2 % 2 * 8] = sums[i];
    __syncthreads();
}

/* A job takes the narrowest product that holds it, down to LEAST. Its sums are the same in each. */
template <int MOST, int LEAST>
FUNCTION void multiply_fitted(const wide_arguments &a, const wide_job &job) {
    if constexpr (MOST > LEAST) {
        if (__shfl_sync(~0u, job.count, 0) <= MOST / 2)
            return multiply_fitted<MOST / 2, LEAST>(a, job);
    }
    multiply_job<MOST>(a, job);
}

template <int MOST, int LEAST>
FUNCTION void multiply_wide(const wide_arguments &a) {
    RELEASE_DEPENDENTS();
    const uint head = blockIdx.z, index = blockIdx.x / a.splits, split = blockIdx.x % a.splits;
    wide_job job = {head, index * a.tokens, 0};
    if (a.jobs) {
        AWAIT_INPUTS();
        job = GLOBAL(wide_job, a.jobs)[index];
    } else {
        const uint rows = LOAD_UINT(a.row_count, 0);
        job.count = job.first < rows ? least(rows - job.first, a.tokens) : 0;
    }
    if (!job.count) {
        AWAIT_INPUTS();
        return;
    }
    multiply_fitted<MOST, LEAST>(a, job);
    a.splits > 1 ? store_partials(a, job, head, split) : finish_tile(a, job, head);
}

/* The first two leave registers for the next kernel to start beside them. */
#define WIDE_KERNEL(name, most, least)                                         \
    KERNEL(MAX_THREADS, 1) multiply_wide_##name(ARGUMENTS(wide_arguments) a) { \
        multiply_wide<most, least>(a);                                         \
    }
WIDE_KERNEL(16, 16, 16)
WIDE_KERNEL(32, 32, 32)
WIDE_KERNEL(many, IS_HOPPER ? 128 : 64, IS_HOPPER ? 32 : 64)
