/* Arithmetic and reductions for all kernels. */
#ifndef INGOT_KERNELS_GPU_COMMON_H
#define INGOT_KERNELS_GPU_COMMON_H

#include "arguments.h"

#define ABSENT TO_ADDRESS(0u)
/* A dialect may have faster ones, right to a unit or two in the last place. */
#ifndef RECIPROCAL
#define RECIPROCAL(x) (1.0f / (x))
#endif
#ifndef INVERSE_SQRT
#define INVERSE_SQRT(x) (1.0f / SQRT(x))
#endif
/* Before a loop that should not be unrolled, where a dialect can say so. */
#ifndef ROLLED
#define ROLLED
#endif

#define LOG2_E 1.4426950409f
#define LN_2 0.6931471806f

/* An unrolled loop, so that arrays indexed by it stay in registers. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name to declare
#define EACH(i, count) UNROLL for (uint i = 0u; i < (count); i++)

FUNCTION uint least(uint a, uint b) { return a < b ? a : b; }
FUNCTION uint greatest(uint a, uint b) { return a > b ? a : b; }
FUNCTION float larger(float a, float b) { return a > b ? a : b; }
FUNCTION uint divide_up(uint value, uint divisor) { return (value + divisor - 1u) / divisor; }

FUNCTION address bytes_on(address base, uint count, uint size) {
    return base + TO_ADDRESS(count) * TO_ADDRESS(size);
}

FUNCTION address floats_on(address base, uint count) { return bytes_on(base, count, 4u); }
FUNCTION address row_at(address base, uint row, uint stride) {
    return bytes_on(base, row, 4u * stride);
}

FUNCTION float exponential(float x) { return EXP2(x * LOG2_E); }
FUNCTION float sigmoid(float x) { return RECIPROCAL(1.0f + exponential(-x)); }
FUNCTION float silu(float x) { return x * sigmoid(x); }

/* Near zero, the closed forms of these two would cancel. */
FUNCTION float hyperbolic_tangent(float x) {
    float square = x * x;
    if (square < 0.01f) return x * FMA(square, FMA(square, 2.0f / 15.0f, -1.0f / 3.0f), 1.0f);
    return 2.0f * sigmoid(2.0f * x) - 1.0f;
}

FUNCTION float softplus(float x) {
    float e = exponential(x);
    if (e < 0.03f) return e * FMA(e, FMA(e, FMA(e, -0.25f, 1.0f / 3.0f), -0.5f), 1.0f);
    return x > 20.0f ? x : LN_2 * LOG2(1.0f + e);
}

FUNCTION float soft_capped(float x, float cap) {
    return cap != 0.0f ? cap * hyperbolic_tangent(x / cap) : x;
}

#define SWIGLU_LIMIT 7.0f

/* Each is a multiple of one sigmoid. For the clamped SwiGLU, this is the gate's factor. */
FUNCTION float activated(uint act, float x) {
    if (act == 0u) return x;
    if (act == KERNEL_ACT_CLAMPED_SWIGLU && x > SWIGLU_LIMIT) x = SWIGLU_LIMIT;
    float slope = act == KERNEL_ACT_CLAMPED_SWIGLU ? 1.702f : 1.0f;
    if (act == KERNEL_ACT_GELU) slope = 1.5957691216f * FMA(0.044715f * x, x, 1.0f);
    return (act == KERNEL_ACT_SIGMOID ? 1.0f : x) * sigmoid(slope * x);
}

FUNCTION float4 four_floats(float x, float y, float z, float w) {
    float4 four;
    four.x = x;
    four.y = y;
    four.z = z;
    four.w = w;
    return four;
}

FUNCTION float4 add_scaled(float4 sum, float4 four, float factor) {
    return four_floats(FMA(four.x, factor, sum.x), FMA(four.y, factor, sum.y),
                       FMA(four.z, factor, sum.z), FMA(four.w, factor, sum.w));
}

