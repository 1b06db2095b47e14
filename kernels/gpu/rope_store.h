/* ROPE_STORE. A team takes one head, and thread `lane` its columns lane + i × team. */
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

STRUCT(head_job) {
    address source, prefix, gain, target;
    uint prefix_width, width, rope_width, type; /* `width` counts the prefix, and is 0 if idle */
    float epsilon;
};

FUNCTION address head_at(address base, uint row, uint stride, uint head, uint head_stride) {
    return floats_on(row_at(base, row, stride), head * head_stride);
}

FUNCTION head_job find_head(rope_store_arguments a, uint row, uint vector) {
    head_job job;
    job.prefix_width = a.prefix_width;
    job.width = a.key_width;
    job.rope_width = a.rope_width;
    if (vector < a.heads) {
        job.source = head_at(a.q, row, a.q_stride, vector, a.q_head_stride);
        job.prefix = head_at(a.q_prefix, row, a.q_prefix_stride, vector, a.q_prefix_head_stride);
        job.gain = a.q_gain;
        job.epsilon = a.q_epsilon;
        job.type = KERNEL_F32;
        job.target = row_at(a.result, row * a.heads + vector, a.key_width);
        return job;
    }
    bool is_key = vector < a.heads + a.kv_heads;
    uint head = vector - a.heads - (is_key ? 0u : a.kv_heads);
    uint cell = LOAD_UINT(a.tokens, row * TOKEN_WORDS + TOKEN_CELLS + a.pool);
    address page = bytes_on(a.cache, cell / KERNEL_PAGE_TOKENS * a.kv_heads + head, a.head_bytes);
    cell %= KERNEL_PAGE_TOKENS;
    job.prefix = head_at(a.k_prefix, row, a.k_prefix_stride, head, a.k_prefix_head_stride);
    if (is_key) {
        job.source = head_at(a.k, row, a.k_stride, head, a.k_head_stride);
        job.gain = a.k_gain;
        job.epsilon = a.k_epsilon;
        job.type = a.key_type;
        job.target = bytes_on(page, cell, a.key_bytes);
        return job;
    }
    job.source = head_at(a.v, row, a.v_stride, head, a.v_head_stride);
    job.gain = a.v_gain;
    job.epsilon = a.v_epsilon;
    job.type = a.value_type;
    job.target = page + TO_ADDRESS(KERNEL_PAGE_TOKENS * a.key_bytes + cell * a.value_bytes);
    job.prefix_width = job.rope_width = 0u;
    job.width = a.value_width;
    return job;
}

SHARED(uint, rope_codes, GROUP_THREADS);

/* The whole group comes here, and each 32 threads hold a block's values. */
FUNCTION void store_blocks(head_job job, uint column, float x) {
    /* The largest magnitude, and then whether a positive value has it. */
    uint bits = FLOAT_TO_BITS(x), extreme = team_max_uint((bits << 1u) | (~bits >> 31u), 32u);
    float size = FLOAT_FROM_BITS(extreme >> 1u);
    bool is_bytes = job.type == KERNEL_Q8_0, is_sound = is_finite(size);
    float unit = is_bytes ? q8_0_unit(size) : q4_0_unit(-size, extreme % 2u == 1u ? size : 0.0f);
    float inverse = rounding_inverse(unit);
    int code = 0;
    if (is_sound) code = is_bytes ? q8_0_code(x, inverse) : q4_0_code(x, inverse);
    BARRIER();
    rope_codes[THREAD] = TO_UINT(code) & 255u;
    BARRIER();
    uint place = THREAD % 32u, pair = THREAD + place, code_pairs = is_bytes ? 16u : 8u;
    if (job.type <= KERNEL_F16 || column >= job.width || place > code_pairs) return;
    address block = bytes_on(job.target, column / 32u, 2u + 2u * code_pairs);
    if (place == code_pairs) {
        STORE_U16(block, 0u, is_sound ? HALF_TO_BITS(unit) : 0x7e00u);
        return;
    }
    uint codes = rope_codes[pair] | (rope_codes[pair + 1u] << 8u);
    if (!is_bytes) codes |= (rope_codes[pair + 16u] << 4u) | (rope_codes[pair + 17u] << 12u);
    STORE_U16(block, 1u + place, codes);
}

