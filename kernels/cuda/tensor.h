/* Tensor-core products of 16 rows a warp, held in registers, by a panel in shared memory.
 *
 * Lane 4g + t holds rows g and g + 8. Of a step's 16 columns it has a[0] = (g; 2t, 2t + 1),
 * a[1] = the same of g + 8, and a[2], a[3] = those 8 columns on. Sums 4j to 4j + 3 are
 * (g; 8j + 2t, 8j + 2t + 1) and the same of g + 8.
 *
 * For group_product, a panel starts at a multiple of 1024 bytes. Its rows are 64 halves, in eight
 * units of 16 bytes whose order depends on the row, so that no two rows of a load share a bank. */
#ifndef INGOT_KERNELS_CUDA_TENSOR_H
#define INGOT_KERNELS_CUDA_TENSOR_H

#include "device.h"

enum { STEP_COLUMNS = 16, SLAB_STEPS = SLAB_COLUMNS / STEP_COLUMNS, SLAB_WORDS = 4 * SLAB_STEPS };
enum { SLAB_QUADS = SLAB_WORDS / 2 };

FUNCTION uint panel_offset(uint row, uint unit) {
    return row * SLAB_ROW_BYTES + (unit ^ row % 8) * 16;
}

FUNCTION void multiply_eight(float *sums, const uint *a, uint b0, uint b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    EACH (i, 2) {
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
    }
#endif
}

/* Four 8 × 8 matrices of halves, from the row that each lane names. */
template <bool ARE_TRANSPOSED = false>
FUNCTION void load_matrices(uint (&to)[4], uint row) {
#define LOAD_MATRICES(order)                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                        \
                 : "r"(row))
    if (ARE_TRANSPOSED) LOAD_MATRICES(".trans");
    if (!ARE_TRANSPOSED) LOAD_MATRICES("");
}

/* Of one such matrix, in which lane 4g + t holds (g; 2t, 2t + 1). */
FUNCTION uint transposed(uint pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

/* sums += a whole slab · (the panel's first 8 rows)ᵀ, for one warp. */
FUNCTION void multiply_slab(float *sums, const uint *a, uint panel) {
    EACH (i, 2) {
        uint b[4];
        load_matrices(b, panel + panel_offset(lane_index() % 8, 4 * i + lane_index() / 8));
        multiply_eight(sums, a + 8 * i, b[0], b[1]);
        multiply_eight(sums, a + 8 * i + 4, b[2], b[3]);
    }
}

/* Each warp works alone, and its sums are ready at once. */
struct warp_product {
    static METHOD void begin() {}
    static METHOD void end() {}
    template <int PENDING>
    static METHOD void wait() {}

    /* sums += a · (step `step` of the panel's first N rows)ᵀ */
    template <int N>
    static METHOD void by_rows(float *sums, const uint *a, uint panel, uint step) {
        const uint lane = lane_index();
        const uint first = panel + panel_offset(lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2);
        EACH (i, N / 16) {
            uint b[4];
            load_matrices(b, first + i * 16 * SLAB_ROW_BYTES);
            multiply_eight(sums + 8 * i, a, b[0], b[1]);
            multiply_eight(sums + 8 * i + 4, a, b[2], b[3]);
        }
    }

    /* sums += a · the panel's first 16 rows */
    static METHOD void by_columns(float *sums, const uint *a, uint panel) {
        const uint lane = lane_index();
        EACH (i, SLAB_STEPS) {
            uint b[4];
            load_matrices<true>(b, panel + panel_offset(lane % 16, 2 * i + lane / 16));
            multiply_eight(sums + 8 * i, a, b[0], b[1]);
            multiply_eight(sums + 8 * i + 4, a, b[2], b[3]);
        }
    }
};

/* Keeps the compiler from moving a register's uses across the start or end of a batch. */
template <int COUNT>
FUNCTION void pin(float (&values)[COUNT]) {
    EACH (i, COUNT) asm volatile("" : "+f"(values[i])::"memory");
}

template <int COUNT>
FUNCTION void pin(uint (&values)[COUNT]) {
    EACH (i, COUNT) asm volatile("" : "+r"(values[i])::"memory");
}

#if IS_HOPPER
/* clang-format off */
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, " \
    "%29, %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, " \
    "%45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GROUP_PRODUCT(n, count, a0, a1, a2, a3, b, turned)                                      \
    if constexpr (N == n)                                                                       \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" NAMES_##count   \
                     "}, {%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b ", 1, 1, 1, %" #turned \
                     ";" : SUMS_##count(0)                                                      \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(panel), "n"(IS_TURNED))
#define PANELS_PRODUCT(n, count, a, b, is_added)                                             \
    if constexpr (N == n)                                                                    \
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #is_added ", 0;\n"                   \
                     "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" NAMES_##count \
                     "}, %" #a ", %" #b ", p, 1, 1, 0, 0; }" : SUMS_##count(0)               \
                     : "l"(own), "l"(panel), "r"((uint)adds))
/* clang-format on */

/* Four warps work together, in the background. Products between begin and end are a batch, whose
 * registers are not theirs again until a `wait` leaves it out of the PENDING latest. */
struct group_product {
    static METHOD void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

    static METHOD void end() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

    template <int PENDING>
    static METHOD void wait() {
        asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    }

    /* 128-byte swizzling, and 1024 bytes from 8 rows to the next. Adding 1 moves 16 bytes on. */
    static METHOD address describe(uint start) {
        return 1ull << 62 | 64ull << 32 | 64ull << 16 | (start & 0x3ffff) >> 4;
    }

    /* As by_rows, but the group's own 64 rows are described too. Unless it `adds`, the sums
     * start from zero. */
    template <int N>
    static METHOD void panel_by_rows(float *sums, address own, address panel, bool adds) {
        PANELS_PRODUCT(64, 32, 32, 33, 34);
        PANELS_PRODUCT(128, 64, 64, 65, 66);
    }

    template <int N, int IS_TURNED>
    static METHOD void multiply(float *sums, const uint *a, address panel) {
        GROUP_PRODUCT(16, 8, 8, 9, 10, 11, 12, 13);
        GROUP_PRODUCT(32, 16, 16, 17, 18, 19, 20, 21);
        GROUP_PRODUCT(64, 32, 32, 33, 34, 35, 36, 37);
        GROUP_PRODUCT(128, 64, 64, 65, 66, 67, 68, 69);
    }

    template <int N>
    static METHOD void by_rows(float *sums, const uint *a, uint panel, uint step) {
        multiply<N, 0>(sums, a, describe(panel) + 2 * step);
    }

    static METHOD void by_columns(float *sums, const uint *a, uint panel) {
        multiply<SLAB_COLUMNS, 1>(sums, a, describe(panel));
    }
};
#else
typedef warp_product group_product;
#endif

#endif
