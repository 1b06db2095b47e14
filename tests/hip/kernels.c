/* The portable kernels, in a dialect for the host that checks what they load and store. */
#include <math.h>

#include "gpu/kernels.h"
#include "group.h"
#include "quant/dialect_c.h"

typedef uint64_t address;
typedef struct {
    float x, y, z, w;
} float4;
typedef struct {
    uint x, y, z, w;
} uint4;

#define STRUCT(name)          \
    typedef struct name name; \
    struct name
#define FUNCTION static inline
#define UNROLL
#define SHARED(type, name, count) static type name[count] __attribute__((section("group_shared")))

#define TO_UINT(value) ((uint)(value))
#define TO_ADDRESS(value) ((address)(value))
#define FLOAT_TO_BITS float_to_bits
#define HALF_TO_BITS half_from_float
#define EXP2 exp2f
#define LOG2 log2f
#define SQRT sqrtf
#define ABS fabsf
#define FMA(a, b, c) ((a) * (b) + (c))

static inline void *element_at(address base, uint index, size_t size, bool is_store) {
    if (base % size) mock_fault("an access of %zu bytes is not aligned", size);
    if (is_store && !group_now.has_awaited) mock_fault("a store comes before AWAIT_INPUTS");
    return (void *)(uintptr_t)(base + index * size); // NOLINT(performance-no-int-to-ptr)
}

#define ELEMENT(type, base, i, is_store) (*(type *)element_at(base, i, sizeof(type), is_store))
#define LOAD_FLOAT(base, i) ELEMENT(float, base, i, false)
#define LOAD_UINT(base, i) ELEMENT(uint, base, i, false)
#define LOAD_FLOAT4(base, i) ELEMENT(float4, base, i, false)
#define LOAD_UINT4(base, i) ELEMENT(uint4, base, i, false)
#define STORE_FLOAT(base, i, value) (ELEMENT(float, base, i, true) = (value))
#define STORE_UINT(base, i, value) (ELEMENT(uint, base, i, true) = (value))
#define STORE_U16(base, i, value) (ELEMENT(uint16_t, base, i, true) = (uint16_t)(value))
#define STORE_FLOAT4(base, i, value) (ELEMENT(float4, base, i, true) = (value))
#define BLOCK_AT(base) (&ELEMENT(uint8_t, base, 0, false))

#define THREAD group_now.thread
#define GROUP_X group_now.group[0]
#define GROUP_Y group_now.group[1]
#define GROUP_Z group_now.group[2]
#define WAVE_SIZE group_now.wave
#define BARRIER group_barrier
#define SHUFFLE_XOR group_shuffle
#define SHARED_ADD(element, value) (((element) += (value)) - (value))
#define AWAIT_INPUTS() (group_now.has_awaited = true)

#include "gpu/experts.h"
#include "gpu/multiply.h"
#include "gpu/row_kernels.h"

#define RUNNER(name, arguments, ...)                         \
    static void run_##name(uint type, const void *pointer) { \
        const arguments a = *(const arguments *)pointer;     \
        (void)type, name(__VA_ARGS__);                       \
    }
#define PLAIN_RUNNER(name, arguments, file) RUNNER(name, arguments, a)
#define TYPED_RUNNER(name, arguments, file) RUNNER(name, arguments, type, a)
ROW_KERNELS(PLAIN_RUNNER)
PRODUCT_KERNELS(PLAIN_RUNNER)
TYPED_KERNELS(TYPED_RUNNER)

#define PLAIN_ENTRY(name, arguments, file) {#name, run_##name, sizeof(arguments), false},
#define TYPED_ENTRY(name, arguments, file) {#name, run_##name, sizeof(arguments), true},
const host_kernel host_kernels[] = {ROW_KERNELS(PLAIN_ENTRY) PRODUCT_KERNELS(PLAIN_ENTRY)
                                        TYPED_KERNELS(TYPED_ENTRY){0}};
