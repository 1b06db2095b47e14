/* Arithmetic and reductions for all kernels. */
#ifndef INGOT_KERNELS_GPU_COMMON_H
#define INGOT_KERNELS_GPU_COMMON_H

#include "arguments.h"

#define ABSENT TO_ADDRESS(0u)
#define LOG2_E 1.4426950409f
#define LN_2 0.6931471806f

/* An unrolled loop, so that arrays indexed by it stay in registers. */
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
FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + exponential(-x)); }
FUNCTION float silu(float x) { return x * sigmoid(x); }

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
