/* The dialect of gpu/dialect.h for GLSL, and the constants that every pipeline is given. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_shuffle : require

#include "gpu/dialect.h"
#include "grids.h"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint WAVE_SIZE = 32u;
#ifndef TYPE
layout(constant_id = 2) const uint TYPE = 0u;
#endif
layout(constant_id = 3) const uint VARIANT = 0u;
layout(constant_id = 4) const uint SHARED_BYTES = 1024u;
/* 5 is in matrices.glsl. */
layout(constant_id = 6) const uint THREADS = 256u;

#define address uint64_t
#define float4 vec4
#define uint4 uvec4
#define STRUCT(name) struct name
#define FUNCTION
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]

#define TO_INT(value) int(value)
#define TO_UINT(value) uint(value)
#define TO_FLOAT(value) float(value)
#define TO_ADDRESS(value) uint64_t(value)
#define FLOAT_FROM_BITS(bits) uintBitsToFloat(bits)
#define FLOAT_TO_BITS(value) floatBitsToUint(value)
#define HALF_FROM_BITS(bits) unpackHalf2x16(bits).x
#define HALF_TO_BITS(value) nearest_half(value)
#define EXP2 exp2
#define LOG2 log2
#define SQRT sqrt
#define INVERSE_SQRT inversesqrt
#define ABS abs
#define FMA fma

/* packHalf2x16 may round either way. */
uint nearest_half(float value) {
    uint bits = floatBitsToUint(value), size = bits & 0x7fffffffu;
    uint rounded = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    if (size < 0x38800000u) rounded = uint(roundEven(abs(value) * 16777216.0));
    return (size > 0x7f800000u ? 0x7e00u : rounded) | ((bits >> 16u) & 0x8000u);
}

#define ARRAY_TYPE(name, type, alignment) \
    layout(buffer_reference, scalar, buffer_reference_align = alignment) buffer name { type at; }
ARRAY_TYPE(byte_cell, uint8_t, 1);
ARRAY_TYPE(short_cell, uint16_t, 2);
ARRAY_TYPE(uint_cell, uint, 4);
ARRAY_TYPE(float_cell, float, 4);
ARRAY_TYPE(uint4_cell, uvec4, 16);
ARRAY_TYPE(float4_cell, vec4, 16);

/* Drivers may index an array with 32 bits of bytes, so the address is worked out here. */
#define CELL(kind, base, i, size) kind((base) + uint64_t(i) * size).at
#define LOAD_FLOAT(base, i) CELL(float_cell, base, i, 4ul)
#define LOAD_UINT(base, i) CELL(uint_cell, base, i, 4ul)
#define LOAD_FLOAT4(base, i) CELL(float4_cell, base, i, 16ul)
#define LOAD_UINT4(base, i) CELL(uint4_cell, base, i, 16ul)
#define STORE_FLOAT(base, i, value) (LOAD_FLOAT(base, i) = (value))
#define STORE_UINT(base, i, value) (LOAD_UINT(base, i) = (value))
#define STORE_U16(base, i, value) (CELL(short_cell, base, i, 2ul) = uint16_t(value))
#define STORE_FLOAT4(base, i, value) (LOAD_FLOAT4(base, i) = (value))
#define STORE_UINT4(base, i, value) (LOAD_UINT4(base, i) = (value))

#ifndef KERNEL
#include "arguments.h"
#endif

/* A kernel may have defined PUSHED, the type that its arguments start with. That part arrives as
 * `a`, with no wait for memory. */
layout(push_constant, scalar) uniform push_constants {
    address tables;
    uint arguments_at;
    uvec3 first_group;
#ifdef PUSHED
    PUSHED a;
#endif
};

#define DECLARE_ARGUMENTS(type)                                                   \
    layout(buffer_reference, scalar, buffer_reference_align = 16) restrict readonly \
        buffer argument_cell { type at; }
#define ALL_ARGUMENTS argument_cell(tables + arguments_at).at

/* Vulkan does not say which gl_LocalInvocationIDs share a subgroup. */
#define THREAD (gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID)
#define GROUP_X (gl_WorkGroupID.x + first_group.x)
#define GROUP_Y (gl_WorkGroupID.y + first_group.y)
#define GROUP_Z (gl_WorkGroupID.z + first_group.z)
#define SHARED(type, name, count) shared type name[count]
#define SHARED_ADD(element, value) atomicAdd(element, value)
#define BARRIER() barrier()
#define SHUFFLE_XOR(bits, mask) subgroupShuffleXor(bits, mask)
#define AWAIT_INPUTS()

/* Compilers copy a constant array wherever it is indexed, so the grids are read from memory. */
#define PLACE_GRID(name, at) const uint name##_at = at;
GRIDS(PLACE_GRID)
#define INGOT_KERNELS_GRIDS_IQ1_H
#define INGOT_KERNELS_GRIDS_IQ2_H
#define INGOT_KERNELS_GRIDS_IQ3_H
#define UNPACKER
#define LOOKUP(name, index) LOAD_UINT(tables, name##_at + (index))
#define LOAD_HALF(block, offset) HALF_FROM_BITS(LOAD_U16(block, offset))

/* span.glsl keeps its blocks in registers instead. */
#ifndef BLOCK
#define BLOCK address
#define BLOCK_AT(base) (base)
#define LOAD_U8(block, offset) uint(CELL(byte_cell, block, offset, 1ul))
#define LOAD_U16(block, offset) uint(CELL(short_cell, block, offset, 1ul))
#define LOAD_U32(block, offset) load_loose_word((block) + uint64_t(offset))

/* Only MXFP4 has words at odd addresses. */
uint load_loose_word(address at) {
    if ((uint(at) & 1u) == 0u) return LOAD_U16(at, 0u) | LOAD_U16(at, 2u) << 16u;
    return LOAD_U8(at, 0u) | LOAD_U16(at, 1u) << 8u | LOAD_U8(at, 3u) << 24u;
}
#endif
