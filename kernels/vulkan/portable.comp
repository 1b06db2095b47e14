/* The entry point of a portable kernel. The build defines KERNEL, ARGUMENTS and, for a kernel that
 * takes a type, TYPED; and it writes kernel.h, which includes the kernel's own header. */
#version 460
#include "dialect.glsl"
#include "kernel.h"

DECLARE_ARGUMENTS(ARGUMENTS);

void main() {
#ifdef TYPED
    KERNEL(TYPE, ALL_ARGUMENTS);
#else
    KERNEL(ALL_ARGUMENTS);
#endif
}
