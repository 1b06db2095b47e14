/* Products for up to eight tokens on Hopper. The work is divided as in wide.cu, but the time goes
 * in waiting, as in narrow.cu. So sums leave their warp's registers only to go to the last split,
 * and all else that a result needs is read before they exist.
 *
 * An RMS norm between two such products takes no kernel of its own. In the first, each group scales
 * a token's results to a vector of fixed length, which keeps them in F16's range, stages them, and
 * notes the length that they had. The second multiplies each run's sums by that length, and divides
 * by the whole norm at the end. */
#include "handover.h"
#include "output.h"
#include "wide_group.h"

#if IS_HOPPER
/* A lane has four sums, laid out as in tensor.h: two tokens' of one row, and of another. */
FUNCTION uint token_of(uint sum) { return lane_index() % 4 * 2 + sum % 2; }

/* Adds up the lanes that have the same tokens. */
FUNCTION float sum_of_rows(float x) {
    EACH (i, 3) x += __shfl_xor_sync(~0u, x, 4 << i);
    return x;
}

struct few_product {
    const few_arguments &a;
    const wide_arguments &w = a.product;
    const uint split = blockIdx.y, head = blockIdx.z, warp = warp_index();
    const row_place place = row_place(w, blockIdx.x, FEW_GROUP_ROWS, WARP_ROWS *warp);
    const tiled_matrix &matrix = w.parts[place.part];
    const uint count = LOAD_UINT(w.row_count, 0);
    const uint first_block = split * w.blocks / w.splits;
    const uint blocks = (split + 1) * w.blocks / w.splits - first_block;
    float sums[4] = {}, residuals[4] = {};
    float scales[2];           /* by token */
    float biases[2], gains[2]; /* by row */

    METHOD few_product(const few_arguments &arguments) : a(arguments) {}

    METHOD bool is_last_split() const { return split + 1 == w.splits; }
    METHOD uint row_of(uint sum) const { return place.row + lane_index() / 4 + sum / 2 * 8; }
    METHOD bool is_live(uint sum) const {
        return token_of(sum) < count && row_of(sum) < matrix.rows;
    }

    METHOD float *place_in(address rows, uint stride, uint sum) const {
        const uint column = matrix.first_column + head * matrix.rows + row_of(sum);
        return GLOBAL(float, floats_on(row_at(rows, token_of(sum), stride), column));
    }

    METHOD void read_constants() {
        EACH (i, 2) {
            const uint row = row_of(2 * i);
            scales[i] = scale_of(matrix, head);
            biases[i] = bias_of(matrix, head, row);
            gains[i] = a.result_gain && row < matrix.rows ? LOAD_FLOAT(a.result_gain, row) : 1;
        }
    }

    METHOD void read_residuals() {
        if (!w.output.residual || !is_last_split() || (w.output.is_gated && place.part)) return;
        EACH (i, 4) {
            if (is_live(i))
                residuals[i] = __ldcg(place_in(w.output.residual, w.output.residual_stride, i));
        }
    }

    /* This lane's tokens' lengths, in the run of columns that one group made. */
    METHOD float2 lengths_of(uint run) const {
        return element<float2>(shared_memory + a.lengths_at, (run * FEW_TOKENS + token_of(0)) / 2);
    }

    METHOD void learn_norm() {
        slot_barrier *barrier = barrier_of(MAX_RING_SLOTS);
        if (!threadIdx.x) {
            const uint bytes = w.blocks * BLOCK_LENGTH_BYTES;
            expect_bytes(barrier, bytes);
            copy_bulk<false>(shared_memory + a.lengths_at, a.input_lengths, bytes, barrier);
        }
        await_phase(barrier, 0);
        float squares[2] = {};
        for (uint run = lane_index() / 4; run * FEW_GROUP_ROWS < a.input_width; run += 8) {
            const float2 lengths = lengths_of(run);
            squares[0] += lengths.x * lengths.x, squares[1] += lengths.y * lengths.y;
        }
        EACH (i, 2) {
            const float mean = __fdividef(sum_of_rows(squares[i]), a.input_width);
            scales[i] *= INPUT_SCALE / NORMED_RUN_LENGTH * norm_factor(mean + a.epsilon);
        }
    }

    template <class Tile>
    METHOD void multiply(tile_ring<true> &ring, input_ring<fixed_rows<FEW_TOKENS>> &inputs) {
        constexpr uint RUN_SLABS = FEW_GROUP_ROWS / SLAB_COLUMNS;
#pragma unroll 1
        for (uint block = first_block; block < first_block + blocks; block++) {
            order_before_engines();
            inputs.release_previous();
            const uint panels = inputs.acquire(0);
            float parts[4] = {};
            ring.take_block<Tile>([&](const Tile &tile, uint slab, uint within) {
                uint weights[SLAB_WORDS];
                tile.decode(slab, weights);
                multiply_slab(parts, weights, panels + within * inputs.rows.panel_bytes);
                if (within % RUN_SLABS < RUN_SLABS - 1) return;
                const uint run = (block * BLOCK_SLABS + within) / RUN_SLABS;
                const float2 lengths = a.input_lengths ? lengths_of(run) : float2{1, 1};
                EACH (i, 4) sums[i] += parts[i] * (i % 2 ? lengths.y : lengths.x), parts[i] = 0;
            });
            inputs.advance();
        }
    }

