/* ATTEND for one token of a few, over an F16 cache. For a lone token it also rotates and stores,
 * so that a layer's attention is one dispatch.
 *
 * Group (x, y, z) takes token x, the y-th run of heads that share a cache head, and every
 * splits-th round of keys from the z-th. A team of threads holds 8 keys and their values, 8 columns
 * each. The last group of a run to finish merges the splits, in their own order. Scores are in
 * powers of two.
 *
 * Loops stay rolled where they can: once a layer's kernels outgrow the instruction cache, fetching
 * them takes longer than running them. */
#version 460
#define PUSHED token_places
#include "dialect.glsl"

#include "gpu/attend_common.h"
#include "gpu/rope_store.h"

DECLARE_ARGUMENTS(token_arguments);
layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer handed_over {
    float at;
};
#define HANDED_OVER(base, i) CELL(handed_over, base, i, 4ul)

const bool ROTATES = (VARIANT & ATTEND_ROTATES) != 0u, HAS_NORMS = (VARIANT & ATTEND_NORMS) != 0u;
const bool HAS_EXTRAS = (VARIANT & ATTEND_EXTRAS) != 0u;
const uint HEADS = VARIANT == 0u ? 4u : (VARIANT >> ATTEND_HEADS_SHIFT) & 15u;
const uint TEAM = VARIANT == 0u ? 16u : (VARIANT >> ATTEND_WIDTH_SHIFT) & 255u;
const uint WIDTH = 8u * TEAM, TEAMS = THREADS / TEAM, ROUND = TEAMS * TOKEN_KEYS;

shared vec2 turns[WIDTH / 2u];
shared vec4 fresh[(HEADS + 2u) * WIDTH / 4u]; /* the queries, the key and the value */
shared uvec4 fresh_halves[2u * TEAM];
shared float score_parts[HEADS * THREADS]; /* by head, team, eighth of a team, and key */
shared vec4 shares[HEADS * ROUND / 4u];
shared float shrinks[HEADS];
shared softmax_state states[HEADS];
shared vec4 team_sums[2u * THREADS];
shared uint arrivals;
#define FRESH(i) fresh[(i) / 4u][(i) % 4u]

attend_arguments attend;
uint team, lane, first_head, kv_head, position;
uvec4 keys[TOKEN_KEYS], values[TOKEN_KEYS];
mat2x4 sums[HEADS];

mat2x4 as_floats(uvec4 halves) {
    return mat2x4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y), unpackHalf2x16(halves.z),
                  unpackHalf2x16(halves.w));
}

address page_at(uint page) { return bytes_on(a.cache, page * a.kv_heads + kv_head, a.head_bytes); }

/* Team i reads query i, and the next two read the key and the value. */
void read_fresh(rope_store_arguments store) {
    uint vector = min(team, HEADS + 1u);
    bool is_query = vector < HEADS, is_key = vector == HEADS;
    address source = is_query ? store.q : (is_key ? store.k : store.v);
    uint stride =
        is_query ? store.q_head_stride : (is_key ? store.k_head_stride : store.v_head_stride);
    source = floats_on(source, (is_query ? first_head + vector : kv_head) * stride + 8u * lane);
    mat2x4 x = mat2x4(LOAD_FLOAT4(source, 0u), LOAD_FLOAT4(source, 1u));
    if (HAS_NORMS) {
        address gain = is_query ? store.q_gain : (is_key ? store.k_gain : store.v_gain);
        float epsilon = is_query ? store.q_epsilon : (is_key ? store.k_epsilon : store.v_epsilon);
        address own = gain != ABSENT ? floats_on(gain, 8u * lane) : source;
        mat2x4 gains = mat2x4(LOAD_FLOAT4(own, 0u), LOAD_FLOAT4(own, 1u));
        float squares = team_sum(dot(x[0], x[0]) + dot(x[1], x[1]), TEAM);
        if (epsilon >= 0.0) x *= norm_factor(squares / float(WIDTH) + epsilon);
        if (gain != ABSENT) x = matrixCompMult(x, gains);
    }
    if (team == vector)
        EACH (j, 2u) fresh[2u * THREAD + j] = x[j];
}

