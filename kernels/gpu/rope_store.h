/* ROPE_STORE. A team takes some heads of a token, and a thread their columns lane + i × team. */
#ifndef INGOT_KERNELS_GPU_ROPE_STORE_H
#define INGOT_KERNELS_GPU_ROPE_STORE_H

#include "../quant/cache_rounding.h"
#include "common.h"

STRUCT(rotation) { float cosine, sine; };

/* Hardware sines lose the phase of a large angle. This finds the fraction of a turn in integers,
 * as the angle's 24 bits times 2^64 / 2π, and then needs only an eighth of a circle. */
FUNCTION rotation rotation_by(float angle) {
    uint bits = FLOAT_TO_BITS(angle), exponent = (bits >> 23u) & 255u;
    address unit = (TO_ADDRESS(0x28be60dbu) << 32u) | TO_ADDRESS(0x9391054au);
    unit =
        exponent < 150u ? unit >> least(150u - exponent, 63u) : unit << least(exponent - 150u, 63u);
    uint turn = TO_UINT((unit * TO_ADDRESS((bits & 0x7fffffu) | 0x800000u)) >> 32u);
    if (angle < 0.0f) turn = 0u - turn;
    uint quarter = (turn + 0x20000000u) >> 30u;
    float x = TO_FLOAT(TO_INT(turn - (quarter << 30u))) * 1.4629180793e-9f, xx = x * x;
    float odd = FMA(xx, FMA(xx, 1.0f / 362880.0f, -1.0f / 5040.0f), 1.0f / 120.0f);
    float even = FMA(xx, FMA(xx, 1.0f / 40320.0f, -1.0f / 720.0f), 1.0f / 24.0f);
    float sine = FMA(x * xx, FMA(xx, odd, -1.0f / 6.0f), x);
    float cosine = FMA(xx, FMA(xx, even, -0.5f), 1.0f);
    float sign = quarter >= 2u ? -1.0f : 1.0f;
    rotation result;
    result.cosine = sign * (quarter % 2u == 1u ? -sine : cosine);
    result.sine = sign * (quarter % 2u == 1u ? cosine : sine);
    return result;
}

/* A run of heads, at its first. */
STRUCT(head_job) {
    address source, prefix, gain, target;
    uint count, source_step, prefix_step, target_bytes;
    uint prefix_width, width, rope_width, type; /* `width` counts the prefix, and is 0 if idle */
    float epsilon;
};

FUNCTION head_job find_heads(rope_store_arguments a, uint row) {
    uint q_runs = divide_up(a.heads, a.run), kv_runs = divide_up(a.kv_heads, a.run);
    bool is_query = GROUP_Y < q_runs, is_value = GROUP_Y >= q_runs + kv_runs;
    uint head = (GROUP_Y - (is_query ? 0u : q_runs) - (is_value ? kv_runs : 0u)) * a.run;
    uint cell = LOAD_UINT(a.tokens, row * TOKEN_WORDS + TOKEN_CELLS + a.pool);
    address page = bytes_on(a.cache, cell / KERNEL_PAGE_TOKENS * a.kv_heads + head, a.head_bytes);
    cell %= KERNEL_PAGE_TOKENS;
    head_job job;
    job.count = least(a.run, (is_query ? a.heads : a.kv_heads) - head);
    job.prefix = is_query ? row_at(a.q_prefix, row, a.q_prefix_stride)
                          : row_at(a.k_prefix, row, a.k_prefix_stride);
    job.prefix_step = is_query ? a.q_prefix_head_stride : a.k_prefix_head_stride;
    job.target_bytes = is_query ? 4u * a.key_width : a.head_bytes;
    job.prefix_width = is_value ? 0u : a.prefix_width;
    job.width = is_value ? a.value_width : a.key_width;
    job.rope_width = is_value ? 0u : a.rope_width;
    if (is_query) {
        job.source = row_at(a.q, row, a.q_stride);
        job.source_step = a.q_head_stride;
        job.gain = a.q_gain;
        job.epsilon = a.q_epsilon;
        job.type = KERNEL_F32;
        job.target = row_at(a.result, row * a.heads + head, a.key_width);
    } else if (!is_value) {
        job.source = row_at(a.k, row, a.k_stride);
        job.source_step = a.k_head_stride;
        job.gain = a.k_gain;
        job.epsilon = a.k_epsilon;
        job.type = a.key_type;
        job.target = bytes_on(page, cell, a.key_bytes);
    } else {
        job.source = row_at(a.v, row, a.v_stride);
        job.source_step = a.v_head_stride;
        job.gain = a.v_gain;
        job.epsilon = a.v_epsilon;
        job.type = a.value_type;
        job.target = page + TO_ADDRESS(KERNEL_PAGE_TOKENS * a.key_bytes + cell * a.value_bytes);
    }
    job.source = row_at(job.source, head, job.source_step);
    job.prefix = row_at(job.prefix, head, job.prefix_step);
    return job;
}

