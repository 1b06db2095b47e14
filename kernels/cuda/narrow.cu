/* Products for a few tokens, where the time goes in waiting for memory and for the kernel before.
 *
 * A warp keeps to one run of columns, down the group's row tiles. It converts only that part of the
 * input, so nothing holds it between the arrival of the input and its first product. An RMS norm is
 * applied to the finished sums. Whatever can be known early is worked out before the wait. */
#include "output.h"
#include "ring.h"

/* A warp's place in the product. */
struct narrow_place {
    uint part, first_tile, row_tiles; /* the group's */
    uint first_token, tokens;
    uint member, rank; /* of the team that shares a row tile, and of its expert */
    uint first_block, blocks;
    uint own_tile, tile_step;

    METHOD narrow_place(const narrow_arguments &a) {
        part = a.output.is_gated ? 0 : part_of_group(a.parts, a.part_count, blockIdx.x);
        first_tile = (blockIdx.x - a.parts[part].first_group) * a.row_tiles;
        row_tiles = least(a.row_tiles, divide_up(a.parts[part].rows, WARP_ROWS) - first_tile);
        first_token = a.mode == BY_HEAD ? 0 : a.mode == BY_TOKEN ? blockIdx.y : blockIdx.y / a.used;
        const uint rows = LOAD_UINT(a.row_count, 0), warp = warp_index();
        tokens = a.mode == BY_HEAD ? rows : first_token < rows;
        member = warp % a.team;
        own_tile = warp / a.team;
        tile_step = blockDim.x / WARP_THREADS / a.team;
        rank = a.mode == BY_CHOICE ? blockIdx.y % a.used : member / a.runs;
        first_block = member % a.runs * a.run_blocks;
        blocks = least(a.run_blocks, a.blocks - first_block);
    }
};

/* Shared memory holds a row for each token, of `team_slots` floats for each of: its sum of squares,
 * the sums of the group's rows and, if gated, those of the factors. */
FUNCTION float *slots_of(const narrow_arguments &a, uint token, uint index) {
    const uint per_token = 1 + (a.row_tiles * WARP_ROWS << a.output.is_gated);
    return (float *)shared_memory + (token * per_token + index) * a.team_slots;
}

FUNCTION uint slot_index(const narrow_arguments &a, uint row, bool is_factor) {
    return 1 + row + (is_factor ? a.row_tiles * WARP_ROWS : 0);
}

/* The warp's run of the input, as halves in shared memory. */
struct input_run {
    static constexpr uint STEP = 4 * WARP_THREADS, HELD = NORMED_RUN_BLOCKS * BLOCK_COLUMNS / STEP;
    address source;
    uint2 *halves;
    uint pitch;         /* between tokens, in units of `halves` */
    int width, padded;  /* from this lane's first column */
    float undo[2] = {}; /* the scaling, for the two tokens whose sums this lane holds */

    METHOD input_run(const narrow_arguments &a, const narrow_place &place) {
        const uint column = place.first_block * BLOCK_COLUMNS + 4 * lane_index();
        const uint head = a.mode == BY_TOKEN ? place.rank : a.mode == BY_HEAD ? blockIdx.y : 0;
        source = floats_on(row_at(a.input.source, place.first_token, a.input.stride),
                           head * a.input.head_stride + column);
        pitch = (2 * a.run_blocks * BLOCK_COLUMNS + NARROW_VECTOR_PADDING) / sizeof *halves;
        halves = (uint2 *)(shared_memory + a.inputs_at) + warp_index() * a.tokens * pitch;
        width = least(a.input.width, (place.first_block + place.blocks) * BLOCK_COLUMNS) - column;
        padded = place.blocks * BLOCK_COLUMNS;
    }

    METHOD void put(uint token, int column, float4 x, float scale) const {
        const uint2 four = {round_pair(x.x * scale, x.y * scale),
                            round_pair(x.z * scale, x.w * scale)};
        if (column < padded) halves[token * pitch + column / 4 + lane_index()] = four;
    }

    METHOD void convert_plain(const narrow_arguments &a, uint tokens) {
        undo[0] = undo[1] = 1;
        AWAIT_INPUTS();
#pragma unroll 1
        for (uint token = 0; token < tokens; token++, source = floats_on(source, a.input.stride)) {
#pragma unroll 1
            for (int first = 0; first < padded; first += 2 * HELD * STEP) {
                float4 x[2 * HELD];
                EACH (i, 2 * HELD)
                    x[i] = load_if<true>(first + (int)(i * STEP) < width,
                                         floats_on(source, first) + 4 * i * STEP);
                EACH (i, 2 * HELD) put(token, first + i * STEP, x[i], INPUT_SCALE);
            }
        }
    }

