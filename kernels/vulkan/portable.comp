/* The entry point of a portable kernel. The build defines KERNEL, ARGUMENTS and, for a kernel that
 * takes a type, TYPED; and it writes kernel.h, which includes the kernel's own header. */
#version 460
#include "dialect.glsl"
#include "kernel.h"

layout(buffer_reference, scalar,
       buffer_reference_align = 16) restrict readonly buffer argument_cell {
    ARGUMENTS at;
};

void main() {
#ifdef TYPED
    KERNEL(TYPE, argument_cell(all_arguments).at);
#else
    KERNEL(argument_cell(all_arguments).at);
#endif
}