    METHOD address partial(uint sender) const {
        const uint senders = w.splits - 1, group = head * gridDim.x + blockIdx.x;
        if (sender >= senders || token_of(0) >= count) return ABSENT;
        return bytes_on(w.partials, (group * senders + sender) * FEW_GROUP_THREADS + threadIdx.x,
                        sizeof sums);
    }

    METHOD void send() const {
        const address to = partial(split);
        if (to != ABSENT) hand_over(to, float4{sums[0], sums[1], sums[2], sums[3]});
    }

    METHOD void gather() {
#pragma unroll 1
        for (uint first = 0; first + 1 < w.splits; first += FEW_GATHERED) {
            float4 parts[FEW_GATHERED];
            receive(parts, [&](uint i) { return partial(first + i); });
            EACH (i, FEW_GATHERED) {
                EACH (j, 4) sums[j] += float_of_four(parts[i], j);
                clear_received(partial(first + i));
            }
        }
    }

    /* A warp's ring is free once it has its sums. */
    METHOD float *spare_of(uint owner) const {
        return (float *)(shared_memory + w.rings_at + owner * w.ring_bytes);
    }

    /* Turns sums into results. Returns false in the warps that had only factors. */
    METHOD bool finish() {
        float4 factors = {};
        EACH (i, 4) sums[i] = fmaf(sums[i], scales[i % 2], biases[i / 2]);
        if (w.output.is_gated) {
            const uint gate = warp % (FEW_WARPS / 2);
            float4 *passed = (float4 *)spare_of(gate + FEW_WARPS / 2) + lane_index();
            if (warp != gate) *passed = {sums[0], sums[1], sums[2], sums[3]};
            meet(1 + gate, 2 * WARP_THREADS);
            if (warp != gate) return false;
            factors = *passed;
        }
        float own_factors[] = {factors.x, factors.y, factors.z, factors.w};
        if (!is_plain(w.output)) finish_all(w.output, sums, own_factors);
        EACH (i, 4) sums[i] = is_live(i) ? sums[i] + residuals[i] : 0;
        return true;
    }

    METHOD void begin_norm() {
        static_assert(FEW_WARPS == 8, "the second sum_of_rows adds up the warps");
        EACH (i, 2) {
            const float squares = sum_of_rows(sums[i] * sums[i] + sums[i + 2] * sums[i + 2]);
            if (lane_index() < 4) spare_of(warp)[token_of(i)] = squares;
        }
        __syncthreads();
        EACH (i, 2) {
            const float squares = sum_of_rows(spare_of(lane_index() / 4)[token_of(i)]) + 1e-30f;
            const float inverse = rsqrtf(squares);
            if (threadIdx.x < 4)
                STORE_FLOAT(a.result_lengths, blockIdx.x * FEW_TOKENS + token_of(i),
                            squares * inverse);
            EACH (row, 2)
                sums[2 * row + i] *= NORMED_RUN_LENGTH / INPUT_SCALE * inverse * gains[row];
        }
    }

    METHOD void run() {
        const uint tile = tile_at_row(matrix, place.row);
        const address tiles = block_address(matrix, head, tile, w.blocks, first_block);
        tile_ring<true> ring(matrix, {tiles, 0, 0, blocks * matrix.block_bytes, 1}, w.rings_at,
                             w.ring_bytes);
        ring.start(matrix.tile_bytes);
        input_ring<fixed_rows<FEW_TOKENS>> inputs(
            w, {w, first_block, blocks, head * FEW_TOKENS, FEW_TOKENS});
        read_constants();
        ring.await_inputs(matrix.tile_bytes);
        inputs.start();
        read_residuals();
        if (a.input_lengths) learn_norm();
        with_format(__shfl_sync(~0u, matrix.format, 0),
                    [&](auto format) { multiply<typename decltype(format)::type>(ring, inputs); });
        if (!is_last_split()) return send();
        gather();
        if (!finish()) return;
        EACH (i, 4) {
            if (w.output.result && is_live(i))
                *place_in(w.output.result, w.output.stride, i) = sums[i];
        }
        if (a.result_lengths) begin_norm();
        if (w.staged_result) store_staged_tile(w.staged_result, FEW_TOKENS, 0, place.row, sums);
    }
};

KERNEL(FEW_GROUP_THREADS, 2) multiply_few(ARGUMENTS(few_arguments) a) {
    RELEASE_DEPENDENTS();
    few_product(a).run();
}
#endif
