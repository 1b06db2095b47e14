/* ATTEND for prompts, by cooperative matrices with a running softmax.
 *
 * A group takes some tokens of one span × some heads that share a cache head, and each wave takes
 * MATRIX_SIDE of those queries. Keys and values of any type pass through shared memory as F16,
 * BLOCK_KEYS at a time. Scores are in powers of two. */
#version 460
#include "matrices.glsl"
#include "dialect.glsl"

#include "gpu/attend_common.h"
#include "gpu/spans.h"

DECLARE_ARGUMENTS(attend_arguments);

const uint KEY_TYPE = (VARIANT >> ATTEND_TYPES_SHIFT) & 15u;
const uint VALUE_TYPE = (VARIANT >> (ATTEND_TYPES_SHIFT + 4u)) & 15u;
const bool HAS_EXTRAS = (VARIANT & ATTEND_EXTRAS) != 0u;
/* A chunk is 8 columns, and one uvec4 of F16s. Pitches are odd, to spread rows over the banks. */
const uint KEY_CHUNKS = VARIANT == 0u ? 16u : (VARIANT >> ATTEND_WIDTH_SHIFT) & 255u;
const uint VALUE_CHUNKS = VARIANT == 0u ? 16u : VARIANT >> (ATTEND_WIDTH_SHIFT + 8u);
const uint KEY_PITCH = KEY_CHUNKS + 1u, VALUE_PITCH = VALUE_CHUNKS + 1u;
const uint SCORE_PITCH = BLOCK_KEYS / 4u + 1u, SHARE_PITCH = BLOCK_KEYS / 8u + 1u;
const uint SIDE_CHUNKS = MATRIX_SIDE / 8u, QUERIES = BLOCK_WAVES * MATRIX_SIDE;
const uint KEY_STEPS = KEY_CHUNKS / SIDE_CHUNKS, VALUE_STEPS = VALUE_CHUNKS / SIDE_CHUNKS;
const uint BLOCK_STEPS = BLOCK_KEYS / MATRIX_SIDE, VALUES_AT = BLOCK_KEYS * KEY_PITCH;
/* The lanes that share a query, and the scores that each takes. */
const uint QUERY_LANES = WAVE_SIZE / MATRIX_SIDE, LANE_KEYS = BLOCK_KEYS / QUERY_LANES;

shared uvec4 block[SHARED_BYTES / 16u]; /* first the queries; then keys, and values after them */
shared uvec4 scores[QUERIES * SCORE_PITCH];
shared uvec4 shares[QUERIES * SHARE_PITCH];
shared uvec4 factors[QUERIES / 4u];

attend_arguments a;
span_tile tile;
uint first_head, heads; /* query i is head i % heads of token i / heads */

left_matrix queries[KEY_STEPS];
sum_matrix sums[VALUE_STEPS];

uvec4 as_halves(cache_chunk x) {
    uvec4 halves;
    EACH (i, 4u) halves[i] = packFloat2x16(f16vec2(x.at[2u * i], x.at[2u * i + 1u]));
    return halves;
}

uint wave_query() { return gl_SubgroupID * MATRIX_SIDE; }

void load_queries() {
    EACH (i, (QUERIES * KEY_CHUNKS + THREADS - 1u) / THREADS) {
        uint at = min(i * THREADS + THREAD, QUERIES * KEY_CHUNKS - 1u), chunk = at % KEY_CHUNKS;
        uint query = min(at / KEY_CHUNKS, tile.count * heads - 1u);
        address row = row_at(a.q, tile.row + query / heads, a.q_stride);
        uint first = 2u * ((first_head + query % heads) * KEY_CHUNKS + chunk);
        cache_chunk x;
        EACH (j, 2u) {
            vec4 four = LOAD_FLOAT4(row, first + j) * a.scale;
            EACH (k, 4u) x.at[4u * j + k] = four[k];
        }
        block[at / KEY_CHUNKS * KEY_PITCH + chunk] = as_halves(x);
    }
    barrier();
    EACH (k, KEY_STEPS) {
        coopMatLoadNV(queries[k], block, wave_query() * KEY_PITCH + k * SIDE_CHUNKS, KEY_PITCH,
                    BY_ROWS);
    }
}