void rotate_and_store(bool is_storing) {
    rope_store_arguments store = ALL_ARGUMENTS.store;
    uint pairs = store.rope_width / 2u, cell = LOAD_UINT(a.tokens, TOKEN_CELLS + a.pool);
    float frequency =
        LOAD_FLOAT(pairs > 0u ? store.frequencies : store.q, THREAD < pairs ? THREAD : 0u);
    read_fresh(store);
    if (THREAD < pairs) {
        rotation turn = rotation_by(float(position) * frequency);
        turns[THREAD] = vec2(turn.cosine, turn.sine) * store.magnitude;
    }
    barrier();
    ROLLED for (uint i = THREAD; i < (HEADS + 1u) * WIDTH / 2u; i += THREADS) {
        uint pair = i % (WIDTH / 2u);
        if (pair >= pairs) continue;
        uint first = i / (WIDTH / 2u) * WIDTH + (store.halves != 0u ? pair : 2u * pair);
        uint second = first + (store.halves != 0u ? pairs : 1u);
        vec2 x = vec2(FRESH(first), FRESH(second)), turn = turns[pair];
        FRESH(first) = x.x * turn.x - x.y * turn.y;
        FRESH(second) = x.x * turn.y + x.y * turn.x;
    }
    barrier();
    /* Two columns each, of the key and then the value. */
    if (THREAD < WIDTH) {
        uint at = HEADS * WIDTH + 2u * THREAD;
        uint halves = HALF_TO_BITS(FRESH(at)) | HALF_TO_BITS(FRESH(at + 1u)) << 16u;
        fresh_halves[THREAD / 4u][THREAD % 4u] = halves;
        uint vector = THREAD / (WIDTH / 2u) * KERNEL_PAGE_TOKENS + cell % KERNEL_PAGE_TOKENS;
        if (is_storing) {
            STORE_UINT(page_at(cell / KERNEL_PAGE_TOKENS),
                       vector * WIDTH / 2u + THREAD % (WIDTH / 2u), halves);
        }
    }
}

void read_queries() {
    address row = floats_on(row_at(attend.q, GROUP_X, attend.q_stride), first_head * WIDTH);
    if (THREAD < HEADS * WIDTH / 4u) fresh[THREAD] = LOAD_FLOAT4(row, THREAD);
}

/* A team's keys are consecutive and in one page. Those out of sight repeat one that is in it. */
void load_keys(uint pages, uint start, uint first) {
    uint page = LOAD_UINT(a.step, pages + clamp(start, first, position) / KERNEL_PAGE_TOKENS);
    address column = page_at(page) + 16u * lane;
    EACH (i, TOKEN_KEYS) {
        address cell =
            column + clamp(start + i, first, position) % KERNEL_PAGE_TOKENS * (2u * WIDTH);
        keys[i] = LOAD_UINT4(cell, 0u);
        values[i] = LOAD_UINT4(cell, KERNEL_PAGE_TOKENS * TEAM);
    }
}

/* What was loaded from the token's own cell came before it was stored, and may be NaN. */
void use_fresh(uint start, uint first) {
    EACH (i, TOKEN_KEYS) {
        if (max(start + i, first) < position) continue;
        keys[i] = fresh_halves[lane];
        values[i] = fresh_halves[TEAM + lane];
    }
}