FUNCTION void rope_store(rope_store_arguments a) {
    uint rows = LOAD_UINT(a.step, STEP_TOKEN_COUNT), lane = THREAD & (a.team - 1u);
    uint row = GROUP_X, vector = (GROUP_Y * GROUP_THREADS + THREAD) / a.team;
    if (row >= rows) return;
    head_job job = find_head(a, row, least(vector, a.vectors - 1u));
    if (vector >= a.vectors) job.width = 0u;
    float position = TO_FLOAT(LOAD_UINT(a.tokens, row * TOKEN_WORDS + TOKEN_POSITION));

    /* A column becomes own × itself + crossed × its partner. Neither depends on the inputs. */
    float own[ROPE_HELD], crossed[ROPE_HELD];
    uint partners[ROPE_HELD], pairs = job.rope_width / 2u;
    EACH (i, ROPE_HELD) {
        uint column = lane + i * a.team, inner = column - job.prefix_width;
        own[i] = 1.0f;
        crossed[i] = 0.0f;
        partners[i] = inner;
        if (column < job.prefix_width || column >= job.width) continue;
        if (inner < job.rope_width) {
            bool is_second = a.halves != 0u ? inner >= pairs : inner % 2u == 1u;
            uint distance = a.halves != 0u ? pairs : 1u;
            partners[i] = is_second ? inner - distance : inner + distance;
            uint pair = a.halves != 0u ? least(inner, partners[i]) : inner / 2u;
            rotation turned = rotation_by(position * LOAD_FLOAT(a.frequencies, pair));
            own[i] = turned.cosine * a.magnitude;
            crossed[i] = (is_second ? turned.sine : -turned.sine) * a.magnitude;
        }
        if (job.gain == ABSENT) continue;
        own[i] *= LOAD_FLOAT(job.gain, inner);
        crossed[i] *= LOAD_FLOAT(job.gain, partners[i]);
    }

    AWAIT_INPUTS();
    float x[ROPE_HELD], others[ROPE_HELD], squares = 0.0f, scale = 1.0f;
    EACH (i, ROPE_HELD) {
        uint column = lane + i * a.team, inner = column - job.prefix_width;
        bool is_prefix = column < job.prefix_width, is_held = column < job.width;
        address source = is_prefix ? floats_on(job.prefix, column) : floats_on(job.source, inner);
        x[i] = is_held ? LOAD_FLOAT(source, 0u) : 0.0f;
        others[i] = partners[i] != inner ? LOAD_FLOAT(job.source, partners[i]) : 0.0f;
    }
    if (a.q_epsilon >= 0.0f || a.k_epsilon >= 0.0f || a.v_epsilon >= 0.0f) {
        EACH (i, ROPE_HELD) {
            if (lane + i * a.team >= job.prefix_width) squares = FMA(x[i], x[i], squares);
        }
        squares = team_sum(squares, a.team) / TO_FLOAT(job.width - job.prefix_width);
        if (job.epsilon >= 0.0f) scale = RECIPROCAL(SQRT(squares + job.epsilon));
    }
    EACH (i, ROPE_HELD) {
        uint column = lane + i * a.team;
        if (column >= job.prefix_width) x[i] = FMA(own[i], x[i], crossed[i] * others[i]) * scale;
        if (column >= job.width) continue;
        if (job.type == KERNEL_F32) STORE_FLOAT(job.target, column, x[i]);
        if (job.type == KERNEL_F16) STORE_U16(job.target, column, HALF_TO_BITS(x[i]));
    }
    bool has_cache_heads = (GROUP_Y + 1u) * GROUP_THREADS > a.heads * a.team;
    if (!has_cache_heads || (a.key_type <= KERNEL_F16 && a.value_type <= KERNEL_F16)) return;
    EACH (i, ROPE_HELD) store_blocks(job, lane + i * a.team, x[i]);
}

#endif