const uint KEY_LOADS = (BLOCK_KEYS * KEY_CHUNKS + THREADS - 1u) / THREADS;
const uint VALUE_LOADS = (BLOCK_KEYS * VALUE_CHUNKS + THREADS - 1u) / THREADS;
uvec4 next_keys[KEY_LOADS], next_values[VALUE_LOADS];

/* Cells outside `seen` may hold anything, so their neighbours stand in for them. */
uvec4 load_chunk(uint type, address vectors, uint bytes, uint chunks, uint i, uvec2 seen) {
    uint at = i * THREADS + THREAD;
    address vector = vectors + clamp(at / chunks, seen.x, seen.y) * bytes;
    if (type == KERNEL_F16) return LOAD_UINT4(vector, at % chunks);
    return as_halves(load_cached(type, vector, at % chunks, 8u * chunks));
}

void load_block(uint pages, uint kv_head, uint start, uint first, uint last) {
    uint number = LOAD_UINT(a.step, pages + start / KERNEL_PAGE_TOKENS),
         cell = start % KERNEL_PAGE_TOKENS;
    address page = bytes_on(a.cache, number * a.kv_heads + kv_head, a.head_bytes);
    address keys = page + cell * a.key_bytes, values = page + (a.values_at + cell * a.value_bytes);
    uvec2 seen = uvec2(max(first, start) - start, min(last - start, BLOCK_KEYS - 1u));
    EACH (i, KEY_LOADS) next_keys[i] = load_chunk(KEY_TYPE, keys, a.key_bytes, KEY_CHUNKS, i, seen);
    EACH (i, VALUE_LOADS) {
        next_values[i] = load_chunk(VALUE_TYPE, values, a.value_bytes, VALUE_CHUNKS, i, seen);
    }
}

void place_chunk(uint start, uint chunks, uint i, uvec4 halves) {
    uint at = i * THREADS + THREAD;
    if (at < BLOCK_KEYS * chunks) block[start + at / chunks * (chunks + 1u) + at % chunks] = halves;
}

void score_block() {
    EACH (j, BLOCK_STEPS) {
        sum_matrix found = sum_matrix(0.0);
        EACH (k, KEY_STEPS) {
            right_matrix keys;
            coopMatLoadNV(keys, block, j * MATRIX_SIDE * KEY_PITCH + k * SIDE_CHUNKS, KEY_PITCH,
                        BY_COLUMNS);
            found = coopMatMulAddNV(queries[k], keys, found);
        }
        coopMatStoreNV(found, scores, wave_query() * SCORE_PITCH + j * MATRIX_SIDE / 4u,
                       SCORE_PITCH, BY_ROWS);
    }
}

uint lane_query() { return wave_query() + gl_SubgroupInvocationID % MATRIX_SIDE; }
uint lane_key() { return gl_SubgroupInvocationID / MATRIX_SIDE * LANE_KEYS; }

vec4 lane_scores(uint i) {
    return uintBitsToFloat(scores[lane_query() * SCORE_PITCH + lane_key() / 4u + i]);
}

/* Turns the lane's scores into shares. It keeps only its own part of the total. */
softmax_state weigh_block(softmax_state state, uint age, float slope) {
    uint query = lane_query();
    float found[LANE_KEYS], top = state.top;
    EACH (i, LANE_KEYS / 4u) {
        vec4 four = lane_scores(i);
        EACH (j, 4u) {
            uint key = 4u * i + j;
            if (HAS_EXTRAS) four[j] = soft_capped(four[j], a.softcap) - slope * float(age - key);
            found[key] = age - key < a.window ? four[j] * LOG2_E : LOWEST_FLOAT;
            top = max(top, found[key]);
        }
    }
    UNROLL for (uint mask = MATRIX_SIDE; mask < WAVE_SIZE; mask *= 2u) {
        top = max(top, subgroupShuffleXor(top, mask));
    }
    float shrink = exp2(state.top - top), total = state.total * shrink;
    EACH (i, LANE_KEYS / 8u) {
        cache_chunk x;
        EACH (j, 8u) {
            x.at[j] = age - 8u * i - j < a.window ? exp2(found[8u * i + j] - top) : 0.0;
            total += x.at[j];
        }
        shares[query * SHARE_PITCH + lane_key() / 8u + i] = as_halves(x);
    }
    if (lane_key() == 0u) factors[query / 4u][query % 4u] = floatBitsToUint(shrink);
    return softmax_state(top, total);
}

