/* Sums run in independent lanes with no branches, which compilers turn into vector code. */
#include "ingot/divergence.h"

#include <math.h>

#include "base/half.h"
#include "base/memory.h"

/* A lane adds floats for one block only, and blocks are added as doubles. */
enum { LANES = 8, BLOCK = 16 * LANES };

/* Below this, a probability is too small for a normal float. */
static const float LOWEST_LOG = -80;

/* exp(x) to about 1e-7, for x from `floor` to 1; 0 at or below `floor`. */
static inline float exponential(float x, float floor) {
    const float rounder = 0x1.8p23f;
    float shifted = x * 1.44269504f + rounder, whole = shifted - rounder;
    float rest = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    float series = 1.0f / 720 + rest * (1.0f / 5040);
    series = 1.0f / 24 + rest * (1.0f / 120 + rest * series);
    series = 1 + rest * (1 + rest * (0.5f + rest * (1.0f / 6 + rest * series)));
    uint32_t bits = float_to_bits(series) + (float_to_bits(shifted) << 23);
    return float_from_bits(bits_select(x > floor, bits, 0));
}

static double lane_total(const float lanes[LANES]) {
    double total = 0;
    for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
    return total;
}

static float highest(const float *values, int count) {
    float lanes[LANES], best = values[0];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = best;
    int at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = MAX_OF(values[at + lane], lanes[lane]);
    }
    for (; at < count; at++) best = MAX_OF(best, values[at]);
    for (int lane = 0; lane < LANES; lane++) best = MAX_OF(best, lanes[lane]);
    return best;
}

ingot_distribution ingot_distribution_of(const float *logits, int count) {
    float peak = highest(logits, count);
    int32_t top = 0;
    while (top < count - 1 && logits[top] != peak) top++;

    double sum = 0;
    int at = 0;
    for (; at + BLOCK <= count; at += BLOCK) {
        float lanes[LANES] = {0};
        for (const float *group = logits + at; group < logits + at + BLOCK; group += LANES) {
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += exponential(group[lane] - peak, LOWEST_LOG);
        }
        sum += lane_total(lanes);
    }
    for (; at < count; at++) sum += exponential(logits[at] - peak, LOWEST_LOG);
    return (ingot_distribution){logits, count, top, peak + log(sum), LOWEST_LOG};
}

/* Subtracting logits before the normalisers keeps the digits in which close models differ. */
static inline float term(float base, float other, float log_sum, float shift, float floor) {
    return exponential(base - log_sum, floor) * (base - other - shift);
}

double ingot_divergence(const ingot_distribution *base, const ingot_distribution *other) {
    const float *first = base->logits, *second = other->logits;
    double exact_shift = base->log_sum - other->log_sum;
    float log_sum = (float)base->log_sum, shift = (float)exact_shift, floor = base->floor;
    double sum = 0;
    int at = 0;
    for (; at + BLOCK <= base->count; at += BLOCK) {
        float lanes[LANES] = {0};
        for (ptrdiff_t group = at; group < at + BLOCK; group += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                lanes[lane] +=
                    term(first[group + lane], second[group + lane], log_sum, shift, floor);
            }
        }
        sum += lane_total(lanes);
    }
    for (; at < base->count; at++) sum += term(first[at], second[at], log_sum, shift, floor);
    /* Undoes the rounding of both normalisers to floats. */
    return sum * exp(log_sum - base->log_sum) + (shift - exact_shift);
}