void score_keys() {
    mat2x4 floats[TOKEN_KEYS];
    EACH (i, TOKEN_KEYS) floats[i] = as_floats(keys[i]);
    ROLLED for (uint h = 0u; h < HEADS; h++) {
        vec4 low = fresh[2u * (h * TEAM + lane)], high = fresh[2u * (h * TEAM + lane) + 1u];
        float parts[TOKEN_KEYS];
        EACH (i, TOKEN_KEYS) parts[i] = dot(floats[i][0], low) + dot(floats[i][1], high);
        /* Each exchange halves what a thread holds, until it has key lane % 8's. */
        EACH (level, 3u) {
            uint mask = 4u >> level;
            bool is_upper = (lane & mask) != 0u;
            EACH (i, 4u) {
                if (i >= mask) continue;
                float kept = is_upper ? parts[i + mask] : parts[i];
                parts[i] = kept + subgroupShuffleXor(is_upper ? parts[i] : parts[i + mask], mask);
            }
        }
        score_parts[h * THREADS + THREAD] = parts[0];
    }
}

float score_of(uint h, uint key, uint age) {
    float score = 0.0;
    EACH (i, TEAM / 8u) score += score_parts[h * THREADS + key / 8u * TEAM + 8u * i + key % 8u];
    score *= attend.scale;
    if (HAS_EXTRAS) {
        score = soft_capped(score, attend.softcap);
        if (attend.slopes != ABSENT)
            score -= LOAD_FLOAT(attend.slopes, first_head + h) * float(age);
    }
    return age < a.window ? score * LOG2_E : LOWEST_FLOAT;
}

/* Wave h keeps head h's state, with a part of the total in each lane. The others only follow. */
softmax_state weigh_round(softmax_state state, uint start) {
    const uint HELD = ROUND / WAVE_SIZE;
    uint wave = THREAD / WAVE_SIZE, h = wave % HEADS, first_key = THREAD % WAVE_SIZE;
    float scores[HELD], top = state.top;
    EACH (i, HELD) {
        uint key = first_key + i * WAVE_SIZE;
        scores[i] = score_of(h, key, position - start - key);
        top = max(top, scores[i]);
    }
    top = team_max(top, WAVE_SIZE);
    float shrink = exp2(state.top - top), total = state.total * shrink;
    EACH (i, HELD) {
        uint at = h * ROUND + first_key + i * WAVE_SIZE;
        float share = exp2(scores[i] - top);
        total += share;
        if (wave == h) shares[at / 4u][at % 4u] = share;
    }
    if (THREAD == h * WAVE_SIZE) shrinks[h] = shrink;
    return softmax_state(top, total);
}

void add_values() {
    EACH (h, HEADS) sums[h] *= shrinks[h];
    EACH (i, TOKEN_KEYS) {
        mat2x4 value = as_floats(values[i]);
        EACH (h, HEADS) {
            float share = shares[h * ROUND / 4u + 2u * team + i / 4u][i % 4u];
            EACH (j, 2u) sums[h][j] = fma(value[j], vec4(share), sums[h][j]);
        }
    }
}

/* Leaves each head's sums in `fresh`, in place of its query. */
void join_teams() {
    ROLLED for (uint h = 0u; h < HEADS; h++) {
        mat2x4 own = sums[0];
        EACH (i, HEADS)
            if (i == h) own = sums[i];
        EACH (j, 2u) team_sums[2u * THREAD + j] = own[j];
        barrier();
        if (THREAD < WIDTH) {
            float sum = 0.0;
            EACH (i, TEAMS) sum += team_sums[i * WIDTH / 4u + THREAD / 4u][THREAD % 4u];
            FRESH(h * WIDTH + THREAD) = sum;
        }
        barrier();
    }
}

uint partial_of(uint h) { return (GROUP_X * attend.heads + first_head + h) * a.splits; }

/* Hands this split's sums over, and returns whether all the others have handed over theirs. */
bool is_last_of(uint splits) {
    ROLLED for (uint at = THREAD; at < HEADS * WIDTH; at += THREADS) {
        uint h = at / WIDTH, column = at % WIDTH, partial = partial_of(h) + GROUP_Z;
        HANDED_OVER(attend.partials, partial * WIDTH + column) = FRESH(at);
        if (column < 2u) {
            HANDED_OVER(attend.totals, 2u * partial + column) =
                column == 0u ? states[h].top : states[h].total;
        }
    }
    uint counter = GROUP_X * a.kv_heads * a.runs + GROUP_Y;
    memoryBarrierBuffer();
    barrier();
    if (THREAD == 0u) {
        arrivals = atomicAdd(LOAD_UINT(a.counters, counter), 1u) + 1u;
        if (arrivals == splits) STORE_UINT(a.counters, counter, 0u);
    }
    memoryBarrierBuffer();
    barrier();
    return arrivals == splits;
}