void add_block() {
    /* With a stride of 0, every column is the queries' factors. */
    sum_matrix shrink;
    coopMatLoadNV(shrink, factors, wave_query() / 4u, 0u, BY_COLUMNS);
    left_matrix weights[BLOCK_STEPS];
    EACH (k, BLOCK_STEPS) {
        coopMatLoadNV(weights[k], shares, wave_query() * SHARE_PITCH + k * SIDE_CHUNKS, SHARE_PITCH,
                    BY_ROWS);
    }
    EACH (j, VALUE_STEPS) {
        sums[j] = multiply_elements(sums[j], shrink);
        EACH (k, BLOCK_STEPS) {
            right_matrix values;
            coopMatLoadNV(values, block,
                          VALUES_AT + k * MATRIX_SIDE * VALUE_PITCH + j * SIDE_CHUNKS, VALUE_PITCH,
                          BY_ROWS);
            sums[j] = coopMatMulAddNV(weights[k], values, sums[j]);
        }
    }
}

/* The sums leave through `scores`, BLOCK_KEYS columns at a time. */
void store_sums(softmax_state state) {
    uint query = lane_query(), row = tile.row + query / heads, head = first_head + query % heads;
    UNROLL for (uint mask = MATRIX_SIDE; mask < WAVE_SIZE; mask *= 2u) {
        state.total += subgroupShuffleXor(state.total, mask);
    }
    float factor = final_factor(a, head, state);
    address result = row_at(a.result, row * a.heads + head, 8u * VALUE_CHUNKS);
    EACH (part, VALUE_STEPS / BLOCK_STEPS) {
        subgroupBarrier();
        EACH (j, BLOCK_STEPS) {
            coopMatStoreNV(sums[part * BLOCK_STEPS + j], scores,
                         wave_query() * SCORE_PITCH + j * MATRIX_SIDE / 4u, SCORE_PITCH, BY_ROWS);
        }
        subgroupBarrier();
        if (query >= tile.count * heads) continue;
        EACH (i, LANE_KEYS / 4u) {
            vec4 four = lane_scores(i) * factor;
            uint column = part * BLOCK_KEYS + lane_key() + 4u * i;
            if (!HAS_EXTRAS) STORE_FLOAT4(result, column / 4u, four);
            if (HAS_EXTRAS)
                EACH (j, 4u) store_attended(a, row, head, column + j, four[j]);
        }
    }
}

void main() {
    a = ALL_ARGUMENTS;
    tile = find_tile(a.step, a.tokens, a.spans, a.max_spans, a.tile_tokens);
    if (tile.count == 0u) return;
    uint sharing = a.heads / a.kv_heads, runs = divide_up(sharing, a.tile_heads);
    uint kv_head = GROUP_Y / runs, skipped = GROUP_Y % runs * a.tile_heads;
    first_head = kv_head * sharing + skipped;
    heads = min(a.tile_heads, sharing - skipped);
    uint first = tile.position + 1u - min(tile.position + 1u, a.window);
    uint last = tile.position + tile.count - 1u, start = first / BLOCK_KEYS * BLOCK_KEYS;
    uint pages = LOAD_UINT(a.spans, tile.span * SPAN_WORDS + SPAN_PAGES + a.pool);
    uint position = min(tile.position + lane_query() / heads, last);
    float slope = 0.0;
    if (HAS_EXTRAS && a.slopes != ABSENT)
        slope = LOAD_FLOAT(a.slopes, first_head + lane_query() % heads);

    load_block(pages, kv_head, start, first, last);
    load_queries();
    EACH (j, VALUE_STEPS) sums[j] = sum_matrix(0.0);
    softmax_state state = softmax_state(FIRST_TOP, 0.0);
    for (; start <= last; start += BLOCK_KEYS) {
        barrier();
        EACH (i, KEY_LOADS) place_chunk(0u, KEY_CHUNKS, i, next_keys[i]);
        EACH (i, VALUE_LOADS) place_chunk(VALUES_AT, VALUE_CHUNKS, i, next_values[i]);
        if (start + BLOCK_KEYS <= last) load_block(pages, kv_head, start + BLOCK_KEYS, first, last);
        barrier();
        score_block();
        subgroupBarrier();
        state = weigh_block(state, position - start - lane_key(), slope);
        subgroupBarrier();
        add_block();
    }
    store_sums(state);
}
