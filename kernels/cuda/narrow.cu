/* Products for one token, where the time goes in waiting for memory and for the kernel before.
 *
 * A warp keeps to one run of columns, down the group's row tiles. It converts only that part of the
 * input, so nothing holds it between the arrival of the input and its first product. An RMS norm is
 * applied to the finished sums. Whatever can be known early is worked out before the wait. */
#include "choices.h"
#include "input_run.h"
#include "output.h"

/* Shared memory starts with `team_slots` floats for each of: the input's sum of squares, the sums
 * of the group's rows and, if gated, those of their factors. These give offsets in floats. */
FUNCTION uint slots_of_row(const narrow_arguments &a, uint row) { return (1 + row) * a.team_slots; }

FUNCTION uint to_factors(const narrow_arguments &a) {
    return a.output.is_gated ? a.row_tiles * WARP_ROWS * a.team_slots : 0;
}

/* A thread's result, prepared before its sums exist. It waits in shared memory, below the inputs,
 * to spare registers. */
struct alignas(NARROW_RESULT_BYTES) narrow_result {
    float bias[2] = {}, residual = 0;
    uint column = ~0u;

    narrow_result() = default;

    METHOD narrow_result(const narrow_arguments &a, const narrow_place &place, uint mode,
                         uint stacked) {
        const tiled_matrix &matrix = a.parts[place.part];
        const uint row = place.first_tile * WARP_ROWS + threadIdx.x;
        if (threadIdx.x >= place.row_tiles * WARP_ROWS || row >= matrix.rows) return;
        column = matrix.first_column + blockIdx.y * matrix.rows + row;
        if (mode != ALL_CHOICES) bias[0] = bias_of(matrix, stacked, row);
        if (a.output.is_gated) bias[1] = bias_of(a.parts[1], stacked, row);
#pragma unroll 1
        for (uint rank = 0; mode == ALL_CHOICES && matrix.bias && rank < a.route.used; rank++) {
            bias[0] += chosen_routing()[a.route.used + rank] *
                       bias_of(matrix, chosen_routing()[rank], row);
        }
    }

    static METHOD bool is_writer(const narrow_arguments &a) {
        return threadIdx.x < a.row_tiles * WARP_ROWS;
    }

    static METHOD narrow_result &kept(const narrow_arguments &a) {
        return *((narrow_result *)(shared_memory + a.inputs_at) - 1 - threadIdx.x);
    }

    METHOD void load_residual(const product_output &output) {
        if (!output.residual || column == ~0u) return;
        residual = __uint_as_float(
            read_word(floats_on(output.residual, blockIdx.z * output.residual_stride + column)));
    }

    METHOD void write(const narrow_arguments &a) const {
        if (column == ~0u) return;
        const uint own = slots_of_row(a, threadIdx.x), places[] = {0, own, own + to_factors(a)};
        float totals[3] = {};
#pragma unroll 1
        for (uint slot = 0; slot < a.team_slots; slot += 4) {
            EACH (i, 3) {
                const float4 four = element<float4>(shared_memory + 4 * (places[i] + slot), 0);
                totals[i] += (four.x + four.y) + (four.z + four.w);
            }
        }
        const float norm =
            a.input.norm ? norm_factor(__fdividef(totals[0], a.input.width) + a.input.epsilon) : 1;
        const float y = finished(a.output, totals[1] * norm + bias[0], totals[2] * norm + bias[1]);
        const uint at = blockIdx.z * a.output.stride + column;
        if (a.relay) hand_over(floats_on(a.relay, at), y + residual);
        STORE_FLOAT(a.output.result, at, y + residual);
    }
};

/* Gives the sums of rows g and g + 8 in lane 4g. The halves of each piece of the input are the
 * tensor cores' first two columns. */
template <class Tile>
FUNCTION float2 multiply_run(tile_ring<true> &ring, const input_run &input, uint4 (&x)[2]) {
#if __CUDA_ARCH__ >= 800
    if constexpr (multiplies_bytes<Tile>)
        return multiply_byte_run<Tile>(ring, (const byte_block *)input.memory, input.blocks, x);
#endif
    float sums[2][4] = {};
#pragma unroll 1
    for (uint block = 0; block < input.blocks; block++) {
        ring.take_block<Tile>([&](const Tile &tile, uint slab, uint place) {
            const byte *pieces = input.memory + (block * BLOCK_SLABS + place) * SLAB_ROW_BYTES;
            uint weights[SLAB_WORDS];
            tile.decode(slab, weights);
            if (lane_index() < 8)
                x[0] = element<uint4>(pieces, lane_index() % 4 * 2 + lane_index() / 4);
            EACH (i, 2) multiply_eight(sums[i], weights + 8 * i, x[0].x, x[0].y);
            EACH (i, 2) multiply_eight(sums[i], weights + 8 * i + 4, x[0].z, x[0].w);
        });
    }
    return {sums[0][0] + sums[1][1], sums[0][2] + sums[1][3]};
}

/* In the first of the stacked matrices. A gate and its factor have one format here, and their row
 * tiles alternate. */
