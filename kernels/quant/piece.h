/* What every block type unpacks to: 16 consecutive weights, each
 *
 *   (unit × scale) × value - min_unit × min
 *
 * `unit` and `min_unit` are constant over the type's block, so a kernel may stay in integers for a
 * whole block. NVFP4 is the exception: its `unit` changes with every piece.
 *
 * The unpackers are written in what C, CUDA, HIP and GLSL have in common. Each is
 *
 *   UNPACKER piece unpack_q4_k(BLOCK block, uint index);   index < block weights / 16
 *
 * and reads its block only through the macros that the including language defines. */
#ifndef INGOT_KERNELS_PIECE_H
#define INGOT_KERNELS_PIECE_H

struct piece {
    float unit, min_unit;
    int scale, min;
    uint values[4]; /* four signed bytes each, the first weight in the low byte */
};

#endif