/* The greatest of these in a block gives its largest magnitude, and whether a positive value has
 * it. */
FUNCTION uint extreme_of(float x) { return (FLOAT_TO_BITS(x) << 1u) | (~FLOAT_TO_BITS(x) >> 31u); }

/* A block that is not finite gets a `scale`, in F16, of NaN. */
STRUCT(block_rounding) {
    float inverse;
    uint scale;
    bool is_bytes, is_sound;
};

FUNCTION block_rounding rounding_for(uint extreme, bool is_bytes) {
    float size = FLOAT_FROM_BITS(extreme >> 1u);
    float unit = is_bytes ? q8_0_unit(size) : q4_0_unit(-size, extreme % 2u == 1u ? size : 0.0f);
    block_rounding found;
    found.inverse = rounding_inverse(unit);
    found.is_bytes = is_bytes;
    found.is_sound = is_finite(size);
    found.scale = found.is_sound ? HALF_TO_BITS(unit) : 0x7e00u;
    return found;
}

FUNCTION int code_of(block_rounding rounding, float x) {
    if (!rounding.is_sound) return 0;
    return rounding.is_bytes ? q8_0_code(x, rounding.inverse) : q4_0_code(x, rounding.inverse);
}

SHARED(uint, rope_codes, GROUP_THREADS);

/* The whole group comes here, and each 32 threads hold a block's values. */
FUNCTION void store_blocks(head_job job, uint column, float x) {
    bool is_bytes = job.type == KERNEL_Q8_0;
    block_rounding rounding = rounding_for(team_max_uint(extreme_of(x), 32u), is_bytes);
    int code = code_of(rounding, x);
    BARRIER();
    rope_codes[THREAD] = TO_UINT(code) & 255u;
    BARRIER();
    uint place = THREAD % 32u, pair = THREAD + place, code_pairs = is_bytes ? 16u : 8u;
    if (column >= job.width || place > code_pairs) return;
    address block = bytes_on(job.target, column / 32u, 2u + 2u * code_pairs);
    if (place == code_pairs) {
        STORE_U16(block, 0u, rounding.scale);
        return;
    }
    uint codes = rope_codes[pair] | (rope_codes[pair + 1u] << 8u);
    if (!is_bytes) codes |= (rope_codes[pair + 16u] << 4u) | (rope_codes[pair + 17u] << 12u);
    STORE_U16(block, 1u + place, codes);
}

/* Past the prefix, a column becomes own × itself + crossed × its partner. */
STRUCT(column_mix) {
    float own, crossed;
    uint inner, partner; /* counted from the prefix's end; 0 where there is nothing to read */
};

