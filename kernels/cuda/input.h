/* Reading a product's input: normalised, scaled and rounded to F16. */
#ifndef INGOT_KERNELS_CUDA_INPUT_H
#define INGOT_KERNELS_CUDA_INPUT_H

#include "device.h"

/* Zero from `width` on. */
FUNCTION float4 load_four(address row, uint column, uint width, bool is_aligned) {
    if (is_aligned) return load_if(column < width, floats_on(row, column));
    float x[4];
    EACH (i, 4) x[i] = column + i < width ? LOAD_FLOAT(row, column + i) : 0;
    return {x[0], x[1], x[2], x[3]};
}

FUNCTION void store_four(address row, uint column, uint width, bool is_aligned, float4 x) {
    if (is_aligned) STORE_FLOAT4(row, column / 4, x);
    EACH (i, 4) {
        if (!is_aligned && column + i < width) STORE_FLOAT(row, column + i, float_of_four(x, i));
    }
}

/* Each of a kernel's two rounds has its own memory, which saves a barrier. */
template <uint THREADS = STAGE_THREADS>
FUNCTION float group_sum(float x, uint round) {
    constexpr uint WARPS = THREADS / WARP_THREADS;
    __shared__ float parts[2][WARPS];
    x = warp_sum(x);
    if (!lane_index()) parts[round][threadIdx.x / WARP_THREADS] = x;
    __syncthreads();
    return warp_sum(lane_index() < WARPS ? parts[round][lane_index()] : 0);
}

/* Awaits the kernel's inputs, and calls store(column, four halves) for columns below `padded`.
 * A group with no vector passes 0 for that. All of a round's loads are in flight together. */
template <bool IS_ALIGNED, class Store>
FUNCTION void convert_vector(const product_input &input, address source, uint padded, Store store) {
    constexpr uint HELD = IS_ALIGNED ? 4 : 1;
    const uint width = least(input.width, padded), step = 4 * STAGE_THREADS;
    const uint own = 4 * threadIdx.x;
    const auto load = [&](float4(&to)[HELD], address from, uint first) {
        EACH (i, HELD) to[i] = load_four(from, first + i * step, from ? width : 0, IS_ALIGNED);
    };
    const auto put = [&](uint column, float4 x, float scale) {
        if (column >= padded) return;
        store(column,
              uint2{round_pair(x.x * scale, x.y * scale), round_pair(x.z * scale, x.w * scale)});
    };
    float4 x[HELD], gain[HELD];
    if (input.norm == KERNEL_NORM_NONE) {
        AWAIT_INPUTS();
        for (uint first = own; first < padded; first += 2 * HELD * step) {
            float4(&more)[HELD] = gain;
            load(x, source, first);
            load(more, source, first + HELD * step);
            EACH (i, 2 * HELD) put(first + i * step, i < HELD ? x[i] : more[i - HELD], INPUT_SCALE);
        }
        return;
    }

    load(gain, input.gain, own);
    AWAIT_INPUTS();
    load(x, source, own);
    const auto average = [&](uint round, auto term) {
        float total = 0;
        const auto add = [&](uint column, float4 four) {
            EACH (j, 4)
                total += column + (IS_ALIGNED ? 0 : j) < width ? term(float_of_four(four, j)) : 0;
        };
        EACH (i, HELD) add(own + i * step, x[i]);
        for (uint column = own + HELD * step; column < width; column += step) {
            add(column, load_four(source, column, width, IS_ALIGNED));
        }
        return __fdividef(group_sum(total, round), input.width);
    };
    const float mean = input.norm == KERNEL_NORM_LAYER ? average(0, [](float v) { return v; }) : 0;
    const float scale =
        norm_factor(average(1, [&](float v) { return (v - mean) * (v - mean); }) + input.epsilon);
    for (uint first = own; first < padded; first += HELD * step) {
        if (first != own) load(x, source, first), load(gain, input.gain, first);
        EACH (i, HELD) {
            const uint column = first + i * step;
            if (column >= padded) break;
            const float4 bias = load_four(input.bias, column, input.bias ? width : 0, IS_ALIGNED);
            float y[4];
            EACH (j, 4) {
                y[j] = fmaf((float_of_four(x[i], j) - mean) * scale,
                            input.gain ? float_of_four(gain[i], j) : 1, float_of_four(bias, j));
            }
            put(column, {y[0], y[1], y[2], y[3]}, INPUT_SCALE);
        }
    }
}

template <class Store>
FUNCTION void convert_vector(const product_input &input, address source, uint padded, Store store) {
    if (input.is_aligned) return convert_vector<true>(input, source, padded, store);
    convert_vector<false>(input, source, padded, store);
}

#endif