float merge_splits(uint h, uint column, uint splits, out softmax_state state) {
    const uint AT_ONCE = 4u;
    state = softmax_state(LOWEST_FLOAT, 0.0);
    float sum = 0.0;
    ROLLED for (uint first = 0u; first < splits; first += AT_ONCE) {
        vec3 parts[AT_ONCE];
        EACH (i, AT_ONCE) {
            uint partial = partial_of(h) + min(first + i, splits - 1u);
            address totals = floats_on(attend.totals, 2u * partial);
            parts[i] = vec3(HANDED_OVER(totals, 0u), HANDED_OVER(totals, 1u),
                            HANDED_OVER(attend.partials, partial * WIDTH + column));
        }
        EACH (i, AT_ONCE) {
            float top = max(state.top, parts[i].x), shrink = exp2(state.top - top);
            float share = first + i < splits ? exp2(parts[i].x - top) : 0.0;
            state = softmax_state(top, state.total * shrink + parts[i].y * share);
            sum = sum * shrink + parts[i].z * share;
        }
    }
    return sum;
}

void write_result(uint splits) {
    ROLLED for (uint at = THREAD; at < HEADS * WIDTH; at += THREADS) {
        uint h = at / WIDTH, column = at % WIDTH;
        softmax_state state = states[h];
        float sum = splits > 1u ? merge_splits(h, column, splits, state) : FRESH(at);
        sum *= final_factor(attend, first_head + h, state);
        store_attended(attend, GROUP_X, first_head + h, column, sum);
    }
}

void main() {
    if (!ROTATES && GROUP_X >= LOAD_UINT(a.step, STEP_TOKEN_COUNT)) return;
    uint span = ROTATES ? 0u : LOAD_UINT(a.tokens, GROUP_X * TOKEN_WORDS + TOKEN_SPAN);
    uint pages = LOAD_UINT(a.spans, span * SPAN_WORDS + SPAN_PAGES + a.pool);
    position = LOAD_UINT(a.tokens, GROUP_X * TOKEN_WORDS + TOKEN_POSITION);
    attend = ALL_ARGUMENTS.attend;
    team = THREAD / TEAM;
    lane = THREAD % TEAM;
    first_head = GROUP_Y * HEADS;
    kv_head = GROUP_Y / a.runs;

    uint first = position + 1u - min(position + 1u, a.window);
    uint splits = min(position / ROUND - first / ROUND + 1u, a.splits);
    if (GROUP_Z >= splits) return;
    uint first_start = (first / ROUND + GROUP_Z) * ROUND, own = team * TOKEN_KEYS;
    softmax_state state = softmax_state(FIRST_TOP, 0.0);
    EACH (h, HEADS) sums[h] = mat2x4(0.0);
    ROLLED for (uint start = first_start; start <= position; start += a.splits * ROUND) {
        load_keys(pages, start + own, first);
        if (start == first_start) {
            if (ROTATES) rotate_and_store(GROUP_Z == 0u && GROUP_Y == kv_head * a.runs);
            if (!ROTATES) read_queries();
            barrier();
        }
        if (ROTATES) use_fresh(start + own, first);
        score_keys();
        barrier();
        state = weigh_round(state, start);
        barrier();
        add_values();
    }
    state.total = team_sum(state.total, WAVE_SIZE);
    if (THREAD % WAVE_SIZE == 0u && THREAD / WAVE_SIZE < HEADS) states[THREAD / WAVE_SIZE] = state;
    join_teams();
    if (splits == 1u || is_last_of(splits)) write_result(splits);
}
