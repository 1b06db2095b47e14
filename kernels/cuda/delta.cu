/* delta_chunks (see there) on the tensor cores. A warp keeps 16 rows of a head's state as F32 sums,
 * and rounds them to F16 only to multiply. Each chunk is fetched while the one before is used. */
#include "tensor.h"

#include "../gpu/delta_chunks.h"

enum { KEY_SLABS = DELTA_CHUNK_WIDTH / SLAB_COLUMNS, CHUNK_BYTES = DELTA_CHUNK * SLAB_ROW_BYTES };

/* Panels with a row for each token, whose own factors are already applied. */
struct staged_chunk {
    byte readers[KEY_SLABS][2][CHUNK_BYTES]; /* the keys that recall, and then the queries */
    byte writers[KEY_SLABS][CHUNK_BYTES];
    byte triangles[CHUNK_BYTES]; /* a step of the inverse, and one of the answers' */
    float4 scales;               /* the first token's */
};

/* Where sum i lies. Its column is a token or, in the state, a column of the keys. */
FUNCTION uint column_of_sum(uint i) { return i / 4 * 8 + lane_index() % 4 * 2 + i % 2; }
FUNCTION uint row_of_sum(uint i) {
    return blockIdx.z * DELTA_GROUP_ROWS + threadIdx.x / WARP_THREADS * WARP_ROWS +
           lane_index() / 4 + i / 2 % 2 * 8;
}

FUNCTION uint2 round_four(float4 x, float scale) {
    return {round_pair(x.x * scale, x.y * scale), round_pair(x.z * scale, x.w * scale)};
}

/* A thread's part of a chunk, which is zero past the last token and the last column. */
struct chunk_part {
    float4 keys[2 * KEY_SLABS], queries[2 * KEY_SLABS], triangles, scales;
    float values[8];

    METHOD void fetch(const delta_arguments &a, uint first_row, int count) {
        const uint token = threadIdx.x / 8, own = threadIdx.x % 8, row = first_row + token;
        const bool is_live = (int)token < count;
        EACH (i, 2 * KEY_SLABS) {
            const uint column = 4 * (8 * i + own),
                       at = blockIdx.y % a.key_heads * a.key_width + column;
            keys[i] = load_if(is_live && column < a.key_width,
                              floats_on(row_at(a.k, row, a.k_stride), at));
            queries[i] = load_if(is_live && column < a.key_width,
                                 floats_on(row_at(a.q, row, a.q_stride), at));
        }
        triangles = load_if(is_live, floats_on(factors_of(a, row), 4 * own));
        scales = load_if(is_live, floats_on(factors_of(a, row), FACTOR_RECALL));
        EACH (i, 8) {
            const address from = row_at(a.v, first_row + column_of_sum(i), a.v_stride);
            const bool is_held = (int)column_of_sum(i) < count && row_of_sum(i) < a.value_width;
            values[i] = is_held ? LOAD_FLOAT(from, blockIdx.y * a.value_width + row_of_sum(i)) : 0;
        }
    }

    METHOD void stage(staged_chunk &to) const {
        const auto put = [](byte *panel, uint half, float4 x, float scale) {
            const uint four = 8 * half + threadIdx.x % 8;
            ((uint2 *)(panel + panel_offset(threadIdx.x / 8, four / 2)))[four % 2] =
                round_four(x, scale);
        };
        EACH (i, 2 * KEY_SLABS) {
            put(to.readers[i / 2][0], i % 2, keys[i], scales.x);
            put(to.readers[i / 2][1], i % 2, queries[i], scales.y);
            put(to.writers[i / 2], i % 2, keys[i], scales.z);
        }
        put(to.triangles, 0, triangles, 1);
        if (!threadIdx.x) to.scales = scales;
    }
};

/* Adds (16 columns of sums, as F16) · (a step of the panel's first N rows)ᵀ. */
template <int N>
FUNCTION void multiply_sums(float *to, const float *sums, const void *panel, uint step) {
    uint words[4];
    EACH (i, 4) words[i] = round_pair(sums[2 * i], sums[2 * i + 1]);
    warp_product::by_rows<N>(to, words, shared_address(panel), step);
}

/* Takes the tokens' values, and leaves their answers in their place. */
FUNCTION void take_chunk(const staged_chunk &chunk, float (&state)[DELTA_CHUNK_WIDTH / 2],
                         float (&tokens)[8]) {
    float read[16] = {}, written[8] = {};
    EACH (step, KEY_SLABS * SLAB_STEPS)
        multiply_sums<2 * DELTA_CHUNK>(read, state + 8 * step, chunk.readers[step / SLAB_STEPS],
                                       step % SLAB_STEPS);
    EACH (i, 8) tokens[i] -= read[i];
    multiply_sums<DELTA_CHUNK>(written, tokens, chunk.triangles, 0);
    EACH (i, 8) tokens[i] = read[8 + i];
    multiply_sums<DELTA_CHUNK>(tokens, written, chunk.triangles, 1);

    uint words[4];
    EACH (i, 4) words[i] = round_pair(written[2 * i], written[2 * i + 1]);
    EACH (i, DELTA_CHUNK_WIDTH / 2) state[i] *= chunk.scales.w;
    EACH (slab, KEY_SLABS)
        warp_product::by_columns(state + slab * SLAB_COLUMNS / 2, words,
                                 shared_address(chunk.writers[slab]));
}

KERNEL(DELTA_GROUP_THREADS, 1) delta_products(ARGUMENTS(delta_arguments) a) {
    __shared__ staged_chunk chunks[2];
    RELEASE_DEPENDENTS();
    const span_tile span = whole_span(a.step, a.tokens, a.spans, blockIdx.x);
    AWAIT_INPUTS();
    if (span.count < a.chunked_from) return;
    const auto for_each_kept = [&](auto use) {
        EACH (i, DELTA_CHUNK_WIDTH / 2) {
            const address row =
                delta_state_row(a, span, blockIdx.y * a.value_width + row_of_sum(i));
            if (row_of_sum(i) < a.value_width && i / 4 * 8 < a.key_width)
                use(i, LOAD_FLOAT(row, column_of_sum(i)));
        }
    };
    float state[DELTA_CHUNK_WIDTH / 2] = {};
    if (span.position) for_each_kept([&](uint i, float kept) { state[i] = kept; });
    chunk_part next;
    next.fetch(a, span.row, span.count);
#pragma unroll 1
    for (uint done = 0; done < span.count; done += DELTA_CHUNK) {
        staged_chunk &chunk = chunks[done / DELTA_CHUNK % 2];
        float tokens[8];
        EACH (i, 8) tokens[i] = next.values[i];
        next.stage(chunk);
        next.fetch(a, span.row + done + DELTA_CHUNK, span.count - done - DELTA_CHUNK);
        __syncthreads();
        take_chunk(chunk, state, tokens);
        EACH (i, 8) {
            const address to =
                row_at(a.result, span.row + done + column_of_sum(i), a.heads * a.value_width);
            if (done + column_of_sum(i) < span.count && row_of_sum(i) < a.value_width)
                STORE_FLOAT(to, blockIdx.y * a.value_width + row_of_sum(i), tokens[i]);
        }
    }
    for_each_kept([&](uint i, float &kept) { kept = state[i]; });
}
