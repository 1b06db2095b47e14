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
 * and reads its block only through the macros that the including language defines. dialect_c.h
 * lists them. In the diagrams, w(i) is weight i of the block and a byte's high bits come first. */
#ifndef INGOT_KERNELS_PIECE_H
#define INGOT_KERNELS_PIECE_H

struct piece {
    float unit, min_unit;
    int scale, min;
    uint values[4]; /* four signed bytes each, the first weight in the low byte */
};

#define EACH_BYTE(value) ((value)*0x01010101u)

/* A piece with no minimum, whose values are yet to be filled. */
UNPACKER piece piece_scaled(float unit, int scale) {
    piece p;
    p.unit = unit;
    p.min_unit = 0.0f;
    p.scale = scale;
    p.min = 0;
    for (uint i = 0u; i < 4u; i++) p.values[i] = 0u;
    return p;
}

/* From each byte of the word at `offset`, the bits `mask << shift`, moved down. */
UNPACKER uint load_fields(BLOCK block, uint offset, uint shift, uint mask) {
    return (LOAD_U32(block, offset) >> shift) & EACH_BYTE(mask);
}

/* Subtracts `bias` from each byte. Adding its complement instead keeps borrows from spreading. */
UNPACKER uint bytes_minus(uint bytes, uint bias) {
    return (bytes + EACH_BYTE(128u - bias)) ^ EACH_BYTE(128u);
}

/* Bit i of `bits` becomes byte i, for i < 4. */
UNPACKER uint bits_to_bytes(uint bits) { return ((bits & 15u) * 0x00204081u) & EACH_BYTE(1u); }

#endif
