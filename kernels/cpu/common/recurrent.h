/* One token of each recurrent op, with a column of the state in each lane. */
#include "cpu/common/rows.h"

/* Runs a statement for each key and vector, with `chain` the key's turn among the sums. */
#define EACH_KEY(count)                                                                          \
    for (int first = 0; first < (count); first += CHAINS)                                        \
    UNROLLED for (int chain = 0, key = first; chain < CHAINS; chain++, key++) if (key < (count)) \
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)

static void delta(const delta_step *shared) {
    const delta_step step = *shared;
    floats sums[PANEL_VECTORS][CHAINS] = {0}, change[PANEL_VECTORS];
    EACH_KEY(step.key_width) {
        floats cell = load(step.state + key * PANEL_ROWS + v * LANES);
        sums[v][chain] = multiply_add(cell, splat(step.k[key]), sums[v][chain]);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        floats recalled = (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]);
        floats value = load_some(step.v + v * LANES, step.width - v * LANES);
        change[v] = (value - recalled * (step.decay * step.k_scale)) * (step.beta * step.k_scale);
        UNROLLED for (int chain = 0; chain < CHAINS; chain++) sums[v][chain] = splat(0);
    }
    EACH_KEY(step.key_width) {
        float *at = step.state + key * PANEL_ROWS + v * LANES;
        floats cell = multiply_add(change[v], splat(step.k[key]), load(at) * step.decay);
        sums[v][chain] = multiply_add(cell, splat(step.q[key]), sums[v][chain]);
        store(at, cell);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        floats out = (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]);
        store_some(step.out + v * LANES, out * step.q_scale, step.width - v * LANES);
    }
}

static void scan(const column_step *shared) {
    const column_step step = *shared;
    for (int at = 0; at < step.width; at += LANES) {
        const int left = step.width - at;
        const floats input = load_some(step.input + at, left);
        const floats time = softplus(load_some(step.step + at, left));
        floats sum = load_some(step.bias + at, left) * input;
        for (int n = 0; n < step.depth; n++) {
            float *state = step.state + n * step.stride + at;
            floats decay = exponential(time * load_some(step.table + n * step.stride + at, left));
            floats cell = multiply_add(load_some(state, left), decay, time * input * step.b[n]);
            store_some(state, cell, left);
            sum = multiply_add(cell, splat(step.c[n]), sum);
        }
        store_some(step.out + at, sum * silu(load_some(step.gate + at, left)), left);
    }
}

static void convolve(const column_step *shared) {
    const column_step step = *shared;
    for (int at = 0; at < step.width; at += LANES) {
        const int left = step.width - at;
        floats sum = step.bias ? load_some(step.bias + at, left) : splat(0);
        for (int tap = 0; tap < step.depth; tap++) {
            const size_t cell = tap * step.stride + at;
            floats x = load_some(tap + 1 < step.depth ? step.state + cell : step.input + at, left);
            if (tap > 0) store_some(step.state + cell - step.stride, x, left);
            sum = multiply_add(x, load_some(step.table + cell, left), sum);
        }
        store_some(step.out + at, silu(sum), left);
    }
}
