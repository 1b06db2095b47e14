/* ATTEND, a page at a time with a running softmax. A group takes up to ATTEND_QUERIES queries: some
 * tokens of one span × some heads that share a cache head. They go in fours, and a thread uses each
 * chunk of a key or value that it reads for a whole four. Scores are in powers of two. */
#ifndef INGOT_KERNELS_GPU_ATTEND_H
#define INGOT_KERNELS_GPU_ATTEND_H

#include "attend_common.h"
#include "spans.h"

#define QUERY_TEAM (GROUP_THREADS / ATTEND_QUERIES)
#define KEY_TEAM (GROUP_THREADS / KERNEL_PAGE_TOKENS)

/* A column of four queries in each element. At the end it carries the threads' sums. */
SHARED(float4, attend_queries, ATTEND_QUERY_FLOATS / 4u);
SHARED(float, attend_scores, ATTEND_QUERIES *(KERNEL_PAGE_TOKENS + 1u));
SHARED(float, attend_factors, ATTEND_QUERIES);

STRUCT(chunk_sums) { float4 at[ATTEND_CHUNK]; };

STRUCT(attend_job) {
    span_tile tile;
    uint kv_head, head, heads; /* the first of its heads, and how many */
    uint queries, fours;       /* query i is head i % heads of token i / heads */
    uint key_chunks;
};

FUNCTION uint score_at(uint query, uint key) { return query * (KERNEL_PAGE_TOKENS + 1u) + key; }

/* Threads of a key's team read different chunks at once, which this puts side by side. */
FUNCTION uint query_place(attend_job job, uint four, uint chunk, uint i) {
    return (four * ATTEND_CHUNK + i) * job.key_chunks + chunk;
}

FUNCTION void stage_queries(attend_arguments a, attend_job job) {
    uint padded = job.key_chunks * ATTEND_CHUNK;
    for (uint at = THREAD; at < job.fours * padded; at += GROUP_THREADS) {
        uint four = at / padded, column = at % padded;
        float x[4];
        EACH (i, 4u) {
            uint query = least(4u * four + i, job.queries - 1u);
            address row = row_at(a.q, job.tile.row + query / job.heads, a.q_stride);
            uint head = job.head + query % job.heads;
            x[i] = column < a.key_width ? LOAD_FLOAT(row, head * a.key_width + column) : 0.0f;
        }
        attend_queries[query_place(job, four, column / ATTEND_CHUNK, column % ATTEND_CHUNK)] =
            four_floats(x[0], x[1], x[2], x[3]);
    }
}

/* Cells outside [first, end) may hold anything, and are never read. */
FUNCTION void score_page(attend_arguments a, attend_job job, address page, uint first, uint end) {
    uint key = THREAD / KEY_TEAM, lane = THREAD % KEY_TEAM;
    uint chunks = key >= first && key < end ? job.key_chunks : 0u;
    address vector = page + TO_ADDRESS(key * a.key_bytes);
    for (uint four = 0u; four < job.fours; four++) {
        float4 sum = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
        for (uint chunk = lane; chunk < chunks; chunk += KEY_TEAM) {
            cache_chunk k = load_cached(a.key_type, vector, chunk, a.key_width);
            EACH (i, ATTEND_CHUNK)
                sum = add_scaled(sum, attend_queries[query_place(job, four, chunk, i)], k.at[i]);
        }
        /* Each exchange halves what a thread holds, until it has its own query's score. */
        bool is_upper = lane >= 2u, is_odd = lane % 2u == 1u;
        float low = (is_upper ? sum.z : sum.x) + exchanged(is_upper ? sum.x : sum.z, 2u);
        float high = (is_upper ? sum.w : sum.y) + exchanged(is_upper ? sum.y : sum.w, 2u);
        float score = (is_odd ? high : low) + exchanged(is_odd ? low : high, 1u);
        attend_scores[score_at(4u * four + lane, key)] = score;
    }
}

