/* A result that reaches a later kernel before its maker has ended, and so sooner than by
 * AWAIT_INPUTS. It is for narrow products and rotating attention on Hopper.
 *
 * The maker also sends its result, as in handover.h, to a relay: memory that holds zeros and that
 * nothing else in the step uses. The reader takes its input from there as the words arrive. Both
 * still call AWAIT_INPUTS before they write a result, so any word that has come shows that all
 * kernels before its maker have ended. Their results can then be read past the L1 cache, on the
 * assumption that no load starts before the loop that waits for that word has ended. The step's
 * last kernel clears the relays. */
#ifndef INGOT_KERNELS_CUDA_RELAY_H
#define INGOT_KERNELS_CUDA_RELAY_H

#include "handover.h"

FUNCTION uint read_word(address from) {
    uint word;
    asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
    return word;
}

/* For a whole warp: waits until a row's words have begun to come. Each group watches only a few,
 * and not the same ones, for a word that many read is slow to change. */
FUNCTION void await_first_words(address row, uint width) {
    constexpr uint WATCHED = 4, LINE_FLOATS = 32;
    const uint column = lane_index() % WATCHED * width / WATCHED + blockIdx.x * LINE_FLOATS;
    const address own = floats_on(row, column % width);
    while (!__any_sync(~0u, read_word(own))) continue;
}

/* For a whole warp that has read each x[i] from any place(i) that is_present(i): reads again, past
 * the L1 cache, whatever had not yet come. */
template <uint COUNT, class IsPresent, class Place>
FUNCTION void await_rest(float4 (&x)[COUNT], IsPresent is_present, Place place) {
    bool is_missing;
    do {
        is_missing = false;
        EACH (i, COUNT) {
            const uint4 words = reinterpret_cast<uint4 &>(x[i]);
            const bool is_late = is_present(i) & !min(min(words.x, words.y), min(words.z, words.w));
            asm volatile(
                "{ .reg .pred p; setp.ne.u32 p, %5, 0;\n"
                "@p ld.relaxed.gpu.global.v4.f32 {%0, %1, %2, %3}, [%4]; }"
                : "+f"(x[i].x), "+f"(x[i].y), "+f"(x[i].z), "+f"(x[i].w)
                : "l"(place(i)), "r"((uint)is_late));
            is_missing |= is_late;
        }
    } while (__any_sync(~0u, is_missing));
}

#endif