FUNCTION run_cursor runs_of(const narrow_arguments &a, const narrow_place &place) {
    const uint is_gated = a.output.is_gated, step = a.teams.value;
    const tiled_matrix &matrix = a.parts[place.part];
    const address first =
        block_address(matrix, 0, place.first_tile + place.own_tile, a.blocks, place.first_block);
    const uint stride = step * a.blocks * matrix.block_bytes;
    return {first, first + (is_gated ? a.parts[1].tiles - matrix.tiles : stride),
            is_gated ? stride : 2 * stride, place.blocks * matrix.block_bytes,
            quotient(place.row_tiles - place.own_tile + step - 1, a.teams) << is_gated};
}

template <address FORMATS, bool TAKES_EXPERTS>
FUNCTION void multiply_narrow(const narrow_arguments &a) {
    const uint mode = TAKES_EXPERTS ? a.mode : ONE_HEAD;
    /* Holding back the experts' second product until the router has run lets it choose early. */
    const bool awaits_router = mode == ONE_CHOICE && !a.has_relayed_logits;
    if (!awaits_router) RELEASE_DEPENDENTS();
    if (blockIdx.x >= a.groups) {
        AWAIT_INPUTS();
        return;
    }
    if (blockIdx.z && blockIdx.z >= LOAD_UINT(a.row_count, 0)) return;
    const narrow_place place(a);
    const tiled_matrix &matrix = a.parts[place.part];
    tile_ring<true> ring(matrix, runs_of(a, place), a.rings_at, a.ring_bytes);
    const uint runs = ring.cursor.runs;
    uint stacked = place.head;
    const auto start_weights = [&](uint known_mode) {
        if (known_mode != ONE_HEAD) {
            learn_routing(a, known_mode == ALL_CHOICES);
            stacked = __shfl_sync(~0u, (uint)chosen_routing()[place.head], 0);
        }
        if (known_mode == ALL_CHOICES) pause(a.delay_cycles);
        ring.cursor.skip(block_address(matrix, stacked, 0, a.blocks, 0) - matrix.tiles);
        ring.start(matrix.tile_bytes);
        if (known_mode == ONE_CHOICE) ring.fill(matrix.tile_bytes);
    };
    float2 scales;
    narrow_result result;
    const auto read_constants = [&] {
        const float share = mode == ALL_CHOICES ? chosen_routing()[a.route.used + place.head] : 1;
        scales.x = share * scale_of(matrix, stacked);
        scales.y = a.output.is_gated ? scale_of(a.parts[1], stacked) : scales.x;
        result = narrow_result(a, place, mode, stacked);
    };
    /* An input that comes before the logits is converted while the router runs. */
    const bool routes_late = mode == ONE_CHOICE && a.has_relayed_input;
    if (awaits_router) {
        AWAIT_INPUTS();
        RELEASE_DEPENDENTS();
    }
    if (!routes_late) start_weights(mode);
    const input_run input(a, place);
#pragma unroll 1
    for (uint i = threadIdx.x; i < a.inputs_at / 16; i += blockDim.x)
        element<uint4>(shared_memory, i) = {};
    __syncthreads();
    if (!routes_late) read_constants();

    const auto await = [&] {
        const address row = row_at(a.input.source, blockIdx.z, a.input.stride);
        ring.await_inputs(matrix.tile_bytes, input.is_relayed ? row : ABSENT, a.input.width);
        result.load_residual(a.output);
    };
    const float undo =
        a.input.norm ? input.convert_normed(a, place, await) : input.convert_plain(await);
    if (routes_late) start_weights(ONE_CHOICE), read_constants();
    if (result.is_writer(a)) result.kept(a) = result;
    scales = {scales.x * undo, scales.y * undo};
    __syncwarp();
    const uint tile_slots = a.teams.value * WARP_ROWS * a.team_slots;
    uint slot = slots_of_row(a, place.own_tile * WARP_ROWS + lane_index() / 4) + place.member;
    with_format<FORMATS>(matrix.format, [&](auto format) {
        uint4 x[2] = {};
#pragma unroll 1
        for (uint run = 0; run < runs; run++) {
            const float2 sums = multiply_run<typename decltype(format)::type>(ring, input, x);
            if (lane_index() % 4 == 0) {
                element<float>(shared_memory, slot) = sums.x * scales.x;
                element<float>(shared_memory, slot + 8 * a.team_slots) = sums.y * scales.x;
            }
            scales = {scales.y, scales.x};
            slot += ~run & a.output.is_gated ? to_factors(a) : tile_slots - to_factors(a);
        }
    });
    AWAIT_INPUTS(); /* as relay.h requires */
    __syncthreads();
    if (result.is_writer(a)) narrow_result(result.kept(a)).write(a);
}

#define NARROW_KERNEL(name, formats, takes_experts)                       \
    KERNEL(MAX_THREADS, 2) narrow_##name(ARGUMENTS(narrow_arguments) a) { \
        multiply_narrow<formats, takes_experts>(a);                       \
    }
NARROW_KERNELS(NARROW_KERNEL)
