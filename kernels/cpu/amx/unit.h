/* The instructions of AMX, on registers 0 to 7. GCC's own intrinsics do not tell it which memory
 * they touch. */
#ifndef INGOT_KERNELS_CPU_AMX_UNIT_H
#define INGOT_KERNELS_CPU_AMX_UNIT_H

#include <stdint.h>

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} amx_shapes;

#ifdef INGOT_SIMDE
#include "../tests/support/emulated_amx.h"
#else
#define AMX_CONFIGURE(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define AMX_RELEASE() __asm__ volatile("tilerelease")
#define AMX_ZERO(to) __asm__ volatile("tilezero %tmm" #to)
#define AMX_MOVE(text, at, stride) \
    __asm__ volatile("tile" text : : "r"(at), "r"((int64_t)(stride)) : "memory")
#define AMX_LOAD(to, at, stride) AMX_MOVE("loadd (%0,%1), %%tmm" #to, at, stride)
#define AMX_STREAM(to, at, stride) AMX_MOVE("loaddt1 (%0,%1), %%tmm" #to, at, stride)
#define AMX_STORE(from, at, stride) AMX_MOVE("stored %%tmm" #from ", (%0,%1)", at, stride)
/* sums[m][n] += Σ a[m][2k + i] × b[k][2n + i], from BF16 to floats. */
#define AMX_MULTIPLY(sums, a, b) __asm__ volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #sums)
#endif

#endif
