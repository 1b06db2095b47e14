/* The portable kernels are written in what C, CUDA, HIP and GLSL have in common: scalars, fixed
 * arrays and structures, passed by value. There are no pointers, casts, enumerations or references,
 * conditions are bool, and unsigned literals end in u. A dialect defines the unpackers' macros (see
 * quant/dialect_c.h) and these:
 *
 *   uint, address               unsigned, of 32 and 64 bits; 0 is the address of what is absent
 *   float4, uint4               with fields x, y, z and w
 *   STRUCT(name) { ... };       a type. Arguments hold addresses and then 32-bit scalars, unpadded
 *   FUNCTION                    before every function, kernels included
 *   UNROLL for (...)            a loop of constant length, whose arrays should stay in registers
 *   TO_UINT, TO_ADDRESS, FLOAT_TO_BITS
 *   HALF_TO_BITS(x)             rounds to nearest even. HALF_FROM_BITS ignores the upper 16 bits
 *   EXP2, LOG2, SQRT, ABS, FMA  on floats, as accurate as the hardware makes them
 *
 *   LOAD_FLOAT(base, i), LOAD_UINT, LOAD_FLOAT4, LOAD_UINT4
 *   STORE_FLOAT(base, i, value), STORE_UINT, STORE_U16, STORE_FLOAT4
 *                               element i, a uint, of the aligned array at the address `base`
 *   BLOCK_AT(base)              an address as the unpackers' BLOCK
 *
 *   THREAD                      below GROUP_THREADS
 *   GROUP_X, GROUP_Y, GROUP_Z   the group's place in the dispatch
 *   SHARED(type, name, count);  a group's array, at file scope. It starts undefined
 *   SHARED_ADD(element, value)  adds atomically to a shared uint, and gives what it held
 *   BARRIER()                   every thread of the group comes here; orders shared memory
 *   WAVE_SIZE                   a power of two from 4 to 64, not for the preprocessor or an array's
 *                               size. A wave is that many consecutive threads
 *   SHUFFLE_XOR(bits, mask)     the uint of thread THREAD ^ mask, for mask < WAVE_SIZE. Every
 * thread of the wave comes here AWAIT_INPUTS()              before this, earlier dispatches may
 * still be running, so a kernel may only read the step, weights, and its own recurrent state
 *
 * A kernel is `FUNCTION void NAME(ARGUMENTS a)`, or `(uint type, ARGUMENTS a)` if it is made for
 * each type of weight. A dialect makes the entry points from the lists in kernels.h. Groups never
 * talk to each other, and no result depends on the order in which threads run. */
#ifndef INGOT_KERNELS_GPU_DIALECT_H
#define INGOT_KERNELS_GPU_DIALECT_H

#define GROUP_THREADS 256u

#endif