FUNCTION float add_dot(float sum, float4 x, float4 y) {
    return FMA(x.w, y.w, FMA(x.z, y.z, FMA(x.y, y.y, FMA(x.x, y.x, sum))));
}

FUNCTION float float_of_four(float4 four, uint i) {
    return i == 0u ? four.x : (i == 1u ? four.y : (i == 2u ? four.z : four.w));
}

FUNCTION uint word_of_four(uint4 four, uint i) {
    return i == 0u ? four.x : (i == 1u ? four.y : (i == 2u ? four.z : four.w));
}

FUNCTION float signed_byte(uint word, uint i) {
    return TO_FLOAT(TO_INT(word << (24u - 8u * i)) >> 24);
}

#define LOWEST_FLOAT (-3.0e38f)
#define NAN_BITS 0x7fc00000u

FUNCTION bool is_finite(float x) { return (FLOAT_TO_BITS(x) & 0x7f800000u) != 0x7f800000u; }

/* What a norm multiplies by. Squares that overflowed give NaN, since zeros would hide the fault. */
FUNCTION float norm_factor(float squares) {
    return is_finite(squares) ? INVERSE_SQRT(squares) : FLOAT_FROM_BITS(NAN_BITS);
}

/* Keys order as their floats do, with the two zeros equal. NaNs have a place too, and none is 0. */
FUNCTION uint key_of(float x) {
    uint bits = FLOAT_TO_BITS(x), size = bits & 0x7fffffffu;
    return bits == size ? 0x80000000u + size : 0x80000000u - size;
}

FUNCTION float value_of_key(uint key) {
    return FLOAT_FROM_BITS(key >= 0x80000000u ? key - 0x80000000u : 0u - key);
}

/* The value of thread THREAD ^ mask, for a mask below 4. */
FUNCTION float exchanged(float x, uint mask) {
    return FLOAT_FROM_BITS(SHUFFLE_XOR(FLOAT_TO_BITS(x), mask));
}

/* A team is `team` consecutive threads, a power of two up to the whole group. Every thread of the
 * group must call these together, and all of a team get the same bits. */
SHARED(uint, team_parts, GROUP_THREADS / 4u);

#define TEAM_SUM 0u
#define TEAM_MAX 1u
#define TEAM_MAX_UINT 2u

FUNCTION uint team_combine(uint how, uint a, uint b) {
    if (how == TEAM_MAX_UINT) return greatest(a, b);
    float x = FLOAT_FROM_BITS(a), y = FLOAT_FROM_BITS(b);
    return FLOAT_TO_BITS(how == TEAM_SUM ? x + y : larger(x, y));
}

FUNCTION uint team_reduce(uint how, uint bits, uint team) {
    UNROLL for (uint mask = 1u; mask < 64u; mask *= 2u) {
        if (mask < WAVE_SIZE && mask < team)
            bits = team_combine(how, bits, SHUFFLE_XOR(bits, mask));
    }
    if (team <= WAVE_SIZE) return bits;
    BARRIER();
    if (THREAD % WAVE_SIZE == 0u) team_parts[THREAD / WAVE_SIZE] = bits;
    BARRIER();
    uint first = (THREAD & ~(team - 1u)) / WAVE_SIZE;
    bits = team_parts[first];
    for (uint i = 1u; i < team / WAVE_SIZE; i++)
        bits = team_combine(how, bits, team_parts[first + i]);
    return bits;
}

FUNCTION float team_sum(float x, uint team) {
    return FLOAT_FROM_BITS(team_reduce(TEAM_SUM, FLOAT_TO_BITS(x), team));
}

FUNCTION float team_max(float x, uint team) {
    return FLOAT_FROM_BITS(team_reduce(TEAM_MAX, FLOAT_TO_BITS(x), team));
}

FUNCTION uint team_max_uint(uint x, uint team) { return team_reduce(TEAM_MAX_UINT, x, team); }

#endif