/* Turns scores into weights. Each query's team keeps its state, with a part of the total each. */
FUNCTION softmax_state weigh_page(attend_arguments a, attend_job job, uint start,
                                  softmax_state state) {
    uint query = THREAD / QUERY_TEAM, lane = THREAD % QUERY_TEAM;
    bool is_query = query < job.queries;
    uint position = job.tile.position + query / job.heads;
    float slope = 0.0f, top = state.top, scores[KERNEL_PAGE_TOKENS / QUERY_TEAM];
    if (a.slopes != ABSENT) slope = LOAD_FLOAT(a.slopes, job.head + query % job.heads);
    EACH (i, KERNEL_PAGE_TOKENS / QUERY_TEAM) {
        uint key = lane + i * QUERY_TEAM, age = position - start - key;
        scores[i] = LOWEST_FLOAT;
        if (!is_query || age >= a.window) continue;
        float score = soft_capped(attend_scores[score_at(query, key)] * a.scale, a.softcap);
        scores[i] = (score - slope * TO_FLOAT(age)) * LOG2_E;
        top = larger(scores[i], top);
    }
    top = team_max(top, QUERY_TEAM);
    float shrink = EXP2(state.top - top);
    state.top = top;
    state.total *= shrink;
    EACH (i, KERNEL_PAGE_TOKENS / QUERY_TEAM) {
        float share = scores[i] == LOWEST_FLOAT ? 0.0f : EXP2(scores[i] - top);
        attend_scores[score_at(query, lane + i * QUERY_TEAM)] = share;
        state.total += share;
    }
    if (lane == 0u) attend_factors[query] = shrink;
    return state;
}

/* Threads are numbered by chunk of the values, then by four, then by their turn among the keys. */
FUNCTION chunk_sums add_values(attend_arguments a, attend_job job, address page, uint first,
                               uint end, chunk_sums sums) {
    uint chunk = THREAD & (a.value_team - 1u), rest = THREAD / a.value_team;
    uint query = 4u * (rest & (job.fours - 1u)), turns = GROUP_THREADS / a.value_team / job.fours;
    if (chunk * ATTEND_CHUNK >= a.value_width) return sums;
    EACH (i, ATTEND_CHUNK) {
        sums.at[i].x *= attend_factors[query];
        sums.at[i].y *= attend_factors[query + 1u];
        sums.at[i].z *= attend_factors[query + 2u];
        sums.at[i].w *= attend_factors[query + 3u];
    }
    for (uint key = first + rest / job.fours; key < end; key += turns) {
        address vector = page + TO_ADDRESS(a.values_at + key * a.value_bytes);
        cache_chunk v = load_cached(a.value_type, vector, chunk, a.value_width);
        float4 shares = four_floats(
            attend_scores[score_at(query, key)], attend_scores[score_at(query + 1u, key)],
            attend_scores[score_at(query + 2u, key)], attend_scores[score_at(query + 3u, key)]);
        EACH (i, ATTEND_CHUNK) sums.at[i] = add_scaled(sums.at[i], shares, v.at[i]);
    }
    return sums;
}

FUNCTION uint partial_of(attend_arguments a, attend_job job, uint query) {
    return ((job.tile.row + query / job.heads) * a.heads + job.head + query % job.heads) *
               a.splits +
           GROUP_Z;
}

/* Adds up the turns' sums for columns [first, first + 4) of every chunk. */
FUNCTION void store_sums(attend_arguments a, attend_job job, uint first) {
    uint owners = a.value_team * job.fours;
    for (uint at = THREAD; at < 4u * owners; at += GROUP_THREADS) {
        uint owner = at / 4u,
             column = (owner & (a.value_team - 1u)) * ATTEND_CHUNK + first + at % 4u;
        float4 sum = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
        for (uint thread = owner; thread < GROUP_THREADS; thread += owners)
            sum = add_scaled(sum, attend_queries[4u * thread + at % 4u], 1.0f);
        for (uint i = 0u; i < 4u; i++) {
            uint query = owner / a.value_team * 4u + i;
            if (query >= job.queries || column >= a.value_width) break;
            float x = float_of_four(sum, i);
            if (a.splits > 1u) {
                STORE_FLOAT(row_at(a.partials, partial_of(a, job, query), a.value_width), column,
                            x);
            } else {
                store_attended(a, job.tile.row + query / job.heads, job.head + query % job.heads,
                               column, x * attend_factors[query]);
            }
        }
    }
}

