/* The block types, so that a backend can make its kernels without naming any:
 *
 *   X(NAME, name, GGUF id, block weights, block bytes, has minimums, scale is constant over 32)
 *
 * INGOT_##NAME is the type and unpack_##name its unpacker. Where the last is 1, pieces 2i and
 * 2i + 1 have the same unit, scale and minimum. */
#ifndef INGOT_KERNELS_BLOCK_TYPES_H
#define INGOT_KERNELS_BLOCK_TYPES_H

/* clang-format off */
#define BLOCK_TYPES(X) \
    X(Q4_0,    q4_0,     2,  32,  18, 0, 1) \
    X(Q4_1,    q4_1,     3,  32,  20, 1, 1) \
    X(Q5_0,    q5_0,     6,  32,  22, 0, 1) \
    X(Q5_1,    q5_1,     7,  32,  24, 1, 1) \
    X(Q8_0,    q8_0,     8,  32,  34, 0, 1) \
    X(Q2_K,    q2_k,    10, 256,  84, 1, 0) \
    X(Q3_K,    q3_k,    11, 256, 110, 0, 0) \
    X(Q4_K,    q4_k,    12, 256, 144, 1, 1) \
    X(Q5_K,    q5_k,    13, 256, 176, 1, 1) \
    X(Q6_K,    q6_k,    14, 256, 210, 0, 0) \
    X(IQ2_XXS, iq2_xxs, 16, 256,  66, 0, 1) \
    X(IQ2_XS,  iq2_xs,  17, 256,  74, 0, 0) \
    X(IQ3_XXS, iq3_xxs, 18, 256,  98, 0, 1) \
    X(IQ1_S,   iq1_s,   19, 256,  50, 0, 1) \
    X(IQ4_NL,  iq4_nl,  20,  32,  18, 0, 1) \
    X(IQ3_S,   iq3_s,   21, 256, 110, 0, 1) \
    X(IQ2_S,   iq2_s,   22, 256,  82, 0, 0) \
    X(IQ4_XS,  iq4_xs,  23, 256, 136, 0, 1) \
    X(IQ1_M,   iq1_m,   29, 256,  56, 0, 0) \
    X(TQ1_0,   tq1_0,   34, 256,  54, 0, 1) \
    X(TQ2_0,   tq2_0,   35, 256,  66, 0, 1) \
    X(MXFP4,   mxfp4,   39,  32,  17, 0, 1) \
    X(NVFP4,   nvfp4,   40,  64,  36, 0, 0) \
    X(Q1_0,    q1_0,    41, 128,  18, 0, 1) \
    X(Q2_0,    q2_0,    42,  64,  18, 0, 1)
/* clang-format on */

#endif
