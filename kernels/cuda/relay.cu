/* The end of a step that has relays; see relay.h. */
#include "device.h"

KERNEL(CLEAR_THREADS, 1) clear_relays(ARGUMENTS(clear_arguments) a) {
    AWAIT_INPUTS();
    for (uint i = blockIdx.x * blockDim.x + threadIdx.x; i < a.fours; i += gridDim.x * blockDim.x)
        STORE_FLOAT4(a.start, i, float4{});
}