FUNCTION void finish_tile(attend_arguments a, attend_job job, softmax_state state,
                          chunk_sums sums) {
    uint query = THREAD / QUERY_TEAM;
    state.total = team_sum(state.total, QUERY_TEAM);
    BARRIER();
    if (THREAD % QUERY_TEAM == 0u && query < job.queries) {
        attend_factors[query] = final_factor(a, job.head + query % job.heads, state);
        if (a.splits > 1u) {
            STORE_FLOAT(a.totals, 2u * partial_of(a, job, query), state.top);
            STORE_FLOAT(a.totals, 2u * partial_of(a, job, query) + 1u, state.total);
        }
    }
    EACH (part, 2u) {
        EACH (i, 4u) attend_queries[4u * THREAD + i] = sums.at[4u * part + i];
        BARRIER();
        store_sums(a, job, 4u * part);
        BARRIER();
    }
}

FUNCTION void attend_tiles(attend_arguments a) {
    attend_job job;
    job.tile = find_tile(a.step, a.tokens, a.spans, a.max_spans, a.tile_tokens);
    if (job.tile.count == 0u) return;
    uint sharing = a.heads / a.kv_heads, runs = divide_up(sharing, a.tile_heads);
    uint skipped = GROUP_Y % runs * a.tile_heads;
    job.kv_head = GROUP_Y / runs;
    job.head = job.kv_head * sharing + skipped;
    job.heads = least(a.tile_heads, sharing - skipped);
    job.queries = job.heads * job.tile.count;
    job.fours = job.queries > 8u ? 4u : divide_up(job.queries, 4u);
    job.key_chunks = divide_up(a.key_width, ATTEND_CHUNK);
    uint end = job.tile.position + job.tile.count;
    uint first = job.tile.position + 1u - least(job.tile.position + 1u, a.window);
    uint pages = LOAD_UINT(a.spans, job.tile.span * SPAN_WORDS + SPAN_PAGES + a.pool);
    uint start = (first / KERNEL_PAGE_TOKENS + GROUP_Z) * KERNEL_PAGE_TOKENS;

    AWAIT_INPUTS();
    if (start >= end) {
        if (THREAD >= job.queries) return;
        STORE_FLOAT(a.totals, 2u * partial_of(a, job, THREAD), LOWEST_FLOAT);
        STORE_FLOAT(a.totals, 2u * partial_of(a, job, THREAD) + 1u, 0.0f);
        return;
    }
    stage_queries(a, job);
    softmax_state state;
    state.top = LOWEST_FLOAT;
    state.total = 0.0f;
    chunk_sums sums;
    EACH (i, ATTEND_CHUNK) sums.at[i] = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
    for (; start < end; start += a.splits * KERNEL_PAGE_TOKENS) {
        uint number = LOAD_UINT(a.step, pages + start / KERNEL_PAGE_TOKENS);
        address page = bytes_on(a.cache, number * a.kv_heads + job.kv_head, a.head_bytes);
        uint first_cell = greatest(first, start) - start;
        uint end_cell = least(end - start, KERNEL_PAGE_TOKENS);
        BARRIER();
        score_page(a, job, page, first_cell, end_cell);
        BARRIER();
        state = weigh_page(a, job, start, state);
        BARRIER();
        sums = add_values(a, job, page, first_cell, end_cell, sums);
    }
    finish_tile(a, job, state, sums);
}

/* There are no more splits than threads. Those that had no page left only their totals. */
FUNCTION void attend_merge(attend_arguments a) {
    uint row = GROUP_X, head = GROUP_Y, first = (row * a.heads + head) * a.splits;
    if (row >= LOAD_UINT(a.step, STEP_TOKEN_COUNT)) return;
    AWAIT_INPUTS();
    bool is_split = THREAD < a.splits;
    float top = is_split ? LOAD_FLOAT(a.totals, 2u * (first + THREAD)) : LOWEST_FLOAT;
    float total = is_split ? LOAD_FLOAT(a.totals, 2u * (first + THREAD) + 1u) : 0.0f;
    softmax_state state;
    state.top = team_max(top, GROUP_THREADS);
    attend_scores[THREAD] = EXP2(top - state.top);
    state.total = team_sum(total * attend_scores[THREAD], GROUP_THREADS);
    uint used = team_max_uint(total != 0.0f ? THREAD + 1u : 0u, GROUP_THREADS);
    float factor = final_factor(a, head, state);
    for (uint column = THREAD; column < a.value_width; column += GROUP_THREADS) {
        float sum = 0.0f;
        for (uint split = 0u; split < used; split++) {
            float part = LOAD_FLOAT(row_at(a.partials, first + split, a.value_width), column);
            sum = FMA(part, attend_scores[split], sum);
        }
        store_attended(a, row, head, column, sum * factor);
    }
}

#endif
