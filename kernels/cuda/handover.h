/* Sums that the groups of a split hand to each other, with no fence or counter to wait for.
 *
 * They travel through memory that starts as zeros. No word is sent as zero, so the receiver reads
 * until all have come, and then clears them. This assumes that groups start in the order of their
 * indices: a sender comes before its receiver, except as merge.h says. */
#ifndef INGOT_KERNELS_CUDA_HANDOVER_H
#define INGOT_KERNELS_CUDA_HANDOVER_H

#include "device.h"

FUNCTION uint sent_bits(float x) { return __float_as_uint(x) ? __float_as_uint(x) : 1u << 31; }

FUNCTION void hand_over(address to, float x) {
    asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(sent_bits(x)));
}

FUNCTION void hand_over(address to, float4 x) {
    asm volatile("st.relaxed.gpu.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(sent_bits(x.x)), "r"(sent_bits(x.y)), "r"(sent_bits(x.z)),
                 "r"(sent_bits(x.w)));
}

/* Waits for the four floats at each place(i). Where that is ABSENT, they are zeros. */
template <uint COUNT, class Place>
FUNCTION void receive(float4 (&x)[COUNT], Place place) {
    uint4 words[COUNT];
    EACH (i, COUNT) words[i] = {1u << 31, 1u << 31, 1u << 31, 1u << 31};
    uint lowest;
    do {
        EACH (i, COUNT) {
            asm volatile(
                "{ .reg .pred p; setp.ne.u64 p, %4, 0;\n"
                "@p ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                : "+r"(words[i].x), "+r"(words[i].y), "+r"(words[i].z), "+r"(words[i].w)
                : "l"(place(i)));
        }
        lowest = 1;
        EACH (i, 4 * COUNT) lowest = min(lowest, word_of_four(words[i / 4], i % 4));
    } while (!lowest);
    EACH (i, COUNT) x[i] = reinterpret_cast<float4 &>(words[i]);
}

FUNCTION void clear_received(address place) {
    if (place != ABSENT) STORE_FLOAT4(place, 0, float4{});
}

#endif