    /* The run is brought to a fixed length, which keeps it in F16's range until the whole norm is
     * known. */
    METHOD void convert_normed(const narrow_arguments &a, const narrow_place &place) {
        constexpr float LENGTH = 16;
        const address gains =
            floats_on(a.input.gain, place.first_block * BLOCK_COLUMNS + 4 * lane_index());
        float4 gain[HELD];
        EACH (i, HELD)
            gain[i] = a.input.gain ? load_if<true>((int)(i * STEP) < width, gains + 4 * i * STEP)
                                   : float4{1, 1, 1, 1};
        AWAIT_INPUTS();
#pragma unroll 1
        for (uint token = 0; token < place.tokens;
             token++, source = floats_on(source, a.input.stride)) {
            float4 x[HELD];
            float parts[HELD];
            EACH (i, HELD) x[i] = load_if<true>((int)(i * STEP) < width, source + 4 * i * STEP);
            EACH (i, HELD) {
                parts[i] = x[i].x * x[i].x + x[i].y * x[i].y + x[i].z * x[i].z + x[i].w * x[i].w;
                x[i] = {x[i].x * gain[i].x, x[i].y * gain[i].y, x[i].z * gain[i].z,
                        x[i].w * gain[i].w};
            }
            const float squares = warp_sum((parts[0] + parts[1]) + (parts[2] + parts[3]));
            const float scale = LENGTH * rsqrtf(squares + 1e-30f);
            EACH (i, HELD) put(token, i * STEP, x[i], scale);
            EACH (i, 2)
                if (token == lane_index() % 4 * 2 + i) undo[i] = __fdividef(INPUT_SCALE, scale);
            if (!lane_index() && !place.own_tile) slots_of(a, token, 0)[place.member] = squares;
        }
    }
};

/* One result, prepared before its sums exist. */
struct narrow_result {
    uint squares_at, sums_at; /* in shared memory */
    float bias[2] = {};
    address to = 0, residual = 0;

    METHOD narrow_result(const narrow_arguments &a, const narrow_place &place, uint stacked,
                         uint item) {
        const tiled_matrix &matrix = a.parts[place.part];
        const uint rows = place.row_tiles * WARP_ROWS, token = item / rows, own = item % rows;
        const uint row = place.first_tile * WARP_ROWS + own;
        squares_at = (byte *)slots_of(a, token, 0) - shared_memory;
        sums_at = (byte *)slots_of(a, token, slot_index(a, own, false)) - shared_memory;
        if (token >= place.tokens || row >= matrix.rows) return;
        const uint head = a.mode == BY_HEAD ? blockIdx.y : a.mode == BY_CHOICE ? place.rank : 0;
        const uint column = matrix.first_column + head * matrix.rows + row;
        to = floats_on(row_at(a.output.result, place.first_token + token, a.output.stride), column);
        if (a.output.residual) {
            residual = floats_on(
                row_at(a.output.residual, place.first_token + token, a.output.residual_stride),
                column);
        }
        if (a.mode != BY_TOKEN) bias[0] = bias_of(matrix, stacked, row);
        if (a.output.is_gated) bias[1] = bias_of(a.parts[1], stacked, row);
    }

    METHOD float load_residual() const { return residual ? __ldcg((const float *)residual) : 0; }

    METHOD void write(const narrow_arguments &a, float addend) const {
        if (!to) return;
        const uint factors = a.output.is_gated ? a.row_tiles * WARP_ROWS * a.team_slots * 4 : 0;
        const uint places[] = {squares_at, sums_at, sums_at + factors};
        float totals[3] = {};
#pragma unroll 1
        for (uint slot = 0; slot < a.team_slots; slot += 4) {
            EACH (i, 3) {
                const float4 four = element<float4>(shared_memory + places[i], slot / 4);
                totals[i] += (four.x + four.y) + (four.z + four.w);
            }
        }
        const float norm =
            a.input.norm ? rsqrtf(__fdividef(totals[0], a.input.width) + a.input.epsilon) : 1;
        STORE_FLOAT(
            to, 0,
            finished(a.output, totals[1] * norm + bias[0], totals[2] * norm + bias[1]) + addend);
    }
};

/* sums += the next block × the vector that this lane holds for the tensor cores. */
template <class Tile>
FUNCTION void multiply_block(tile_ring<true> &ring, const tiled_matrix &matrix, const byte *vector,
                             bool has_vector, uint4 (&x)[2], float (&sums)[2][4]) {
    ring.take_block<Tile>(matrix, [&](const Tile &tile, uint slab, uint place) {
        uint weights[SLAB_WORDS];
        tile.decode(slab, weights);
        EACH (i, 2) {
            if (has_vector) x[i] = element<uint4>(vector + place * SLAB_ROW_BYTES, i);
            multiply_eight(sums[0], weights + 8 * i, x[i].x, x[i].y);
            multiply_eight(sums[1], weights + 8 * i + 4, x[i].z, x[i].w);
        }
    });
}

/* A gate and its factor have one format here, and their row tiles alternate in the stream. */
FUNCTION tile_ring<true> start_stream(const narrow_arguments &a, const narrow_place &place,
                                      uint stacked, uint runs) {
    const auto run_at = [&](uint run) {
        const uint tile =
            place.first_tile + place.own_tile + (run >> a.output.is_gated) * place.tile_step;
        return block_address(a.parts[a.output.is_gated ? run % 2 : place.part], stacked, tile,
                             a.blocks, place.first_block);
    };
    const tiled_matrix &matrix = a.parts[place.part];
    return {matrix,
            {run_at(0), run_at(1), (uint)(run_at(2) - run_at(0)), place.blocks * matrix.block_bytes,
             runs},
            a.rings_at,
            a.ring_bytes};
}

