/* The dialect of dialect.h for nvcc, and for clang's HIP with builtins alone. */
#ifndef INGOT_KERNELS_GPU_DIALECT_CUDA_H
#define INGOT_KERNELS_GPU_DIALECT_CUDA_H

#include "dialect.h"

typedef unsigned int uint;
typedef unsigned long long address;

#define FUNCTION static inline __attribute__((device, always_inline))

#ifdef __HIP__
typedef float float4 __attribute__((ext_vector_type(4)));
typedef uint uint4 __attribute__((ext_vector_type(4)));

#define GLOBAL(type, base) ((type *)(__attribute__((address_space(1))) type *)(base))
#define ENTRY_POINT \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(GROUP_THREADS, GROUP_THREADS)))

#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP_X __builtin_amdgcn_workgroup_id_x()
#define GROUP_Y __builtin_amdgcn_workgroup_id_y()
#define GROUP_Z __builtin_amdgcn_workgroup_id_z()
#define WAVE_SIZE __builtin_amdgcn_wavefrontsize()
#define SHUFFLE_XOR(bits, mask) \
    ((uint)__builtin_amdgcn_ds_bpermute(4 * (THREAD % WAVE_SIZE ^ (mask)), bits))
#define SHARED_ADD(element, value) __atomic_fetch_add(&(element), value, __ATOMIC_RELAXED)
#define RELEASE_DEPENDENTS()
#define AWAIT_INPUTS()

FUNCTION void BARRIER() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define FLOAT_FROM_BITS(bits) __builtin_bit_cast(float, (uint)(bits))
#define FLOAT_TO_BITS(value) __builtin_bit_cast(uint, (float)(value))
#define HALF_FROM_BITS(bits) ((float)__builtin_bit_cast(_Float16, (unsigned short)(bits)))
#define HALF_TO_BITS(value) ((uint) __builtin_bit_cast(unsigned short, (_Float16)(value)))
#define EXP2 __builtin_amdgcn_exp2f
#define LOG2 __builtin_amdgcn_logf
#define RECIPROCAL __builtin_amdgcn_rcpf
#define INVERSE_SQRT __builtin_amdgcn_rsqf
#define SQRT __builtin_sqrtf
#define ABS __builtin_fabsf
#define FMA __builtin_fmaf

/* These devices load words at any address. */
FUNCTION uint dialect_load_u32(const unsigned char *bytes) {
    uint value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

#else
#include <cuda_fp16.h>

/* With __cvta_global_to_generic instead, nvcc 13 takes minutes over a kernel. */
FUNCTION void *dialect_global(address base) {
    void *pointer = (void *)base;
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

#define GLOBAL(type, base) ((type *)dialect_global(base))
/* Three groups to a multiprocessor: at most 80 registers. */
#define ENTRY_POINT extern "C" __global__ __launch_bounds__(GROUP_THREADS, 3)

#define THREAD threadIdx.x
#define GROUP_X blockIdx.x
#define GROUP_Y blockIdx.y
#define GROUP_Z blockIdx.z
#define WAVE_SIZE 32u
#define SHUFFLE_XOR(bits, mask) __shfl_xor_sync(~0u, bits, mask)
#define SHARED_ADD(element, value) atomicAdd(&(element), value)
#define BARRIER() __syncthreads()

/* Programmatic dependent launch lets a kernel start while the one before it runs. */
#if __CUDA_ARCH__ >= 900
#define RELEASE_DEPENDENTS() asm volatile("griddepcontrol.launch_dependents;")
#define AWAIT_INPUTS() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define RELEASE_DEPENDENTS()
#define AWAIT_INPUTS()
#endif

#define FLOAT_FROM_BITS(bits) __uint_as_float(bits)
#define FLOAT_TO_BITS(value) __float_as_uint(value)
#define HALF_FROM_BITS(bits) __half2float(__ushort_as_half((unsigned short)(bits)))
#define HALF_TO_BITS(value) ((uint)__half_as_ushort(__float2half_rn(value)))
#define EXP2 exp2f
#define LOG2 log2f
#define RECIPROCAL(x) __fdividef(1.0f, x)
#define INVERSE_SQRT rsqrtf
#define SQRT sqrtf
#define ABS fabsf
#define FMA fmaf

/* Only MXFP4 has words at odd addresses. */
FUNCTION uint dialect_load_u32(const unsigned char *bytes) {
    if ((address)bytes & 1) return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint)bytes[3] << 24;
    const unsigned short *halves = (const unsigned short *)bytes;
    return halves[0] | (uint)halves[1] << 16;
}
#endif

#define STRUCT(name) struct name
#define SHARED(type, name, count) static __attribute__((shared)) type name[count]
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#define TO_INT(value) ((int)(value))
#define TO_UINT(value) ((uint)(value))
#define TO_FLOAT(value) ((float)(value))
#define TO_ADDRESS(value) ((address)(value))

#define LOAD_FLOAT(base, i) (GLOBAL(float, base)[i])
#define LOAD_UINT(base, i) (GLOBAL(uint, base)[i])
#define LOAD_FLOAT4(base, i) (GLOBAL(float4, base)[i])
#define LOAD_UINT4(base, i) (GLOBAL(uint4, base)[i])
#define STORE_FLOAT(base, i, value) (GLOBAL(float, base)[i] = (value))
#define STORE_UINT(base, i, value) (GLOBAL(uint, base)[i] = (value))
#define STORE_U16(base, i, value) (GLOBAL(unsigned short, base)[i] = (unsigned short)(value))
#define STORE_FLOAT4(base, i, value) (GLOBAL(float4, base)[i] = (value))

#define UNPACKER FUNCTION
#define BLOCK const unsigned char *
#define BLOCK_AT(base) GLOBAL(unsigned char, base)
#define LOAD_U8(block, offset) ((uint)(block)[offset])
#define LOAD_U16(block, offset) ((uint) * (const unsigned short *)((block) + (offset)))
#define LOAD_U32(block, offset) dialect_load_u32((block) + (offset))
#define LOAD_HALF(block, offset) HALF_FROM_BITS(LOAD_U16(block, offset))
#define TABLE(name, count) static __attribute__((device)) const uint name[count]
#define LOOKUP(name, index) ((name)[index])

/* Waiting at the end too keeps a kernel that had nothing to do from finishing before its
 * predecessor, which would let its successor run early. */
#define DEFINE_ENTRY(symbol, arguments, call) \
    ENTRY_POINT void symbol(arguments a) {    \
        RELEASE_DEPENDENTS();                 \
        call;                                 \
        AWAIT_INPUTS();                       \
    }

#endif
