/* Reading the cache and writing a result, for every kernel of ATTEND. */
#ifndef INGOT_KERNELS_GPU_ATTEND_COMMON_H
#define INGOT_KERNELS_GPU_ATTEND_COMMON_H

#include "common.h"

STRUCT(cache_chunk) { float at[ATTEND_CHUNK]; };

FUNCTION cache_chunk load_cached(uint type, address vector, uint chunk, uint width) {
    cache_chunk x;
    if (type == KERNEL_F16 && width % ATTEND_CHUNK == 0u) {
        uint4 words = LOAD_UINT4(vector, chunk);
        EACH (i, ATTEND_CHUNK)
            x.at[i] = HALF_FROM_BITS(word_of_four(words, i / 2u) >> (i % 2u * 16u));
    } else if (type <= KERNEL_F16) {
        EACH (i, ATTEND_CHUNK) {
            uint column = chunk * ATTEND_CHUNK + i;
            x.at[i] = 0.0f;
            if (column < width && type == KERNEL_F32) x.at[i] = LOAD_FLOAT(vector, column);
            if (column < width && type == KERNEL_F16)
                x.at[i] = LOAD_HALF(BLOCK_AT(vector), 2u * column);
        }
    } else {
        bool is_bytes = type == KERNEL_Q8_0;
        address block = vector + TO_ADDRESS(chunk / 4u * (is_bytes ? 34u : 18u));
        float unit = LOAD_HALF(BLOCK_AT(block), 0u);
        EACH (word, 2u) {
            uint offset = 2u + 8u * (chunk & (is_bytes ? 3u : 1u)) + 4u * word;
            uint codes = LOAD_U32(BLOCK_AT(block), offset);
            /* Q4_0's code less 8, in the top of each byte. */
            if (!is_bytes)
                codes = ((codes << (4u - 2u * (chunk & 2u))) & 0xf0f0f0f0u) ^ 0x80808080u;
            EACH (i, 4u)
                x.at[4u * word + i] = signed_byte(codes, i) * (is_bytes ? unit : unit / 16.0f);
        }
    }
    return x;
}

STRUCT(softmax_state) { float top, total; };

/* A `top` to start from, against which a masked score of LOWEST_FLOAT has no weight. */
#define FIRST_TOP (0.5f * LOWEST_FLOAT)

/* What turns a query's sums into its result. */
FUNCTION float final_factor(attend_arguments a, uint head, softmax_state state) {
    if (a.sinks != ABSENT) state.total += EXP2(LOAD_FLOAT(a.sinks, head) * LOG2_E - state.top);
    return 1.0f / state.total;
}

FUNCTION void store_attended(attend_arguments a, uint row, uint head, uint column, float x) {
    if (a.gate != ABSENT) {
        address gates = row_at(a.gate, row, a.gate_stride);
        x *= sigmoid(LOAD_FLOAT(gates, head * a.gate_head_stride + column));
    }
    STORE_FLOAT(row_at(a.result, row * a.heads + head, a.value_width), column, x);
}

#endif
