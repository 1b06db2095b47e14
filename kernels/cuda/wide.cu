/* Products for many tokens. A warp decodes one row tile into registers, and multiplies it by up to
 * N staged rows that the whole group shares. Where that gives too few groups, the columns are
 * split among several, which exchange their sums and add them in a fixed order. */
#include "handover.h"
#include "input.h"
#include "output.h"
#include "wide_group.h"

/* Each split adds up a share of the tokens, from `begin` to `end`, in its shared memory. A thread
 * keeps to four rows. */
FUNCTION void join_splits(const wide_arguments &a, uint count, uint begin, uint end) {
    constexpr uint AT_ONCE = 8, TOKEN_STEP = 4 * WARP_THREADS / WARP_ROWS;
    const uint fours = blockDim.x / TOKEN_STEP, pitch = fours + WIDE_SUM_PADDING / 4;
    const uint split = blockIdx.x % a.splits, lowest = threadIdx.x / fours;
    const uint first_group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x - split;
    const address partials =
        bytes_on(a.partials, first_group * a.tokens * fours + threadIdx.x % fours, 16);
    const auto place = [&](uint sender, uint token) {
        return bytes_on(partials, sender * a.tokens + token, 16 * fours);
    };
    float4 *sums = (float4 *)shared_memory + threadIdx.x % fours;
#pragma unroll 2
    for (uint token = lowest; token < count; token += TOKEN_STEP) {
        if (token < begin || token >= end) hand_over(place(split, token), sums[token * pitch]);
    }
    float4 total = {};
    for (uint token = begin + lowest, sender = 0; token < end;) {
        address places[AT_ONCE];
        uint next_token = token, next_sender = sender;
        EACH (i, AT_ONCE) {
            const bool is_sent = next_token < end && next_sender != split;
            places[i] = is_sent ? place(next_sender, next_token) : ABSENT;
            if (++next_sender == a.splits) next_sender = 0, next_token += TOKEN_STEP;
        }
        float4 parts[AT_ONCE];
        receive(parts, [&](uint i) { return places[i]; });
        EACH (i, AT_ONCE) {
            if (token >= end) break;
            clear_received(places[i]);
            total = add_scaled(total, sender == split ? sums[token * pitch] : parts[i], 1);
            if (++sender < a.splits) continue;
            sums[token * pitch] = total;
            total = {}, sender = 0, token += TOKEN_STEP;
        }
    }
    __syncthreads();
}

/* Writes some tokens' results from sums in shared memory. A thread keeps to four columns. */
FUNCTION void finish_tile(const wide_arguments &a, const wide_job &job, uint head, uint begin,
                          uint end) {
    constexpr uint AT_ONCE = 4;
    const product_output &output = a.output;
    const uint rows = blockDim.x / WARP_THREADS * WARP_ROWS, pitch = rows + WIDE_SUM_PADDING;
    const uint fours = (output.is_gated ? rows / 2 : rows) / 4, step = blockDim.x / fours;
    const uint own = threadIdx.x % fours * 4;
    const auto [part, row] = row_place(a, blockIdx.y, rows, own);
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
    const bool needs_finishing = !is_plain(output);
    for (uint first = begin + threadIdx.x / fours; first < end; first += AT_ONCE * step) {
        float4 addends[AT_ONCE];
        uint result_rows[AT_ONCE];
        EACH (i, AT_ONCE) {
            const uint staged_row = job.first + least(first + i * step, end - 1);
            result_rows[i] = a.result_rows ? LOAD_UINT(a.result_rows, staged_row) : staged_row;
            addends[i] = load_four(row_at(residual, staged_row, output.residual_stride), 0,
                                   output.residual ? live : 0, is_aligned);
        }
        EACH (i, AT_ONCE) {
            const uint token = first + i * step;
            if (token >= end) break;
            const float4 *sums = (const float4 *)shared_memory + (token * pitch + own) / 4;
            const float4 own_sums = sums[0], factors = output.is_gated ? sums[fours] : float4{};
            float y[4];
            EACH (j, 4) y[j] = fmaf(float_of_four(own_sums, j), scale, bias[j]);
            if (needs_finishing)
                EACH (j, 4) {
                    y[j] = finished(output, y[j],
                                    fmaf(float_of_four(factors, j), factor_scale, factor_bias[j]));
                }
            EACH (j, 4) y[j] = j < live ? y[j] + float_of_four(addends[i], j) : 0;
            if (a.staged_result)
                store_staged(a.staged_result, a.input_rows, job.first + token, row, y);
            if (!output.result) continue;
            store_four(row_at(result, result_rows[i], output.stride), 0, live, is_aligned,
                       {y[0], y[1], y[2], y[3]});
        }
    }
}

/* Leaves its sums in shared memory. */
template <int N>
FUNCTION void multiply_job(const wide_arguments &a, const wide_job &job) {
    const uint head = blockIdx.z, split = blockIdx.x % a.splits;
    const uint warp = warp_index(), warps = blockDim.x / WARP_THREADS;
    const row_place place(a, blockIdx.y, warps * WARP_ROWS, warp * WARP_ROWS);
    const tiled_matrix &matrix = a.parts[place.part];
    /* Warps past the last row repeat it, since four must multiply together. */
    const uint tile = least(place.row, matrix.rows - 1) / WARP_ROWS;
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
    const uint pitch = warps * WARP_ROWS + WIDE_SUM_PADDING, lane = lane_index();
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
    const uint share = divide_up(job.count, a.splits);
    const uint begin = split * share, end = least(begin + share, job.count);
    if (a.splits > 1) join_splits(a, job.count, begin, end);
    finish_tile(a, job, head, begin, end);
}

/* The first two leave registers for the next kernel to start beside them. */
#define WIDE_KERNEL(name, most, least)                                         \
    KERNEL(MAX_THREADS, 1) multiply_wide_##name(ARGUMENTS(wide_arguments) a) { \
        multiply_wide<most, least>(a);                                         \
    }
WIDE_KERNEL(16, 16, 16)
WIDE_KERNEL(32, 32, 32)
WIDE_KERNEL(many, IS_HOPPER ? 128 : 64, IS_HOPPER ? 32 : 64)