FUNCTION column_mix mix_of(rope_store_arguments a, head_job job, uint column, float position) {
    column_mix found;
    found.own = 1.0f;
    found.crossed = 0.0f;
    found.inner = found.partner = 0u;
    if (column < job.prefix_width || column >= job.width) return found;
    uint inner = column - job.prefix_width, pairs = job.rope_width / 2u;
    found.inner = found.partner = inner;
    if (inner < job.rope_width) {
        bool is_second = a.halves != 0u ? inner >= pairs : inner % 2u == 1u;
        uint distance = a.halves != 0u ? pairs : 1u;
        found.partner = is_second ? inner - distance : inner + distance;
        uint pair = a.halves != 0u ? least(inner, found.partner) : inner / 2u;
        rotation turned = rotation_by(position * LOAD_FLOAT(a.frequencies, pair));
        found.own = turned.cosine * a.magnitude;
        found.crossed = (is_second ? turned.sine : -turned.sine) * a.magnitude;
    }
    if (job.gain == ABSENT) return found;
    found.own *= LOAD_FLOAT(job.gain, inner);
    found.crossed *= LOAD_FLOAT(job.gain, found.partner);
    return found;
}

FUNCTION void store_head(head_job job, float4 x, uint lane, uint team) {
    if (job.type == KERNEL_F32) {
        EACH (i, ROPE_HELD) {
            uint column = lane + i * team;
            if (column < job.width) STORE_FLOAT(job.target, column, float_of_four(x, i));
        }
    } else if (job.type == KERNEL_F16) {
        EACH (i, ROPE_HELD) {
            uint column = lane + i * team;
            if (column < job.width)
                STORE_U16(job.target, column, HALF_TO_BITS(float_of_four(x, i)));
        }
    } else {
        ROLLED for (uint i = 0u; i < ROPE_HELD; i++)
            store_blocks(job, lane + i * team, float_of_four(x, i));
    }
}

FUNCTION void rope_store(rope_store_arguments a) {
    uint rows = LOAD_UINT(a.step, STEP_TOKEN_COUNT), lane = THREAD & (a.team - 1u);
    uint row = (GROUP_X * GROUP_THREADS + THREAD) / a.team;
    if (GROUP_X * GROUP_THREADS >= rows * a.team) return;
    head_job job = find_heads(a, least(row, rows - 1u));
    float share = RECIPROCAL(TO_FLOAT(job.width - job.prefix_width));
    if (row >= rows) job.width = 0u;
    float position =
        TO_FLOAT(LOAD_UINT(a.tokens, least(row, rows - 1u) * TOKEN_WORDS + TOKEN_POSITION));
    column_mix mixes[ROPE_HELD];
    EACH (i, ROPE_HELD) mixes[i] = mix_of(a, job, lane + i * a.team, position);

    AWAIT_INPUTS();
    ROLLED for (uint head = 0u; head < job.count; head++) {
        float x[ROPE_HELD], squares = 0.0f;
        EACH (i, ROPE_HELD) {
            uint column = lane + i * a.team;
            float own = LOAD_FLOAT(job.source, mixes[i].inner);
            x[i] =
                FMA(mixes[i].own, own, mixes[i].crossed * LOAD_FLOAT(job.source, mixes[i].partner));
            if (column >= job.prefix_width && column < job.width) squares = FMA(own, own, squares);
        }
        if (job.epsilon >= 0.0f) {
            float scale = norm_factor(FMA(team_sum(squares, a.team), share, job.epsilon));
            EACH (i, ROPE_HELD) x[i] *= scale;
        }
        if (job.prefix_width != 0u) {
            EACH (i, ROPE_HELD) {
                uint column = lane + i * a.team;
                if (column < job.prefix_width) x[i] = LOAD_FLOAT(job.prefix, column);
            }
        }
        store_head(job, four_floats(x[0], x[1], x[2], x[3]), lane, a.team);
        job.source = floats_on(job.source, job.source_step);
        job.prefix = floats_on(job.prefix, job.prefix_step);
        job.target += TO_ADDRESS(job.target_bytes);
    }
}

#endif