KERNEL(MAX_THREADS, 2) multiply_narrow(ARGUMENTS(narrow_arguments) a) {
    const auto mark = [&](int i) { /* TUNING */
                                   if (!a.trace || threadIdx.x) return;
                                   address t;
                                   uint sm;
                                   asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t)::"memory");
                                   asm volatile("mov.u32 %0, %smid;" : "=r"(sm));
                                   GLOBAL(address, a.trace)
                                   [(blockIdx.y * gridDim.x + blockIdx.x) % 512 * 8 + i] =
                                       i == 7 ? sm + 1 : t;
    };
    mark(0);
    mark(7);
    if (a.mode != BY_CHOICE && !a.late) RELEASE_DEPENDENTS();
    const narrow_place place(a);
    for (uint i = threadIdx.x; i < a.inputs_at / 16; i += blockDim.x)
        element<uint4>(shared_memory, i) = {};
    input_run input(a, place);
    __syncthreads();
    /* Holding back the experts' second product until the routing exists lets it read that early. */
    if (a.mode == BY_CHOICE || !place.tokens) {
        AWAIT_INPUTS();
        if (!a.late) RELEASE_DEPENDENTS();
    }
    if (!place.tokens) return;

    const uint lane = lane_index();
    const float *routing =
        GLOBAL(float, row_at(a.routing, place.first_token, a.routing_stride)) + place.rank;
    const uint stacked =
        a.mode == BY_HEAD ? blockIdx.y : __shfl_sync(~0u, (uint)__ldcg(routing), 0);
    const uint own_tiles =
        (place.row_tiles + place.tile_step - 1 - place.own_tile) / place.tile_step;
    const uint runs = own_tiles << a.output.is_gated;
    tile_ring<true> ring = start_stream(a, place, stacked, runs);
    const tiled_matrix &matrix = a.parts[place.part];
    const float share = a.mode == BY_TOKEN ? __ldcg(routing + a.used) : 1;
    const float scales[] = {share * scale_of(matrix, stacked),
                            a.output.is_gated ? scale_of(a.parts[1], stacked) : 0};
    const narrow_result first_result(a, place, stacked, threadIdx.x);
    asm volatile("" ::"r"(first_result.squares_at), "r"(first_result.sums_at), "l"(first_result.to),
                 "l"(first_result.residual));
#if IS_HOPPER
    const uint warp = warp_index();
 if (a.ahead_bytes && warp < 2 && is_elected()) {
        const address from = bytes_on(a.ahead[warp], blockIdx.x, a.ahead_bytes);
        for (uint at = 0; at < a.ahead_bytes; at += 4096) {
            if (a.pace) __nanosleep(a.pace);
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], 4096;" ::"l"(from + at));
        }
    }
#endif
    __syncwarp();
    if (a.trace) {
        mark(1);
        AWAIT_INPUTS();
        mark(2);
    }
    a.input.norm ? input.convert_normed(a, place) : input.convert_plain(a, place.tokens);
    if (a.late) RELEASE_DEPENDENTS();
    const float first_residual = first_result.load_residual();
    __syncwarp();
    mark(3);

    const byte *vector = (const byte *)(input.halves + lane / 4 * input.pitch) + lane % 4 * 32;
    const bool adds_bias = a.mode == BY_TOKEN && matrix.bias && !place.first_block;
    with_format(matrix.format, [&](auto format) {
        uint4 x[2] = {};
#pragma unroll 1
        for (uint run = 0; run < runs; run++) {
            const bool is_factor = run & a.output.is_gated;
            float sums[2][4] = {};
#pragma unroll 1
            for (uint block = 0; block < place.blocks; block++) {
                multiply_block<typename decltype(format)::type>(
                    ring, a.parts[place.part + is_factor], vector + 2 * BLOCK_COLUMNS * block,
                    lane / 4 < place.tokens, x, sums);
            }
            if (lane % 4 * 2 >= place.tokens) continue;
            const uint row =
                (place.own_tile + (run >> a.output.is_gated) * place.tile_step) * WARP_ROWS +
                lane / 4;
            EACH (i, 4) {
                const uint token = lane % 4 * 2 + i % 2, own = row + i / 2 * 8;
                float y = (sums[0][i] + sums[1][i]) * input.undo[i % 2] *
                          (is_factor ? scales[1] : scales[0]);
                if (adds_bias)
                    y += share * bias_of(matrix, stacked, place.first_tile * WARP_ROWS + own);
                if (token < place.tokens)
                    slots_of(a, token, slot_index(a, own, is_factor))[place.member] = y;
            }
        }
    });
    mark(4);
    __syncthreads();
    mark(5);
    first_result.write(a, first_residual);
    mark(6);
#pragma unroll 1
    for (uint item = threadIdx.x + blockDim.x; item < place.row_tiles * WARP_ROWS * place.tokens;
         item += blockDim.x) {
        const narrow_result result(a, place, stacked, item);
        result.write(a, result.load_residual());
    }
}
