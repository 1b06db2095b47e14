/* Instructions that C++ does not reach, each with its form for earlier GPUs. */
#ifndef INGOT_KERNELS_CUDA_DEVICE_H
#define INGOT_KERNELS_CUDA_DEVICE_H

#include "../gpu/dialect_cuda.h"

#include "../gpu/common.h"
#include "arguments.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define IS_HOPPER 1
#else
#define IS_HOPPER 0
#endif

#define METHOD __device__ __forceinline__
#define KERNEL(threads, groups) extern "C" __global__ __launch_bounds__(threads, groups) void
#define ARGUMENTS(type) const __grid_constant__ type

typedef unsigned char byte;

extern __shared__ __align__(1024) byte shared_memory[];

FUNCTION uint lane_index() { return threadIdx.x % WARP_THREADS; }

/* Through a shuffle, so that the compiler knows it is the same for the whole warp. */
FUNCTION uint warp_index() { return __shfl_sync(~0u, threadIdx.x / WARP_THREADS, 0); }

FUNCTION uint quotient(uint x, small_divisor by) { return x * by.inverse >> INVERSE_BITS; }
FUNCTION uint quotient(uint x, divisor by) { return __umulhi(2 * x, by.inverse) >> by.shift; }
FUNCTION uint remainder_of(uint x, divisor by) { return x - quotient(x, by) * by.value; }

FUNCTION uint shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

FUNCTION half2 as_halves(uint bits) { return *reinterpret_cast<half2 *>(&bits); }
FUNCTION uint as_bits(half2 halves) { return *reinterpret_cast<uint *>(&halves); }
FUNCTION uint round_pair(float low, float high) { return as_bits(__floats2half2_rn(low, high)); }

/* (a & mask) | b, in one instruction even where both are constants. */
FUNCTION uint mask_or(uint a, uint mask, uint b) {
    uint result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(a), "r"(mask), "r"(b));
    return result;
}

/* An instruction takes one constant, and ptxas would load a second afresh for each use. */
FUNCTION uint in_register(uint constant) { return constant + threadIdx.y; }

/* Unlike __byte_perm, a selector's nibble with its top bit set repeats the sign of its byte. */
FUNCTION uint shuffle_bytes(uint low, uint high, uint selector) {
    uint bytes;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selector));
    return bytes;
}

/* Bytes 2i and 2i + 1 of a word, less 128. The bits of 1024 make each a half of 1024 + itself. */
FUNCTION half2 signed_pair(uint bytes, uint i) {
    return __hsub2(as_halves(__byte_perm(bytes, 0x64, i ? 0x4342 : 0x4140)),
                   __float2half2_rn(1024 + 128));
}

/* A numbered barrier for some of the group's warps. __syncthreads has number 0. */
FUNCTION void meet(uint barrier, uint threads) {
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/* Counts towards a meeting, without waiting for it. */
FUNCTION void pass(uint barrier, uint threads) {
    asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/* For a whole warp. */
FUNCTION void pause(uint cycles) {
    const uint start = clock();
    while (cycles && __any_sync(~0u, (uint)clock() - start < cycles)) __nanosleep(100);
}

FUNCTION void prefetch_line(address at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

FUNCTION float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Unlike RECIPROCAL, it spends nothing on subnormal numbers. */
FUNCTION float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

FUNCTION float warp_sum(float x) {
    UNROLL for (uint mask = 1; mask < WARP_THREADS; mask *= 2) x += __shfl_xor_sync(~0u, x, mask);
    return x;
}

/* Four floats, or zeros. With no branch, several can be in flight. Those that a neighbouring group
 * reads too are worth keeping in the L1 cache. */
template <bool IS_KEPT = false>
FUNCTION float4 load_if(bool is_present, address from) {
    float4 x = {};
#define LOAD_IF(cache)                                                       \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global." cache \
                 ".v4.f32 {%0, %1, %2, %3}, [%4]; }"                         \
                 : "+f"(x.x), "+f"(x.y), "+f"(x.z), "+f"(x.w)                \
                 : "l"(from), "r"((uint)is_present))
    if (IS_KEPT) LOAD_IF("ca");
    if (!IS_KEPT) LOAD_IF("cg");
    return x;
}

/* Copies 16 bytes, or writes zeros, by the time that await_copies lets the batch go. */
FUNCTION void copy_soon(byte *to, const byte *from, bool is_present) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(is_present ? 16 : 0)
                 : "memory");
#else
    *(uint4 *)to = is_present ? *(const uint4 *)from : uint4{};
#endif
}

FUNCTION void end_copy_batch() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
FUNCTION void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

#if IS_HOPPER
/* Hopper's copy engine fills a slot of shared memory, and then flips its barrier's phase. */
typedef unsigned long long slot_barrier;

/* True in one lane of a whole warp. */
FUNCTION bool is_elected() {
    uint elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

FUNCTION void order_before_engines() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* For one thread. */
template <uint COUNT = 1>
FUNCTION void start_barriers(slot_barrier *barriers, uint arrivals = 1) {
    EACH (i, COUNT) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barriers + i)),
                     "r"(arrivals)
                     : "memory");
    }
    order_before_engines();
}

FUNCTION void arrive(slot_barrier *barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

/* Arrives once this thread's calls of copy_soon so far are done. */
FUNCTION void arrive_after_copies(slot_barrier *barrier) {
    asm volatile(
        "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(barrier))
        : "memory");
}

FUNCTION void expect_bytes(slot_barrier *barrier, uint bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

/* Bytes that are read once should be the first to leave the L2 cache. */
template <bool IS_READ_ONCE>
FUNCTION void copy_bulk(byte *to, address from, uint bytes, slot_barrier *barrier) {
    address policy;
    if (IS_READ_ONCE) {
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    } else {
        asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    }
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(barrier)), "l"(policy)
        : "memory");
}

/* Whether a barrier has ended its first phase. For a whole warp. */
FUNCTION bool has_flipped(slot_barrier *barrier) {
    uint has;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0;\n"
        "selp.u32 %0, 1, 0, p; }"
        : "=r"(has)
        : "r"(shared_address(barrier))
        : "memory");
    return __any_sync(~0u, has);
}

/* The same, but it sleeps for up to 100 ns, which leaves the other groups their turns. */
FUNCTION bool flips_soon(slot_barrier *barrier) {
    uint has;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0, 100;\n"
        "selp.u32 %0, 1, 0, p; }"
        : "=r"(has)
        : "r"(shared_address(barrier))
        : "memory");
    return __any_sync(~0u, has);
}

FUNCTION void await_phase(slot_barrier *barrier, uint phase) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(shared_address(barrier)),
        "r"(phase)
        : "memory");
}
#endif

#endif
